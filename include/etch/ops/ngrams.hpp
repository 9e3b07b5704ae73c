// Counts the n-grams of a dictionary in rows of tokens.
#pragma once

#include "etch/ops/row_major.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

// The row of `grams` that equals the tokens lying `step` apart, or -1.
template <class Token>
index_t find_gram(const dense_span<const std::int64_t>& grams, const Token* tokens, index_t step) {
  const index_t length = grams.extents[1];
  for (index_t low = 0, high = grams.extents[0]; low < high;) {
    const index_t middle = low + (high - low) / 2;
    const std::int64_t* gram = grams.data + middle * length;
    index_t same = 0;
    while (same < length && gram[same] == tokens[same * step]) ++same;
    if (same == length) return middle;
    if (gram[same] < tokens[same * step]) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return -1;
}

}  // namespace detail

// The tokens of an n-gram are evenly spaced, with up to `most_skipped` others between them.
//   counts   (rows, grams)
//   tokens   (rows, length)
//   grams    (grams, n) of int64, in lexicographic order
template <class Counts, class Tokens, class Grams>
void count_ngrams(Counts&& counts, const Tokens& tokens, const Grams& grams, index_t most_skipped) {
  const auto fit = [](const dims& totals, const dims& rows, const dims& known) {
    return rows.rank == 2 && known.rank == 2 && totals == dims{2, {rows[0], known[0]}};
  };
  detail::require_shapes(fit, counts, tokens, grams);
  detail::require_apart(counts, tokens, grams);
  const auto to = detail::dense_output(counts);
  const auto from = detail::dense_input(tokens);
  const auto dictionary = detail::dense_input(grams);
  const index_t length = from.extents[1];
  const index_t gaps = dictionary.extents[1] - 1;
  const index_t widest = gaps == 0 ? 1 : min_of(most_skipped + 1, length / gaps);
  detail::fill_elements(to.data, dtype_of<Counts>{}, element_count(to.extents));
  for (index_t row = 0; row < from.extents[0]; ++row) {
    for (index_t step = 1; step <= widest; ++step) {
      for (index_t start = 0; start + gaps * step < length; ++start) {
        const index_t found = detail::find_gram(dictionary, from.data + row * length + start, step);
        if (found >= 0) to.data[row * to.extents[1] + found] += 1;
      }
    }
  }
}

}  // namespace etch::ETCH_BUILD
