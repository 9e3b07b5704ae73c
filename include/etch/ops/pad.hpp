// Pad. The operand is evaluated into the middle of the destination, and the border is then filled
// from there, so that no element is computed twice.
#pragma once

#include "etch/core/pad_rules.hpp"
#include "etch/expr/box.hpp"
#include "etch/expr/operators.hpp"
#include "etch/expr/storage_order.hpp"
#include "etch/expr/try_evaluate.hpp"
#include "etch/ops/window.hpp"

namespace etch::ETCH_BUILD {

using pad_mode = rules::pad_mode;

namespace detail {

// Copies a block within one layout. With `from_strides` of zero, it fills the block instead.
template <class T>
void copy_block(T* to, const T* from, const dims& extents, const dims& strides,
                const dims& from_strides, int axis = 0) {
  const index_t length = extents[axis];
  const index_t step = strides[axis];
  const index_t from_step = from_strides[axis];
  if (axis + 1 == extents.rank) {
    for (index_t at = 0; at < length; ++at) to[at * step] = from[at * from_step];
    return;
  }
  for (index_t at = 0; at < length; ++at) {
    copy_block(to + at * step, from + at * from_step, extents, strides, from_strides, axis + 1);
  }
}

// Grows the filled middle of `padded` one axis at a time, from the innermost in memory.
template <class T>
ETCH_NOINLINE void fill_border(const strided<T>& padded, const rules::pad_amounts& added,
                               pad_mode mode, T value) {
  if (element_count(padded.extents) == 0) return;
  const dims order = rules::memory_order({padded.strides});
  const dims strides = rules::permute(padded.strides, order);
  const dims before = rules::permute(added.before, order);
  const dims full = rules::permute(padded.extents, order);
  dims filled = full;
  index_t corner = 0;
  for (int axis = 0; axis < order.rank; ++axis) {
    filled[axis] -= before[axis] + added.after[order[axis]];
    corner += before[axis] * strides[axis];
  }
  for (int axis = order.rank - 1; axis >= 0; --axis) {
    // One slice across the axis, without the unit axes that would leave the inner loop idle.
    const dims slice = rules::reduce(filled, only(axis));
    const axis_set idle = rules::unit_axes(slice) & ~only(0);
    const dims extents = rules::without(slice, idle);
    const dims steps = rules::without(strides, idle);
    const index_t end = element_count(slice) == 0 ? -before[axis] : full[axis] - before[axis];
    for (index_t position = -before[axis]; position < end; ++position) {
      if (position == 0) position = filled[axis];
      if (position == end) break;
      T* const to = padded.data + (corner + position * strides[axis]);
      if (mode == pad_mode::constant) {
        copy_block(to, &value, extents, steps, dims{});
      } else {
        const index_t origin = rules::padded_from(position, filled[axis], mode);
        copy_block(to, padded.data + (corner + origin * strides[axis]), extents, steps, steps);
      }
    }
    corner -= before[axis] * strides[axis];
    filled[axis] = full[axis];
  }
}

template <index_t... Amounts>
constexpr rules::pad_amounts amounts_of(pads<Amounts...> /*option*/) {
  constexpr int count = sizeof...(Amounts);
  const index_t all[] = {Amounts..., 0};
  rules::pad_amounts amounts;
  if (count % 2 != 0 || count > 2 * max_rank) return {{-1, {}}, {}};
  for (int axis = 0; axis < count / 2; ++axis) {
    amounts.before.push_back(all[axis]);
    amounts.after.push_back(all[count / 2 + axis]);
  }
  return amounts;
}

template <class Pads, pad_mode Mode, class Source, class Value>
struct pad_operator : operator_defaults {
  static constexpr rules::pad_amounts amounts = amounts_of(Pads{});
  static constexpr rules::pad_amounts added = amounts.only_with_sign(1);
  static constexpr rules::pad_amounts removed = amounts.only_with_sign(-1);
  static constexpr dims declared = rules::pad(shape_of<Source>::extents, amounts, Mode).extents;
  static constexpr dims kept = rules::pad(shape_of<Source>::extents, removed, Mode).extents;
  static constexpr bool crops = kept != shape_of<Source>::extents;

  using value_type = dtype_of<Source>;
  using shape_type = shape_from<declared>;
  using order = order_in_memory<Source>;
  static constexpr bool places_operands = true;
  using middle = std::conditional_t<crops, remapped<Source, box_map<shape_from<kept>>>, Source>;

  static constexpr index_t scratch(int workers) {
    return scratch_to_place<middle>(workers) + Value::scratch(workers);
  }
  static dims extents(const Source& source, const Value& /*value*/) {
    return rules::pad(extents_of(source), amounts, Mode).extents;
  }
  static status check(const Source& source, const Value& /*value*/) {
    return require(shape_type::is_static || rules::pad(extents_of(source), amounts, Mode).ok);
  }

  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Source& source, const Value& value) {
    place<false>(context, destination, source, value);
  }
  template <class Context, class Destination>
  ETCH_INLINE static bool compute_guarded(Context& context, const Destination& destination,
                                          const Source& source, const Value& value) {
    return place<true>(context, destination, source, value);
  }

 private:
  template <bool Guarded, class Context, class Destination>
  ETCH_INLINE static bool place(Context& context, const Destination& destination,
                                const Source& source, const Value& value) {
    const value_type filler = *locate<const value_type>(context, value).data;
    const middle inside = cropped(source);
    const auto block = box<shape_of<middle>>(destination, added.before, extents_of(inside));
    if (!try_evaluate<Guarded>(context, block, inside)) return false;
    fill_border(locate<value_type>(context, destination), added, Mode, filler);
    return true;
  }

  ETCH_INLINE static middle cropped(const Source& source) {
    if constexpr (crops) {
      dims corner = removed.before;
      for (int axis = 0; axis < corner.rank; ++axis) corner[axis] = -corner[axis];
      return box<shape_from<kept>>(source, corner,
                                   rules::pad(extents_of(source), removed, Mode).extents);
    } else {
      return source;
    }
  }
};

template <class Shape, class Pads>
constexpr void cannot_pad() {
  static_assert(never<Shape>,
                "etch: pad takes two amounts for each axis and one value, cuts off no more than "
                "there is, and cannot repeat an empty axis");
}

}  // namespace detail

// Pads is `etch::pads<before..., after...>` over every axis. `value` fills the constant mode.
template <class Pads, pad_mode Mode = pad_mode::constant, class Operand, class Value = int,
          std::enable_if_t<is_expression<Operand> && detail::is_operand<Value>, int> = 0>
ETCH_INLINE auto pad(Operand&& operand, Value&& value = 0) {
  using T = dtype_of<Operand>;
  constexpr dims value_extents = shape_of<detail::described<Value>>::extents;
  if constexpr (!detail::keeps_dtype_rules<fn::on_anything, T, Operand, Value>()) {
    return detail::ill_formed{};
  } else if constexpr (!rules::pad(shape_of<Operand>::extents, detail::amounts_of(Pads{}), Mode)
                            .ok ||
                       rules::unit_axes(value_extents) != all_axes(value_extents.rank)) {
    detail::cannot_pad<shape_of<Operand>, Pads>();
    return detail::ill_formed{};
  } else {
    using source = detail::node_of<Operand>;
    auto filler = detail::in_memory(detail::typed_node<T>(static_cast<Value&&>(value)));
    return detail::computed<detail::pad_operator<Pads, Mode, source, decltype(filler)>, source,
                            decltype(filler)>(detail::as_node(static_cast<Operand&&>(operand)),
                                              filler);
  }
}

}  // namespace etch::ETCH_BUILD
