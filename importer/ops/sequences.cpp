// Sequences and optionals, which are resolved at import.
#include <algorithm>

#include "base/limits.hpp"
#include "graph/container.hpp"
#include "lower/registry.hpp"
#include "ops/slicing.hpp"

namespace etch::importer {
namespace {

// The first `checked` items are already known to have one element type.
void set_container(OnnxNode& node, Container::Kind kind, std::shared_ptr<Values> items,
                   int output = 0, std::size_t checked = 0) {
  if (std::ssize(*items) > limits::list_items)
    refuse("a sequence has {} items, and the limit is {}", items->size(), limits::list_items);
  for (const Value* item : std::span(*items).subspan(checked)) {
    if (item == nullptr || is_container(item) || item->type != items->front()->type)
      refuse("the items of a sequence have to be tensors of one element type");
  }
  node.set_output(output, node.builder.add_node(Container(kind, std::move(items)), {}, {}));
}

void set_sequence(OnnxNode& node, std::span<Value* const> items, int output = 0) {
  set_container(node, Container::Kind::sequence,
                std::make_shared<Values>(items.begin(), items.end()), output);
}

bool is_kind(const Value* value, Container::Kind kind) {
  return is_container(value) && made_by<Container>(value)->kind == kind;
}

const Container& sequence_in(OnnxNode& node, int index = 0) {
  if (!is_kind(node.input(index), Container::Kind::sequence))
    refuse("input {} is not a sequence", index);
  return *made_by<Container>(node.input(index));
}

std::span<Value* const> items_of(OnnxNode& node, int index = 0) {
  return sequence_in(node, index).items();
}

// The position that an input names in a sequence of `count`, from the front and at most `last`.
std::int64_t position_in(OnnxNode& node, int index, std::int64_t count, std::int64_t last) {
  const Integers given = node.optional_input(index) != nullptr
                             ? node.constant_input(index).integers()
                             : Integers{last};
  if (given.size() != 1 || given[0] < -count || given[0] > last)
    refuse("the position {} is out of range for a sequence of {}", given, count);
  return given[0] < 0 ? given[0] + count : given[0];
}

Value* joined_items(Builder& b, std::span<Value* const> given, std::int64_t axis,
                    bool on_new_axis) {
  Values items(given.begin(), given.end());
  if (items.empty()) refuse("the sequence is empty");
  for (Value*& item : items) item = on_new_axis ? b.unsqueeze(item, {axis}) : item;
  return b.concat(items, axis);
}

void sequence_at(OnnxNode& node) {
  Builder& b = node.builder;
  const auto items = items_of(node);
  const auto like_first = [&](const Value* item) { return item->shape == items.front()->shape; };
  if (!node.input(1)->constant && std::ranges::all_of(items, like_first)) {
    node.set_output(b.gather(joined_items(b, items, 0, true), b.reshape(node.input(1), {}), 0));
  } else {
    node.set_output(items[position_in(node, 1, std::ssize(items), std::ssize(items) - 1)]);
  }
}

void sequence_insert(OnnxNode& node) {
  const Container& before = sequence_in(node);
  const auto count = static_cast<std::int64_t>(before.count);
  const std::int64_t position = position_in(node, 2, count, count);
  const bool appends = position == std::ssize(*before.list);
  auto items = appends ? before.list
                       : std::make_shared<Values>(before.items().begin(), before.items().end());
  items->insert(items->begin() + position, node.input(1));
  set_container(node, Container::Kind::sequence, items, 0, appends ? before.count : 0);
}

void sequence_erase(OnnxNode& node) {
  Values items(items_of(node).begin(), items_of(node).end());
  if (items.empty()) refuse("the sequence is empty");
  items.erase(items.begin() + position_in(node, 1, std::ssize(items), std::ssize(items) - 1));
  set_sequence(node, items);
}

void split_to_sequence(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  const int axis = checked_axis(node.integer("axis"), x->rank());
  const Extent extent = x->shape[axis];
  const Value* split = node.optional_input(1);
  const bool drops_axis = !node.flag("keepdims", true) && split == nullptr;
  Shape lengths;
  if (split != nullptr && split->rank() > 0) {
    lengths = node.lengths_input(1, extent.bound());
  } else {
    const std::int64_t each = split != nullptr ? node.constant_input(1).integers().front() : 1;
    if (each < 1 || extent.constant() / each > limits::list_items) {
      refuse("an axis of {} cannot be split into parts of {}, of which a sequence holds at most {}",
             extent, each, limits::list_items);
    }
    for (std::int64_t left = extent.constant(); left > 0; left -= each)
      lengths.emplace_back(std::min(each, left));
  }
  Values items = split_into(b, x, axis, lengths);
  for (Value*& item : items) item = drops_axis ? b.squeeze(item, {axis}) : item;
  set_sequence(node, items);
}

void sequence_map(OnnxNode& node) {
  const auto body = node.subgraph("body");
  const std::size_t count = items_of(node).size();
  std::vector<Values> results(body->outputs.size());
  for (std::size_t position = 0; position < count; ++position) {
    Values arguments = node.inputs();
    for (int index = 0; index < std::ssize(arguments); ++index) {
      if (!is_container(node.input(index))) continue;
      const auto items = items_of(node, index);
      if (items.size() != count) refuse("the sequences have {} and {} items", count, items.size());
      arguments[index] = items[position];
    }
    auto list = results.begin();
    for (Value* result : node.run(*body, arguments)) list++->push_back(result);
  }
  for (int index = 0; index < std::ssize(results); ++index)
    set_sequence(node, results[index], index);
}

void optional(OnnxNode& node) {
  node.ignore("type");
  if (node.optional_input(0) == nullptr)
    return set_container(node, Container::Kind::empty_optional, std::make_shared<Values>());
  node.set_output(node.input(0));
}

bool has_element(const OnnxNode& node) {
  return node.optional_input(0) != nullptr &&
         !is_kind(node.input(0), Container::Kind::empty_optional);
}

constexpr const char* at_import = "inside the model only, where the items are known at import";

const Family family(
    "Sequences and optionals",
    {
        {"ConcatFromSequence",
         [](OnnxNode& node) {
           node.set_output(joined_items(node.builder, items_of(node), node.integer("axis"),
                                        node.flag("new_axis")));
         },
         at_import},
        {"Optional", optional, at_import},
        {"OptionalGetElement",
         [](OnnxNode& node) {
           if (!has_element(node)) refuse("the optional is empty");
           node.set_output(node.input(0));
         },
         at_import},
        {"OptionalHasElement",
         [](OnnxNode& node) {
           node.set_output(node.builder.scalar(DType::boolean, has_element(node) ? 1 : 0));
         },
         at_import},
        {"SequenceAt", sequence_at, at_import},
        {"SequenceConstruct", [](OnnxNode& node) { set_sequence(node, node.inputs()); }, at_import},
        {"SequenceEmpty",
         [](OnnxNode& node) {
           node.ignore("dtype");
           set_sequence(node, {});
         },
         at_import},
        {"SequenceErase", sequence_erase, at_import},
        {"SequenceInsert", sequence_insert, at_import},
        {"SequenceLength",
         [](OnnxNode& node) {
           node.set_output(node.builder.sizes({std::ssize(items_of(node))}, {}));
         },
         at_import},
        {"SequenceMap", sequence_map, at_import},
        {"SplitToSequence", split_to_sequence, at_import},
    });

}  // namespace
}  // namespace etch::importer
