#include "emit/c/step_writer.hpp"

#include <algorithm>
#include <ranges>
#include <regex>

#include "graph/views.hpp"

namespace etch::importer::c {
namespace {

std::string sum_of(const std::string& a, const std::string& b) {
  return a.empty() ? b : b.empty() ? a : a + " + " + b;
}

std::string scaled(const std::string& index, index_t stride) {
  if (stride == 0 || index == "0") return {};
  if (stride == 1) return index;
  return fmt::format(fmt::runtime(index.find(' ') == std::string::npos ? "{} * {}" : "({}) * {}"),
                     index, stride);
}

}  // namespace

std::string Array::element(const Index& index) const {
  std::string place = offset;
  for (int axis = 0; axis < strides.rank; ++axis) {
    if (shape[axis] != 1)
      place = sum_of(place, scaled(index[index.size() - strides.rank + axis], strides[axis]));
  }
  return fmt::format("{}[{}]", pointer, place.empty() ? "0" : place);
}

std::string Tables::name_of(const Constant& constant, const std::string& hint) {
  const auto bytes = constant.elements<char>();
  const auto [known, is_new] = names_.try_emplace({constant.type(), {bytes.begin(), bytes.end()}});
  if (!is_new) return known->second;
  known->second = identifiers_.fresh(hint + "_table");
  const std::string& section = model_.options.weights_section;
  text_ += fmt::format("\n{}static const {} {}[] = {{",
                       section.empty() ? "" : fmt::format("ETCH_SECTION(\"{}\")\n", section),
                       c_type(constant.type()), known->second);
  std::size_t column = 100;
  for (std::int64_t index = 0; index < std::max<std::int64_t>(constant.count(), 1); ++index) {
    std::string item = ' ' + (constant.count() == 0 ? "0" : stored_literal(constant, index)) + ',';
    if (item == " -INFINITY,") item = " ETCH_MINUS_INFINITY,";
    column += item.size();
    if (column > 96) text_ += "\n ";
    if (column > 96) column = item.size();
    text_ += item;
  }
  text_ += "\n};\n";
  return known->second;
}

std::string size_in_c(const Interface& model, const Extent& extent) {
  return extent.print([&](const Symbol& symbol) { return "frame->" + model.symbols.at(&symbol); },
                      {"etch_quotient", "etch_min", "etch_max", "etch_stretch"});
}

std::string address_in_c(const Interface& model, const Buffer& buffer) {
  if (buffer.space == Buffer::Space::caller)
    return fmt::format("frame->{}_data", model.tensor_of(buffer.value).identifier);
  return fmt::format("ETCH_AT({}, {})", c_type(buffer.value->type),
                     buffer.space == Buffer::Space::state
                         ? fmt::format("frame->memory, {}", buffer.offset)
                         : model.place_of(buffer, "frame->arena"));
}

Array StepWriter::table_of(const Constant& constant) {
  return table_of(constant, row_major_order::of(static_cast<int>(constant.shape().size())));
}

Array StepWriter::table_of(const Constant& constant, const dims& order) {
  return {tables_.name_of(constant.transposed(order), step.name),
          {},
          rules::dense_layout(to_dims(constant.shape()), order).strides,
          to_shape(constant.shape()),
          constant.type()};
}

Array StepWriter::array_of(const Value* value) {
  const Plan& plan = model.plan;
  if (value->producer == nullptr) return table_of(*value->constant);
  if (plan[value].strides.dynamic != 0) cannot_print(step.leader());
  Array array;
  if (const Value* destination = plan[value].destination) {
    array = array_of(destination);
  } else if (made_by<View>(value) != nullptr) {
    array = array_of(value->producer->inputs[0]);
    if (const Slice* slice = made_by<Slice>(value)) {
      const std::string start =
          slice->wraps ? fmt::format("({}) % {}", size(slice->start), array.shape[slice->axis])
                       : size(slice->start);
      array.offset = sum_of(array.offset, scaled(start, array.strides[slice->axis]));
    }
  } else {
    const int index = plan[value].buffer;
    const auto [pointer, is_new] = pointers_.try_emplace(index);
    const bool is_written = std::ranges::count(step.writes, index) > 0;
    if (is_new) {
      pointer->second = fresh(is_written ? "y" : "x");
      const bool shares = std::ranges::any_of(
          step.writes, [&](int buffer) { return plan.buffers[buffer].overwrites >= 0; });
      declarations_ += fmt::format("  {}{}* {}{} = {};\n", is_written ? "" : "const ",
                                   c_type(value->type), shares ? "" : "ETCH_RESTRICT ",
                                   pointer->second, address_in_c(model, plan.buffers[index]));
    }
    array.pointer = pointer->second;
  }
  return {array.pointer, array.offset, plan[value].strides.strides, value->shape, value->type};
}

std::string StepWriter::let(const std::string& type, const std::string& value) {
  std::string name = fresh("t");
  line("const {} {} = {};", type, name, value);
  return name;
}

std::string StepWriter::text() const {
  // A constant that nothing has come to use would draw a warning.
  const std::regex name(R"(\b[txy]\d+\b)");
  const std::regex definition(R"(^ *\w[\w* ]+ ([tx]\d+) = )");
  const std::string all = declarations_ + body_;
  std::vector<std::string> lines;
  for (const auto line : std::views::split(all, '\n')) lines.emplace_back(line.begin(), line.end());
  std::set<std::string> used;
  std::string text;
  for (const std::string& line : std::views::reverse(lines)) {
    std::smatch defined;
    if (line.empty() ||
        (std::regex_search(line, defined, definition) && !used.contains(defined.str(1))))
      continue;
    used.insert(std::sregex_token_iterator(line.begin(), line.end(), name), {});
    text.insert(0, line + '\n');
  }
  return text;
}

void StepWriter::open(const std::string& head) {
  line("{}{}{{", head, head.empty() ? "" : " ");
  ++depth_;
}

void StepWriter::close_to(int depth) {
  while (depth_ > depth) {
    --depth_;
    line("}}");
  }
}

std::string StepWriter::loop(const Extent& count, std::int64_t step) {
  if (count == step) return "0";
  std::string counter = fresh("i");
  open(fmt::format("for (ptrdiff_t {0} = 0; {0} < {1}; {2})", counter, size(count),
                   step == 1 ? "++" + counter : fmt::format("{} += {}", counter, step)));
  return counter;
}

void StepWriter::loops(Index& index, const Value* tensor, const Array& array, axis_set chosen) {
  index.resize(tensor->rank(), "0");
  for (const index_t axis : order_like({array.strides}, tensor->rank())) {
    if ((chosen & only(static_cast<int>(axis))) != 0) index[axis] = loop(tensor->shape[axis]);
  }
}

Index StepWriter::outer_loops(const Node& node, axis_set inner) {
  Index at;
  loops(at, node.output(), array_of(step.result()), all_axes(node.output()->rank()) & ~inner);
  return at;
}

Index StepWriter::every_element(const Value* tensor) {
  Index at;
  loops(at, tensor, array_of(tensor), all_axes(tensor->rank()));
  return at;
}

void StepWriter::fail_if(const std::string& condition, status code, std::string_view where) {
  line("if ({}) return etch_outcome({}, {});", condition, c_status(code), string_literal(where));
}

void StepWriter::cannot_print(const Node& node) {
  const std::string what = fmt::format("--language c has no {} of {}", node.operation->name(node),
                                       node.outputs.empty() ? "this kind" : node.output()->text());
  if (node.origins.empty()) throw Refusal(what);
  refuse("node {:?} ({}): {}. The C++ has, and --package library builds that for C",
         node.origins.back()->name, node.origins.back()->op, what);
}

std::string StepWriter::value_at(const Value* value, const Index& index) {
  if (const auto found = known_.find(value); found != known_.end()) return found->second;
  if (value->producer == nullptr && value->rank() == 0) {
    // Were it const, a C++ compiler might warn that some comparison with it is always false.
    std::string name = fresh("t");
    line("{} {} = {};", value_type(value->type), name,
         loaded(value->type, stored_literal(*value->constant)));
    return name;
  }
  return model.plan[value].fused ? element_of(*this, *value->producer, index)
                                 : let(value_type(value->type), array_of(value).load(index));
}

void StepWriter::give(const Node& node, const Index& index, const std::string& value) {
  define(node.output(), value);
  finish(index);
}

void StepWriter::finish(const Index& index) {
  const Node& root = step.root();
  const auto found = root.outputs.empty() ? known_.end() : known_.find(root.output());
  const std::string value = found != known_.end()         ? found->second
                            : root.as<Store>() != nullptr ? value_at(root.inputs[1], index)
                                                          : element_of(*this, root, index);
  const Array result = array_of(step.result());
  line("{} = {};", result.element(index), to_stored(result.type, value));
}

}  // namespace etch::importer::c
