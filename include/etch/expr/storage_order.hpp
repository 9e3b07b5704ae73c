// For operators that care about the order in which an operand is stored.
#pragma once

#include "etch/expr/computed.hpp"

namespace etch::ETCH_BUILD::detail {

// The storage order of a node's first slot.
template <class Node>
struct order_in_memory {
  static constexpr dims of(int /*rank*/) { return rules::memory_order(Node::layouts[0]); }
};

template <class Node>
inline constexpr bool is_row_major =
    is_in_memory<Node> && rules::is_dense(Node::layouts[0], shape_of<Node>::extents);

// The operand in row-major order and with no gaps. It is copied to scratch unless it lies so.
template <class Operand>
ETCH_INLINE auto in_rows(Operand&& operand) {
  if constexpr (is_row_major<node_of<Operand>>) {
    return as_node(static_cast<Operand&&>(operand));
  } else {
    return copied(as_node(static_cast<Operand&&>(operand)));
  }
}

}  // namespace etch::ETCH_BUILD::detail
