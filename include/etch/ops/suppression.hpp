// Non-maximum suppression. Candidates come off a heap, so only those that are looked at are sorted.
#pragma once

#include "etch/ops/ordering.hpp"

namespace etch::ETCH_BUILD {

enum class box_format { corners, centre_and_size };

struct suppression {
  box_format format;
  index_t most_per_class;
  float overlap_limit;  // a box goes if its intersection over union with a kept one is above this
  bool has_score_floor = false;
  float score_floor = 0;  // a candidate's score is above this
};

constexpr index_t suppression_scratch(index_t boxes) { return scratch_for<std::int32_t>(boxes); }

namespace detail {

struct box_side {
  float low;
  float high;

  box_side(const float* box, int axis, box_format format) : low(box[axis]), high(box[axis + 2]) {
    if (format == box_format::centre_and_size) {
      low = box[axis] - box[axis + 2] / 2;
      high = box[axis] + box[axis + 2] / 2;
    } else if (low > high) {
      low = box[axis + 2];
      high = box[axis];
    }
  }
};

inline bool boxes_overlap(const float* first, const float* second, const suppression& rule) {
  float shared = 1;
  float first_area = 1;
  float second_area = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const box_side a(first, axis, rule.format);
    const box_side b(second, axis, rule.format);
    const float length = simd::at_most(a.high, b.high) - simd::at_least(a.low, b.low);
    if (!(length > 0)) return false;
    shared *= length;
    first_area *= a.high - a.low;
    second_area *= b.high - b.low;
  }
  return quotient(shared, first_area + second_area - shared) > rule.overlap_limit;
}

// Integer scores are compared with an integer, which a core with no FPU does far faster.
template <class Score>
auto floor_for(float floor) {
  if constexpr (std::is_integral_v<Score>) {
    static_assert(sizeof(Score) <= 2, "etch: integer scores have 8 or 16 bits");
    constexpr std::int32_t beyond = 1 << 16;
    if (!(floor < beyond)) return beyond;
    const auto whole = floor > -beyond ? static_cast<std::int32_t>(floor) : -beyond;
    return whole - (static_cast<float>(whole) > floor ? 1 : 0);
  } else {
    return floor;
  }
}

// Writes the number of each box that one class keeps to every third element of `kept`.
template <class Score>
ETCH_NOINLINE index_t suppress_class(std::int64_t* kept, const float* boxes, const Score* scores,
                                     index_t stride, index_t box_count, const suppression& rule,
                                     std::int32_t* candidates) {
  const auto score = [=](index_t box) { return scores[box * stride]; };
  const auto floor = floor_for<Score>(rule.score_floor);
  index_t candidate_count = 0;
  for (std::int32_t box = 0; box < box_count; ++box) {
    if (!rule.has_score_floor || score(box) > floor) candidates[candidate_count++] = box;
  }
  position_heap waiting(candidates, candidate_count, [score](std::int32_t a, std::int32_t b) {
    return sorts_before(score(a), score(b)) || (!sorts_before(score(b), score(a)) && a > b);
  });
  index_t count = 0;
  while (count < rule.most_per_class && !waiting.empty()) {
    const index_t box = waiting.pop();
    index_t earlier = 0;
    while (earlier < count && !boxes_overlap(boxes + 4 * box, boxes + 4 * kept[3 * earlier], rule))
      ++earlier;
    if (earlier == count) kept[3 * count++] = box;
  }
  return count;
}

}  // namespace detail

// `boxes` is (batch, box, 4) and `scores` is (batch, class, box), of floats or narrow integers and
// with any strides. Sets `count`, and writes that many rows of (batch, class, box) to `selected`,
// which needs room for every class to keep its most.
template <class Selected, class Boxes, class Scores, index_t Bytes>
[[nodiscard]] ETCH_INLINE status non_max_suppression(Selected&& selected, index_t& count,
                                                     const Boxes& boxes, const Scores& scores,
                                                     const suppression& rule,
                                                     const scratch<Bytes>& space) {
  static_assert(
      Bytes >= suppression_scratch(bound_of(shape_of<Scores>::extents[2])),
      "etch: non_max_suppression needs etch::suppression_scratch(boxes) bytes of scratch");
  const auto corners = detail::dense_input(boxes);
  const auto ranks = detail::strided_span_of<const dtype_of<Scores>>(scores);
  const auto to = detail::dense_output(selected);
  const auto [batches, classes, box_count] = detail::split_at(ranks.extents, 1);
  if (corners.extents != dims{3, {batches, box_count, 4}}) return status::size_mismatch;
  if (!(rule.overlap_limit >= 0 && rule.overlap_limit <= 1)) return status::invalid_value;
  if (3 * batches * classes * min_of(rule.most_per_class, box_count) > element_count(to.extents))
    return status::size_past_bound;
  if (detail::overlaps(to, corners, detail::first_element(ranks))) return status::invalid_value;
  count = 0;
  for (index_t list = 0; list < batches * classes && min_of(rule.most_per_class, box_count) > 0;
       ++list) {
    std::int64_t* row = to.data + 3 * count;
    const index_t kept = detail::suppress_class(
        row + 2, corners.data + list / classes * box_count * 4,
        ranks.data + list / classes * ranks.strides[0] + list % classes * ranks.strides[1],
        ranks.strides[2], box_count, rule, static_cast<std::int32_t*>(space.memory));
    for (count += kept; row != to.data + 3 * count; row += 3) {
      row[0] = list / classes;
      row[1] = list % classes;
    }
  }
  return status::ok;
}

}  // namespace etch::ETCH_BUILD
