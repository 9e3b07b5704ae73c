// NonZero, Unique and NonMaxSuppression in C: the operators whose number of results depends on the
// data.
#include "emit/c/step_writer.hpp"

namespace etch::importer::c {
namespace {

// Each row of the result is as long as the count, so that has to be found first.
void write_nonzero(StepWriter& out, const Node& node, const std::string& count) {
  const Value* input = node.inputs[0];
  const int depth = out.depth();
  const auto each_nonzero = [&](const std::function<void(const Index&)>& body) {
    out.line("found = 0;");
    Index at;
    for (const Extent& extent : input->shape) at.push_back(out.loop(extent));
    out.open(fmt::format("if ({})",
                         converted(input->type, DType::boolean, out.value_at(input, at)).value()));
    body(at);
    out.line("++found;");
    out.close_to(depth);
  };
  out.line("ptrdiff_t found;");
  each_nonzero([](const Index& /*at*/) {});
  out.line("{} = found;", count);
  each_nonzero([&](const Index& at) {
    for (std::size_t axis = 0; axis < at.size(); ++axis)
      out.line("{} = {};", out.array_of(node.output()).element({std::to_string(axis), "found"}),
               at[axis]);
  });
}

// Whether `a` sorts before `b`, where a NaN counts as the largest.
std::string sorts_before(DType type, const std::string& a, const std::string& b) {
  return is_floating(type) ? fmt::format("({0} < {1} || ({0} == {0} && {1} != {1}))", a, b)
                           : fmt::format("{} < {}", a, b);
}

// Each slice is compared with the distinct ones so far, and inserted among them if it is new.
void write_unique(StepWriter& out, const Node& node, const Call& call, const std::string& count) {
  const Value* input = node.inputs[0];
  const Array firsts = out.array_of(node.outputs[0]);
  const Array inverse = out.array_of(node.outputs[1]);
  const Array repeats = out.array_of(node.outputs[2]);
  const bool sorts = attribute<Enumerator>(call.options, "order").name == "ascending";
  out.line("{} = 0;", count);
  const std::string next = out.loop(input->shape[0], "slice");
  const int depth = out.depth();
  out.line("ptrdiff_t place = -1;");
  out.line("int32_t order = 1;");
  out.open(fmt::format("while (order {} 0 && place + 1 < {})", sorts ? ">" : "!=", count));
  out.line("++place;");
  out.line("order = 0;");
  Index at{next};
  for (int axis = 1; axis < input->rank(); ++axis) at.push_back(out.loop(input->shape[axis]));
  const std::string own = out.value_at(input, at);
  at[0] = firsts.element({"place"});
  const std::string other = out.value_at(input, at);
  out.line("if (order == 0) order = {} ? -1 : {} ? 1 : 0;", sorts_before(input->type, own, other),
           sorts_before(input->type, other, own));
  out.close_to(depth);
  out.open("if (order != 0)");
  out.line("if ({}) ++place;", sorts ? "order > 0" : "order != 0");
  out.open(fmt::format("for (ptrdiff_t later = {}; later > place; --later)", count));
  for (const Array& list : {firsts, repeats})
    out.line("{} = {};", list.element({"later"}), list.element({"later - 1"}));
  out.close_to(depth + 1);
  out.open(fmt::format("for (ptrdiff_t earlier = 0; earlier < {}; ++earlier)", next));
  out.line("if ({0} >= place) ++{0};", inverse.element({"earlier"}));
  out.close_to(depth + 1);
  out.line("{} = {};", firsts.element({"place"}), next);
  out.line("{} = 0;", repeats.element({"place"}));
  out.line("++{};", count);
  out.close_to(depth);
  out.line("{} = place;", inverse.element({next}));
  out.line("++{};", repeats.element({"place"}));
}

// Each round keeps the best candidate, and drops from the list those that overlap it.
void write_suppression(StepWriter& out, const Node& node, const Call& call,
                       const std::string& count) {
  const auto& rule = attribute<Attributes>(call.parameters, "rule");
  const Array boxes = out.array_of(node.inputs[0]);
  const Array scores = out.array_of(node.inputs[1]);
  const Array selected = out.array_of(node.output());
  const std::string limit = out.value_at(node.inputs[2], {});
  const std::string floor = node.inputs.size() > 3 ? out.value_at(node.inputs[3], {}) : "";
  const std::string list = out.scratch("int32_t");
  out.fail_if(fmt::format("!({0} >= 0.0f && {0} <= 1.0f)", limit), status::invalid_value,
              origin_name(node));
  out.line("{} = 0;", count);
  const std::string item = out.loop(scores.shape[0], "n");
  const std::string kind = out.loop(scores.shape[1], "c");
  const auto score = [&](const std::string& box) { return scores.load({item, kind, box}); };
  const int depth = out.depth();
  out.line("ptrdiff_t waiting = 0;");
  const std::string box = out.loop(scores.shape[2], "box");
  if (!floor.empty()) out.open(fmt::format("if ((float){} > {})", score(box), floor));
  out.line("{}[waiting] = (int32_t){};", list, box);
  out.line("++waiting;");
  out.close_to(depth);

  out.line("ptrdiff_t kept = 0;");
  out.open(fmt::format("while (kept < {} && waiting > 0)",
                       out.size(attribute<Extent>(rule, "per_class"))));
  out.line("int32_t best = {}[0];", list);
  out.open("for (ptrdiff_t at = 1; at < waiting; ++at)");
  out.line("if ({}) best = {}[at];", sorts_before(scores.type, score("best"), score(list + "[at]")),
           list);
  out.close_to(depth + 1);
  for (int column = 0; const std::string& value : {item, kind, std::string("best")})
    out.line("{} = {};", selected.element({count, std::to_string(column++)}), value);
  out.line("++{};", count);
  out.line("++kept;");
  out.line("ptrdiff_t left = 0;");
  out.open("for (ptrdiff_t at = 0; at < waiting; ++at)");
  out.line("const int32_t other = {}[at];", list);
  out.open(fmt::format("if (other != best && !(etch_intersection_over_union(&{}, &{}, {}) > {}))",
                       boxes.element({item, "best", "0"}), boxes.element({item, "other", "0"}),
                       attribute<Enumerator>(rule, "format").name != "corners", limit));
  out.line("{}[left] = other;", list);
  out.line("++left;");
  out.close_to(depth + 1);
  out.line("waiting = left;");
}

}  // namespace

bool write_selection(StepWriter& out, const Node& node) {
  const auto* call = node.as<Counting>();
  if (call == nullptr || is_storage_type(node.inputs[0]->type)) return false;
  const std::string count = out.size(Extent(call->count));
  if (call->routine == "nonzero") {
    write_nonzero(out, node, count);
  } else if (call->routine == "unique") {
    write_unique(out, node, *call, count);
  } else if (call->routine == "non_max_suppression") {
    write_suppression(out, node, *call, count);
  } else {
    return false;
  }
  return true;
}

}  // namespace etch::importer::c
