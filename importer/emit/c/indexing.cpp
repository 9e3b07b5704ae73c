// Gathers, scatters and TopK in C.
#include "emit/c/narrow.hpp"

namespace etch::importer::c {
namespace {

// Checks the range of an index that comes from a tensor. A negative one counts from the end.
std::string checked(StepWriter& out, const Node& node, const std::string& given,
                    const Extent& extent) {
  const std::string index = out.let("int64_t", given, "given");
  out.fail_if(
      fmt::format("{0} < {1} || {0} >= {2}", index, out.size(Extent(0) - extent), out.size(extent)),
      status::index_out_of_range, origin_name(node));
  return out.let("ptrdiff_t",
                 fmt::format("(ptrdiff_t)({0} < 0 ? {0} + {1} : {0})", index, out.size(extent)),
                 "position");
}

void write_gather(StepWriter& out, const Node& node, std::int64_t axis) {
  const Array data = out.array_of(node.inputs[0]);
  const Index at = out.every_element(node.output());
  const auto end = at.begin() + axis + node.inputs[1]->rank();
  Index from(at.begin(), at.begin() + axis);
  from.push_back(checked(out, node, out.array_of(node.inputs[1]).load({at.begin() + axis, end}),
                         data.shape[axis]));
  from.insert(from.end(), end, at.end());
  out.finish_with(node, at, data.load(from));
}

void write_narrow_gather(StepWriter& out, const Node& node) {
  const NarrowMatrix table = NarrowMatrix::of(out, node.inputs[0]).value();
  const Array indices = out.array_of(node.inputs[1]);
  const int outer = node.inputs[1]->rank();
  Index at;
  out.loops(at, node.output(), all_axes(outer));
  const std::string row =
      checked(out, node, indices.load({at.begin(), at.begin() + outer}), table.layout().rows);
  std::string k = "0";
  for (int axis = outer; axis < node.output()->rank(); ++axis) {
    const Extent& extent = node.output()->shape[axis];
    at[axis] = out.loop(extent);
    k = k == "0" ? at[axis] : fmt::format("({} * {} + {})", k, extent.constant(), at[axis]);
  }
  out.finish_with(node, at, table.element(row, k));
}

// Where in the data the element `at` of a gather's result, or of a scatter's updates, is.
Index place_in_data(StepWriter& out, const Node& node, const IndexedAccess& call, Index at) {
  const Shape& data = node.inputs[0]->shape;
  const Array indices = out.array_of(node.inputs[1]);
  if (call.axis) {
    const int axis = *call.axis;
    at[axis] = checked(out, node, indices.load(at), data[axis]);
    return at;
  }
  const std::int64_t outer = node.inputs[1]->rank() - 1;
  const std::int64_t depth = indices.shape.back().constant();
  const std::int64_t batch = outer + std::ssize(data) - depth - std::ssize(at);
  Index place(at.begin(), at.begin() + batch);
  for (std::int64_t part = 0; part < depth; ++part) {
    Index tuple(at.begin(), at.begin() + outer);
    tuple.push_back(std::to_string(part));
    place.push_back(checked(out, node, indices.load(tuple), data[batch + part]));
  }
  place.insert(place.end(), at.begin() + outer, at.end());
  return place;
}

void write_scatter(StepWriter& out, const Node& node, const IndexedAccess& call) {
  const Array result = out.array_of(node.output());
  const Array data = out.array_of(node.inputs[0]);
  const int depth = out.depth();
  const Index all = out.every_element(node.output());
  out.line("{} = {};", result.element(all), data.element(all));
  out.close_to(depth);
  Index at;
  for (const Extent& extent : node.inputs[2]->shape) at.push_back(out.loop(extent));
  const Index place = place_in_data(out, node, call, at);
  std::optional<std::string> value = out.value_at(node.inputs[2], at);
  if (const Fn combine = call.scatters.value(); combine != Fn::replace)
    value = applied(combine, result.type,
                    {out.let(value_type(result.type), result.load(place)), *value});
  if (!value) StepWriter::cannot_print(node);
  out.finish_with(node, place, *value);
}

// An insertion sort that keeps the best k. Of equal elements the earlier comes first, and a NaN
// counts as the largest.
void write_top(StepWriter& out, const Node& node, bool wants_largest) {
  const Array input = out.array_of(node.inputs[0]);
  const Array values = out.array_of(node.outputs[0]);
  const Array indices = out.array_of(node.outputs[1]);
  const std::string k = out.size(values.shape.back());
  const Index row = out.outer_loops(node, only(node.output()->rank() - 1));
  const auto at = [&](const std::string& place) {
    Index index = row;
    index.back() = place;
    return index;
  };
  const std::string next = out.loop(input.shape.back());
  const std::string value = out.value_at(node.inputs[0], at(next));
  out.line("ptrdiff_t place = etch_min({}, {});", next, k);
  const int depth = out.depth();
  out.open("while (place > 0)");
  const std::string held = out.let(value_type(values.type), values.load(at("place - 1")));
  out.line(fmt::runtime(is_floating(values.type) ? "if ({0} != {0} || {1} <= {0}) break;"
                                                 : "if ({1} <= {0}) break;"),
           wants_largest ? held : value, wants_largest ? value : held);
  out.open(fmt::format("if (place < {})", k));
  for (const Array& list : {values, indices})
    out.line("{} = {};", list.element(at("place")), list.element(at("place - 1")));
  out.close_to(depth + 1);
  out.line("--place;");
  out.close_to(depth);
  out.open(fmt::format("if (place < {})", k));
  out.line("{} = {};", values.element(at("place")), input.element(at(next)));
  out.line("{} = {};", indices.element(at("place")), next);
}

}  // namespace

bool write_indexing(StepWriter& out, const Node& node) {
  const auto* access = node.as<IndexedAccess>();
  if (const auto* gather = node.as<Gather>()) {
    write_gather(out, node, gather->axis);
  } else if (node.as<NarrowGather>() != nullptr) {
    write_narrow_gather(out, node);
  } else if (access != nullptr && access->scatters) {
    write_scatter(out, node, *access);
  } else if (access != nullptr) {
    const Index at = out.every_element(node.output());
    out.finish_with(node, at,
                    out.array_of(node.inputs[0]).load(place_in_data(out, node, *access, at)));
  } else if (const auto* top = node.as<TopK>()) {
    write_top(out, node, top->wants_largest);
  } else {
    return false;
  }
  return true;
}

}  // namespace etch::importer::c
