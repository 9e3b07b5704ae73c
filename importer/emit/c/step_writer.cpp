// Names, loops and addresses within the C function of one step.
#include "emit/c/step_writer.hpp"

#include <algorithm>

#include "graph/views.hpp"

namespace etch::importer::c {
namespace {

Index dense_strides(const StepWriter& out, const Shape& shape, const dims& order) {
  Index strides(shape.size());
  Extent stride = 1;
  for (int place = order.rank - 1; place >= 0; --place) {
    strides[order[place]] = out.size(stride);
    stride = stride * shape[order[place]];
  }
  return strides;
}

std::string_view axis_name(const Value& tensor, std::int64_t axis) {
  constexpr std::string_view of_image[] = {"n", "c", "y", "x"};
  return tensor.rank() == 4 ? of_image[axis] : "i";
}

}  // namespace

std::string Array::element(const Index& index) const {
  std::string place = "0";
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    if (shape[axis] != 1)
      place +=
          fmt::format(" + ({}) * ({})", index[index.size() - strides.size() + axis], strides[axis]);
  }
  return fmt::format("{}[{}]", pointer, simplified(place + " + " + offset));
}

Index broadcast(const StepWriter& out, Index index, const Shape& whole, const Shape& operand) {
  for (std::size_t back = 1; back <= std::min(operand.size(), whole.size()); ++back) {
    const Extent& own = operand[operand.size() - back];
    std::string& at = index[index.size() - back];
    if (!own.is_constant() && own != whole[whole.size() - back])
      at = fmt::format("({} == 1 ? 0 : {})", out.size(own), at);
  }
  return index;
}

std::string size_in_c(const Interface& model, const Extent& extent) {
  return extent.print([&](const Symbol& symbol) { return "frame->" + model.symbols.at(&symbol); },
                      {"etch_floor_divide", "etch_min", "etch_max", "etch_broadcast"});
}

std::string address_in_c(const Interface& model, const Buffer& buffer) {
  if (buffer.space == Buffer::Space::caller)
    return fmt::format("frame->{}_data", model.tensor_of(buffer.value).identifier);
  return fmt::format("({}*)etch_at({}u)", c_type(buffer.value->type),
                     buffer.space == Buffer::Space::state
                         ? fmt::format("frame->memory, {}", buffer.offset)
                         : model.place_of(buffer, "frame->arena"));
}

std::string StepWriter::fresh(std::string_view stem) {
  const int uses = ++uses_[std::string(stem)];
  return uses == 1 ? std::string(stem) : fmt::format("{}{}", stem, uses);
}

Array StepWriter::table_of(const Constant& constant, std::string_view role) {
  return table_of(constant, role, row_major_order::of(static_cast<int>(constant.shape().size())));
}

Array StepWriter::table_of(const Constant& constant, std::string_view role, const dims& order) {
  const std::string name = fresh(role);
  declarations_ += fmt::format(
      "  const {}* const {} = {};\n", c_type(constant.type()), name,
      tables_.address_of(constant.transposed(order), fmt::format("{}_{}", step.name, role), step));
  const Shape shape = to_shape(constant.shape());
  return {name, "0", dense_strides(*this, shape, order), shape, constant.type()};
}

std::string StepWriter::parameter(const Node& reader, const std::string& name, DType type,
                                  const Constant& value) {
  const auto [known, is_new] = parameters_.try_emplace({&reader, name});
  if (!is_new) return known->second;
  known->second = fresh(name);
  declarations_ += fmt::format(
      "  const {} {} = {};\n", value_type(type), known->second,
      loaded(type, model.has_weights_file() ? tables_.number(value) : stored_literal(value)));
  return known->second;
}

std::string StepWriter::parameter(const Node& reader, const std::string& name, std::int64_t value,
                                  DType type) {
  return parameter(reader, name, type, Constant::from(type, {}, Integers{value}));
}

std::string StepWriter::real_parameter(const Node& reader, const std::string& name, float value) {
  return parameter(reader, name, DType::float32,
                   Constant::from(DType::float32, {}, std::vector{value}));
}

Array StepWriter::rebased(const Array& array, const Index& index, std::string_view stem) {
  const std::string element = array.element(index);
  Array moved = array;
  moved.pointer = let(c_type(array.type) + "* const", '&' + element, stem);
  const std::size_t start = array.pointer.size() + 1;
  moved.offset += fmt::format(" - ({})", element.substr(start, element.size() - start - 1));
  return moved;
}

std::string StepWriter::scratch(const std::string& type) {
  if (step.scratch < 0) return "NULL";
  declarations_ += fmt::format("  {0}* const scratch = ({0}*)etch_at({1}u);\n", type,
                               model.place_of(model.plan.buffers[step.scratch], "frame->arena"));
  return "scratch";
}

// Works out a view's offset and strides from those of its source. `array_of` then replaces the
// strides that the plan knows as constants.
Array StepWriter::view_of(const Value* view) {
  const Array source = array_of(view->producer->inputs[0]);
  Array array = source;
  if (const Slice* slice = made_by<Slice>(view)) {
    const std::string& stride = source.strides[slice->axis];
    array.offset +=
        fmt::format(" + ({}{}) * ({})", fmt::format("({})", size(slice->start)),
                    slice->wraps ? fmt::format(" % {}", source.shape[slice->axis]) : "", stride);
    array.strides[slice->axis] = fmt::format("({}) * {}", stride, slice->step);
  } else if (const auto* moved = made_by<Rearrange>(view)) {
    array.strides.clear();
    for (const index_t from : moved->sources)
      array.strides.push_back(from < 0 ? "0" : source.strides[from]);
  } else if (made_by<Expand>(view) != nullptr) {
    array.strides.insert(array.strides.begin(), view->rank() - source.strides.size(), "0");
    array.strides = broadcast(*this, array.strides, view->shape, source.shape);
  } else if (made_by<Reshape>(view) != nullptr) {
    array.strides = dense_strides(*this, view->shape, row_major_order::of(view->rank()));
  }
  return array;
}

Array StepWriter::array_of(const Value* value) {
  const Plan& plan = model.plan;
  if (value->producer == nullptr) {
    if (!constants_.contains(value)) {
      const Node& leader = step.leader();
      const bool multiplies = leader.operation->multiply_accumulates(leader) > 0;
      constants_[value] = table_of(
          *value->constant, multiplies && value == leader.inputs[1] ? "weights" : "constants");
    }
    return constants_[value];
  }
  Array array;
  if (const Value* destination = plan[value].destination) {
    array = array_of(destination);
  } else if (made_by<View>(value) != nullptr) {
    array = view_of(value);
  } else {
    const int index = plan[value].buffer;
    const auto [pointer, is_new] = pointers_.try_emplace(index);
    const bool is_written = std::ranges::count(step.writes, index) > 0;
    if (is_new) {
      pointer->second = fresh(is_written ? "output" : "input");
      const bool shares = std::ranges::any_of(
          step.writes, [&](int buffer) { return plan.buffers[buffer].overwrites >= 0; });
      declarations_ += fmt::format("  {}{}* {}{} = {};\n", is_written ? "" : "const ",
                                   c_type(value->type), shares ? "" : "ETCH_RESTRICT ",
                                   pointer->second, address_in_c(model, plan.buffers[index]));
    }
    array.pointer = pointer->second;
    if (plan[value].strides.dynamic != 0)
      array.strides = dense_strides(*this, value->shape, plan[value].order);
  }
  const layout& planned = plan[value].strides;
  array.strides.resize(value->rank());
  for (int axis = 0; axis < value->rank(); ++axis) {
    if ((planned.dynamic & only(axis)) == 0)
      array.strides[axis] = std::to_string(planned.strides[axis]);
  }
  return {array.pointer, array.offset, array.strides, value->shape, value->type};
}

std::string StepWriter::let(const std::string& type, const std::string& value,
                            std::string_view stem) {
  std::string name = fresh(stem);
  line("const {} {} = {};", type, name, value);
  return name;
}

std::string StepWriter::let_index(const std::string& value, std::string_view stem) {
  const std::string folded = simplified(value);
  return folded.find(' ') == std::string::npos ? folded : let("ptrdiff_t", folded, stem);
}

void StepWriter::open(const std::string& head) {
  line("{}{}{{", head, head.empty() ? "" : " ");
  ++depth_;
}

void StepWriter::otherwise() {
  --depth_;
  open("} else");
}

void StepWriter::close_to(int depth) {
  while (depth_ > depth) {
    --depth_;
    line("}}");
  }
}

std::string StepWriter::loop(const Extent& count, std::string_view stem, std::int64_t step) {
  if (count == step) return "0";
  std::string counter = fresh(stem);
  open(fmt::format("for (ptrdiff_t {0} = 0; {0} < {1}; {2})", counter, size(count),
                   step == 1 ? "++" + counter : fmt::format("{} += {}", counter, step)));
  return counter;
}

void StepWriter::loops(Index& index, const Value* tensor, axis_set chosen) {
  index.resize(tensor->rank(), "0");
  for (const index_t axis :
       order_like({model.plan[step.result()].strides.strides}, tensor->rank())) {
    if ((chosen & only(static_cast<int>(axis))) != 0)
      index[axis] = loop(tensor->shape[axis], axis_name(*tensor, axis));
  }
}

Index StepWriter::outer_loops(const Node& node, axis_set inner) {
  Index at;
  loops(at, node.output(), all_axes(node.output()->rank()) & ~inner);
  return at;
}

Index StepWriter::every_element(const Value* tensor) {
  Index at;
  loops(at, tensor, all_axes(tensor->rank()));
  return at;
}

void StepWriter::fail_if(const std::string& condition, status code, std::string_view where) {
  line("if ({}) return etch_outcome({}, {});", condition, c_status(code), string_literal(where));
}

void StepWriter::cannot_print(const Node& node) {
  const std::string what = fmt::format("--language c has no {} of {}", node.operation->name(node),
                                       node.outputs.empty() ? "this kind" : node.output()->text());
  if (node.origins.empty()) throw Refusal(what);
  refuse("node {:?} ({}): {}. The C++ has, and --language c++ --package library builds that for C",
         node.origins.back()->name, node.origins.back()->op, what);
}

std::string StepWriter::value_at(const Value* value, const Index& index) {
  if (const auto found = known_.find(value); found != known_.end()) return found->second;
  if (value->producer == nullptr && value->rank() == 0) {
    const auto [known, is_new] = parameters_.try_emplace({value, ""});
    if (!is_new) return known->second;
    // An integer is not `const`, or a C++ compiler might warn that a comparison with it is always
    // false.
    known->second = fresh("number");
    if (!value->varies) literals_ += stored_literal(*value->constant) + ',';
    declarations_ +=
        fmt::format("  {}{} {} = {};\n", is_floating(value->type) ? "const " : "",
                    value_type(value->type), known->second,
                    loaded(value->type, value->varies ? tables_.number(*value->constant)
                                                      : stored_literal(*value->constant)));
    return known->second;
  }
  return model.plan[value].fused
             ? element_of(*this, *value->producer, index)
             : let(value_type(value->type), array_of(value).load(index), "value");
}

void StepWriter::finish_with(const Node& node, const Index& index, const std::string& value) {
  known_[node.output()] = value;
  finish(index);
}

void StepWriter::finish(const Index& index) {
  const Node& root = step.root();
  const auto found = root.outputs.empty() ? known_.end() : known_.find(root.output());
  const std::string value =
      found != known_.end() ? found->second
      : root.as<Store>() != nullptr
          ? value_at(root.inputs[1],
                     broadcast(*this, index, root.inputs[0]->shape, root.inputs[1]->shape))
          : element_of(*this, root, index);
  const Array result = array_of(step.result());
  line("{} = {};", result.element(index), to_stored(result.type, value));
}

}  // namespace etch::importer::c
