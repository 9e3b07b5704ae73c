// Pairwise coupling: turns the probabilities from one-against-one classifiers, such as an SVM's,
// into a probability for each class.
#pragma once

#include "etch/ops/row_major.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

// The quadratic form that Wu, Lin and Weng's second method minimises. Its matrix is worked out
// whenever it is needed, so there is no scratch.
template <class T>
struct coupling_form {
  const T* pairs;
  index_t classes;

  // The probability of `winner`, given that the class is that or `loser`.
  [[nodiscard]] T beats(index_t winner, index_t loser) const {
    const index_t low = min_of(winner, loser);
    const T first = pairs[low * (2 * classes - low - 1) / 2 + max_of(winner, loser) - low - 1];
    return winner == low ? first : 1 - first;
  }

  struct row {
    T diagonal;
    T product;  // with the estimate
  };

  [[nodiscard]] row row_of(index_t own, const T* estimate) const {
    row result{0, 0};
    for (index_t other = 0; other < classes; ++other) {
      if (other == own) continue;
      const T loses = beats(other, own);
      result.diagonal += loses * loses;
      result.product -= loses * beats(own, other) * estimate[other];
    }
    result.product += result.diagonal * estimate[own];
    return result;
  }
};

// Coordinate descent, until all components of the gradient are equal. It uses LIBSVM's stopping
// rule, because the error that remains is large enough to show in a comparison.
template <class T>
void couple(T* estimate, const coupling_form<T>& form) {
  const auto count = static_cast<T>(form.classes);
  const T tolerance = static_cast<T>(0.005) / count;
  fill_elements(estimate, 1 / count, form.classes);
  for (int sweep = 0; sweep < 100; ++sweep) {
    T level = 0;
    T lowest = std::numeric_limits<T>::max();
    T highest = std::numeric_limits<T>::lowest();
    for (index_t own = 0; own < form.classes; ++own) {
      const T slope = form.row_of(own, estimate).product;
      level += estimate[own] * slope;
      lowest = slope < lowest ? slope : lowest;
      highest = slope > highest ? slope : highest;
    }
    if (highest - level < tolerance && level - lowest < tolerance) return;
    for (index_t own = 0; own < form.classes; ++own) {
      const auto [diagonal, slope] = form.row_of(own, estimate);
      const T step = (level - slope) / diagonal;
      const T shrink = 1 / (1 + step);
      level = (level + step * (step * diagonal + 2 * slope)) * shrink * shrink;
      estimate[own] += step;
      for (index_t each = 0; each < form.classes; ++each) estimate[each] *= shrink;
    }
  }
}

}  // namespace detail

//   probabilities   (rows, classes), with at least two classes
//   pairs           (rows, classes * (classes - 1) / 2): for (0, 1), (0, 2) ... (1, 2) ..., the
//                   probability of the first, strictly between 0 and 1
template <class Probabilities, class Pairs>
void couple_pairs(Probabilities&& probabilities, const Pairs& pairs) {
  const auto fit = [](const dims& classes, const dims& contests) {
    return classes.rank == 2 &&
           contests == dims{2, {classes[0], classes[1] * (classes[1] - 1) / 2}};
  };
  detail::require_shapes(fit, probabilities, pairs);
  detail::require_apart(probabilities, pairs);
  const auto to = detail::dense_output(probabilities);
  const auto from = detail::dense_input(pairs);
  for (index_t row = 0; row < to.extents[0]; ++row) {
    detail::couple(to.data + row * to.extents[1],
                   {from.data + row * from.extents[1], to.extents[1]});
  }
}

}  // namespace etch::ETCH_BUILD
