// Follows element-wise work and views to find where a tensor's layout is decided.
#include "graph/planar.hpp"

#include <algorithm>

#include "graph/elementwise.hpp"
#include "graph/statements.hpp"
#include "graph/views.hpp"

namespace etch::importer {
namespace {

bool is_copy_to_planes(const Node* node) {
  const Copy* copy = node->as<Copy>();
  return copy != nullptr && copy->order == row_major_order::of(node->output()->rank());
}

// Follows single uses of `value` through element-wise work, and returns the node where they end.
Node* last_user(const Value* value) {
  Node* user = value->sole_user();
  for (int depth = 0; depth < 8 && user != nullptr && user->as<Copy>() == nullptr; ++depth) {
    if (user->operation->role() != Role::elementwise ||
        !provably_equal(user->output()->shape, value->shape))
      break;
    user = user->output()->sole_user();
  }
  return user;
}

}  // namespace

bool will_be_planar(const Value* value, int depth) {
  const Node* maker = value->producer;
  if (maker == nullptr || depth == 0) return false;
  if (const auto* variable = maker->as<Variable>()) return variable->kind == Variable::Kind::input;
  if (maker->as<Copy>() != nullptr) return is_copy_to_planes(maker);
  const bool keeps_order = maker->operation->role() == Role::elementwise ||
                           maker->as<Slice>() != nullptr || maker->as<Reshape>() != nullptr;
  return keeps_order && std::ranges::all_of(maker->inputs, [&](const Value* input) {
           return input->constant || will_be_planar(input, depth - 1);
         });
}

Node* planar_store(const Value* value) {
  Node* user = last_user(value);
  if (user == nullptr || user->as<Store>() == nullptr) return nullptr;
  return is_variable(user->inputs[0], Variable::Kind::output) ? user : nullptr;
}

bool is_copied_to_planes(const Value* value) {
  const Node* user = last_user(value);
  return user != nullptr && is_copy_to_planes(user);
}

}  // namespace etch::importer
