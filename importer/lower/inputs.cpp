// Resolves each symbolic dimension of the inputs to a number, a bounded symbol or a stream's
// length.
#include "lower/inputs.hpp"

#include <algorithm>
#include <ranges>

#include "base/limits.hpp"
#include "base/numbers.hpp"
#include "load/tensor_file.hpp"

namespace etch::importer {

namespace {

DType declared_type(const source::Declaration& input) {
  if (input.element_type == 0)
    refuse("the input {:?} is not a tensor; sequences, maps and optionals are not supported",
           input.name);
  try {
    return type_from_onnx(input.element_type);
  } catch (const Refusal& refusal) {
    refuse("the input {:?}: {}", input.name, refusal.what());
  }
}

// An unnamed dimension is called after its place, as in x:2, so that options can name it.
std::string symbol_name(const source::Declaration& input, std::size_t axis) {
  const auto& name = std::get<std::string>((*input.shape)[axis]);
  return name.empty() ? fmt::format("{}:{}", input.name, axis) : name;
}

std::string declared_text(const source::Declaration& input) {
  std::vector<std::string> extents;
  for (std::size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
    const auto* size = std::get_if<std::int64_t>(&(*input.shape)[axis]);
    extents.push_back(size != nullptr ? std::to_string(*size) : symbol_name(input, axis));
  }
  return fmt::format("{}[{}]", declared_type(input),
                     input.shape ? fmt::to_string(fmt::join(extents, ", ")) : "...");
}

bool suits(const Integers& shape, const source::Declaration& input) {
  return !input.shape ||
         std::ranges::equal(shape, *input.shape, [](std::int64_t size, const auto& declared) {
           return !std::holds_alternative<std::int64_t>(declared) ||
                  std::get<std::int64_t>(declared) == size;
         });
}

// A stream may be of any length along its `time` axis.
void check_suits(const Constant& data, const source::Declaration& input, const std::string& source,
                 int time = -1) {
  source::Declaration opened = input;
  if (time >= 0) (*opened.shape)[time] = "";
  if (data.type() != declared_type(input) || !suits(data.shape(), opened)) {
    refuse("{} is {}{}, but the input {:?} is {}", source, data.type(), data.shape(), input.name,
           declared_text(input));
  }
}

template <class T>
std::optional<T> parse_element(std::string_view text) {
  if constexpr (std::is_same_v<T, bool>) {
    if (text == "1" || text == "true" || text == "True") return true;
    if (text == "0" || text == "false" || text == "False") return false;
    return std::nullopt;
  } else if constexpr (is_storage<T>) {
    const auto number = parse_element<typename T::number>(text);
    if (!number || (T::format::is_integer && convert<double>(convert<T>(*number)) != *number))
      return std::nullopt;
    return convert<T>(*number);
  } else {
    const auto number = parse_number<computed_as<T>>(text);
    return std::optional<T>(number);
  }
}

// The samples by input name, having checked each against its input.
std::map<std::string, const Request::Sample*> match_samples(
    const std::vector<source::Declaration>& inputs, const Request& request) {
  std::map<std::string, const Request::Sample*> matched;
  std::vector<std::string> names;
  for (const auto& input : inputs) {
    if (!request.states.contains(input.name)) names.push_back(input.name);
  }
  for (const Request::Sample& sample : request.samples) {
    if (sample.input.empty()) continue;
    if (std::ranges::count(names, sample.input) == 0)
      refuse("the model has no input {:?}; its inputs are {}", sample.input, names);
    if (!matched.emplace(sample.input, &sample).second)
      refuse("the input {:?} is given two files", sample.input);
  }
  for (const Request::Sample& sample : request.samples) {
    if (!sample.input.empty()) continue;
    const auto next =
        std::ranges::find_if(names, [&](const auto& name) { return !matched.contains(name); });
    if (next == names.end())
      refuse("{} files are given, but the model's inputs are {}", request.samples.size(), names);
    matched[*next] = &sample;
  }
  for (const auto& input : inputs) {
    if (const auto found = matched.find(input.name); found != matched.end())
      check_suits(found->second->data, input, found->second->file, time_axis(input, request));
  }
  return matched;
}

class Dimensions {
 public:
  Dimensions(const Request& request, Builder& builder) : request_(request), builder_(builder) {}

  // Takes the sizes of `shape` for the symbols of `input` that no option names.
  void learn(const source::Declaration& input, const Integers& shape) {
    for (std::size_t axis = 0; input.shape && axis < shape.size(); ++axis) {
      if (std::holds_alternative<std::string>((*input.shape)[axis]))
        learnt_.try_emplace(symbol_name(input, axis), shape[axis]);
    }
  }

  // A stream's length stays symbolic, shared by all streamed inputs, unless an option fixes it. A
  // sample's length is not used, since the firmware will see other lengths.
  void leave_length_open(const source::Declaration& input, int axis) {
    if (axis < 0 || !std::holds_alternative<std::string>((*input.shape)[axis])) return;
    const std::string name = symbol_name(input, axis);
    if (request_.bounds.contains(name))
      refuse("--max {}: a stream has no bound. --max-chunk bounds the steps of one call", name);
    if (request_.dimensions.contains(name) || learnt_.contains(name)) return;
    if (length_ == nullptr) {
      length_ = builder_.new_symbol(name, {1, limits::proved_length});
      length_->narrowable = length_->is_endless = true;
    }
    settled_[name] = Extent(length_);
  }

  Extent extent(const source::Declaration& input, std::size_t axis, bool may_be_batch,
                Imported& result) {
    if (const auto* size = std::get_if<std::int64_t>(&(*input.shape)[axis])) return *size;
    const std::string name = symbol_name(input, axis);
    if (const auto known = settled_.find(name); known != settled_.end()) return known->second;
    Extent& extent = settled_[name] = 1;
    if (const auto bound = request_.bounds.find(name); bound != request_.bounds.end()) {
      const auto symbol = builder_.new_symbol(name, {0, bound->second});
      symbol->narrowable = true;
      result.graph.given_sizes.push_back(symbol);
      extent = Extent(symbol);
    } else if (request_.dimensions.contains(name)) {
      extent = request_.dimensions.at(name);
    } else if (learnt_.contains(name)) {
      extent = learnt_.at(name);
    } else if (may_be_batch) {
      const std::string note =
          fmt::format("taking the batch dimension {:?} as 1; --dim {}=N sets it", name, name);
      if (std::ranges::count(result.notes, note) == 0) result.notes.push_back(note);
    } else {
      unknown_.push_back(name);
    }
    return extent;
  }

  void check() const {
    for (const auto* named : {&request_.dimensions, &request_.bounds}) {
      for (const auto& [name, size] : *named) {
        if (!settled_.contains(name) && !request_.cut_dimensions.contains(name))
          refuse("the inputs have no dimension called {:?}; they have {}", name,
                 std::views::keys(settled_));
      }
    }
    if (unknown_.empty()) return;
    refuse(
        "the inputs have dimensions of unknown size: {}. Fix them with --dim {}=N, or keep one "
        "variable with --max {}=N",
        unknown_, fmt::join(unknown_, "=N --dim "), unknown_.front());
  }

 private:
  const Request& request_;
  Builder& builder_;
  std::map<std::string, std::int64_t> learnt_;
  std::map<std::string, Extent> settled_;
  std::vector<std::string> unknown_;
  std::shared_ptr<Symbol> length_;
};

// Guesses whether the first dimension is the batch: other axes follow, or its name says so.
bool starts_with_batch(const source::Declaration& input) {
  const auto* name = std::get_if<std::string>(&input.shape->front());
  return name != nullptr &&
         (input.shape->size() > 1 || *name == "N" || name->find("atch") != std::string::npos);
}

// Checks a sample against the settled shape, and its bounded sizes against the other samples'.
void check_fit(const Request::Sample& sample, const std::string& name, const TensorType& type,
               int time, std::map<std::string, std::int64_t>& actual) {
  const Integers& shape = sample.data.shape();
  const std::string conflict = fmt::format("{} is {}{}, but the input {:?} is {}", sample.file,
                                           sample.data.type(), shape, name, type.text());
  if (std::ssize(shape) != type.rank()) throw Refusal(conflict);
  for (int axis = 0; axis < type.rank(); ++axis) {
    if (axis == time) continue;
    const Extent& extent = type.shape[axis];
    if (extent.is_constant() ? shape[axis] != extent.constant() : shape[axis] > extent.bound())
      throw Refusal(conflict);
    if (!extent.is_constant() &&
        actual.try_emplace(extent.text(), shape[axis]).first->second != shape[axis]) {
      refuse("{}, and another file has {} = {}", conflict, extent, actual[extent.text()]);
    }
  }
}

}  // namespace

std::vector<std::string> dimension_names(const source::Declaration& input) {
  std::vector<std::string> names;
  for (std::size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
    if (std::holds_alternative<std::string>((*input.shape)[axis]))
      names.push_back(symbol_name(input, axis));
  }
  return names;
}

int time_axis(const source::Declaration& input, const Request& request) {
  const auto found = request.streams.find(input.name);
  if (found == request.streams.end()) return -1;
  const std::int64_t rank = input.shape ? std::ssize(*input.shape) : 0;
  if (found->second < -rank || found->second >= rank)
    refuse("--stream {}={}: the input is {}, which has no such axis", input.name, found->second,
           declared_text(input));
  return static_cast<int>((found->second + rank) % rank);
}

Constant pinned_value(const source::Declaration& input, const std::string& text) {
  const std::string option = fmt::format("--const {}={}", input.name, text);
  if (std::error_code error; fs::is_regular_file(text, error)) {
    Constant data = load_tensor(text).data;
    check_suits(data, input, text);
    return data;
  }
  return with_type(declared_type(input), [&]<class T>(T) {
    std::vector<T> values;
    constexpr std::string_view separators = ", []()";
    for (std::size_t at = 0; (at = text.find_first_not_of(separators, at)) != std::string::npos;) {
      const std::string word = text.substr(at, text.find_first_of(separators, at) - at);
      const auto value = parse_element<T>(word);
      if (!value)
        refuse("{}: that is neither a file nor a list of {} values", option, dtype_name<T>());
      values.push_back(*value);
      at += word.size();
    }
    // Infer one symbolic dimension from the number of values. A single value fills the whole
    // tensor.
    Integers shape;
    for (const auto& dimension :
         input.shape.value_or(std::vector<source::Dimension>(values.size() == 1 ? 0 : 1, ""))) {
      shape.push_back(
          std::holds_alternative<std::int64_t>(dimension) ? std::get<std::int64_t>(dimension) : 1);
    }
    const std::int64_t fixed = checked_count(shape);
    for (auto axis = std::ssize(shape) - 1; axis >= 0 && fixed > 0; --axis) {
      if (input.shape && std::holds_alternative<std::int64_t>((*input.shape)[axis])) continue;
      shape[axis] = std::ssize(values) / fixed;
      break;
    }
    if (values.size() == 1 && fixed <= limits::unstored_elements) {
      std::ranges::replace_if(
          shape, [&](std::int64_t extent) { return extent == 0 && fixed > 0; }, 1);
      values.assign(fixed, T(values.front()));
    }
    if (checked_count(shape) != std::ssize(values))
      refuse("{}: {} values do not make a {}", option, values.size(), declared_text(input));
    return Constant::from(declared_type(input), shape, values);
  });
}

std::vector<TensorType> settle_inputs(const std::vector<source::Declaration>& inputs,
                                      const Request& request, Builder& builder, Imported& result) {
  for (const auto& [name, shape] : request.shapes) {
    if (std::ranges::count(inputs, name, &source::Declaration::name) == 0) {
      refuse("--shape names {:?}, but the inputs are {}", name,
             inputs | std::views::transform(&source::Declaration::name));
    }
  }
  for (const std::string& name : std::views::keys(request.streams)) {
    if (std::ranges::count(inputs, name, &source::Declaration::name) == 0 ||
        request.states.contains(name))
      refuse("--stream names {:?}, but the inputs are {}", name,
             inputs | std::views::transform(&source::Declaration::name));
  }
  const auto samples = match_samples(inputs, request);
  Dimensions dimensions(request, builder);
  for (const auto& input : inputs) {
    const auto given = request.shapes.find(input.name);
    if (given == request.shapes.end()) continue;
    if (!suits(given->second, input)) {
      refuse("--shape gives {} for the input {:?}, which is {}", given->second, input.name,
             declared_text(input));
    }
    dimensions.learn(input, given->second);
  }
  for (const auto& input : inputs) dimensions.leave_length_open(input, time_axis(input, request));
  for (const auto& input : inputs) {
    if (samples.contains(input.name)) dimensions.learn(input, samples.at(input.name)->data.shape());
  }
  // Resolve batch dimensions first, in case the same name appears on another input's later axis.
  for (const auto& input : inputs) {
    if (input.shape && !input.shape->empty() && starts_with_batch(input))
      dimensions.extent(input, 0, true, result);
  }

  std::vector<TensorType> types;
  for (const auto& input : inputs) {
    TensorType& type = types.emplace_back(declared_type(input));
    for (std::size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      type.shape.push_back(dimensions.extent(input, axis, false, result));
      if (type.shape.back().is_endless() && static_cast<int>(axis) != time_axis(input, request) &&
          !request.shapes.contains(input.name))
        refuse("the input {0:?} has the stream's length on axis {1}: add --stream {0}={1}",
               input.name, axis);
    }
    // Exporters reuse a name for dimensions that differ, so an input's own full shape takes
    // precedence.
    const Integers* whole =
        request.shapes.contains(input.name) ? &request.shapes.at(input.name) : nullptr;
    if (whole != nullptr) {
      type.shape = to_shape(*whole);
    } else if (samples.contains(input.name)) {
      const Integers& actual = samples.at(input.name)->data.shape();
      type.shape.resize(actual.size());
      for (std::size_t axis = 0; axis < actual.size(); ++axis) {
        const bool named = input.shape &&
                           std::holds_alternative<std::string>((*input.shape)[axis]) &&
                           (request.dimensions.contains(symbol_name(input, axis)) ||
                            request.bounds.contains(symbol_name(input, axis)));
        if (!named && static_cast<int>(axis) != time_axis(input, request))
          type.shape[axis] = actual[axis];
      }
    } else if (!input.shape) {
      refuse("the file gives no shape for the input {:?}: give one with --shape {}=1,3,64,64",
             input.name, input.name);
    }
  }
  dimensions.check();

  std::map<std::string, std::int64_t> actual;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const auto sample = samples.find(inputs[index].name);
    if (sample == samples.end()) continue;
    check_fit(*sample->second, sample->first, types[index], time_axis(inputs[index], request),
              actual);
    result.samples.emplace(sample->first, sample->second->data);
  }
  return types;
}

}  // namespace etch::importer
