// Lowers TfIdfVectorizer to counts of n-grams and a scatter.
#include <algorithm>

#include "ops/indexing.hpp"

namespace etch::importer {
namespace {

// Counts the n-grams of one length. For each column of the result, appends to `places` the number
// of its n-gram in the pool, where this length's start at `first`.
Value* count_grams(OnnxNode& node, Value* tokens, std::span<const std::int64_t> pool,
                   std::int64_t length, std::int64_t first, Integers& places) {
  Builder& b = node.builder;
  const auto gram = [&](std::int64_t index) { return pool.subspan(index * length, length); };
  Integers order = sequence(0, std::ssize(pool) / length);
  std::ranges::stable_sort(order, std::ranges::lexicographical_compare, gram);
  Integers sorted;
  for (const std::int64_t index : order) {
    std::ranges::copy(gram(index), std::back_inserter(sorted));
    places.push_back(first + index);
  }
  const std::int64_t skipped = std::min(node.integer("max_skip_count"), tokens->shape[1].bound());
  const Call call("count_ngrams", {}, {{"skipped", skipped}});
  Value* grams = b.reshape(b.integers(sorted), {std::ssize(order), length});
  return b.add_node(call, {tokens, grams}, {DType::float32, {tokens->shape[0], std::ssize(order)}});
}

void tf_idf(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  if (x->rank() != 1 && x->rank() != 2) refuse("the input needs rank 1 or 2");
  Value* tokens = x->rank() == 1 ? b.unsqueeze(x, {0}) : x;
  const Integers pool = node.integers("pool_int64s");
  const Integers columns = node.integers("ngram_indexes");
  Integers starts = node.integers("ngram_counts");
  starts.push_back(std::ssize(pool));
  if (starts.front() != 0 || !std::ranges::is_sorted(starts))
    refuse("ngram_counts has to rise from 0, and stay within the pool");
  if (columns.empty() || std::ranges::min(columns) < 0 || node.integer("max_skip_count") < 0)
    refuse("ngram_indexes must not be empty, and neither they nor max_skip_count negative");
  const std::int64_t width = checked_count({std::ranges::max(columns)}) + 1;
  const std::int64_t shortest = node.integer("min_gram_length");
  const std::int64_t longest = node.integer("max_gram_length");

  Values parts{b.filled(DType::float32, 0, {tokens->shape[0], 0})};
  Integers places;
  std::int64_t grams = 0;
  for (std::int64_t length = 1; length < std::ssize(starts); ++length) {
    const auto own =
        std::span(pool).subspan(starts[length - 1], starts[length] - starts[length - 1]);
    if (own.size() % length != 0) refuse("the pool's {}-grams are not whole", length);
    if (length >= shortest && length <= longest && !own.empty())
      parts.push_back(count_grams(node, tokens, own, length, grams, places));
    grams += std::ssize(own) / length;
  }
  const std::vector<float> weights = node.reals("weights", std::vector<float>(columns.size(), 1));
  if (std::ssize(columns) != grams || weights.size() != columns.size()) {
    refuse("the pool has {} n-grams, but there are {} ngram_indexes and {} weights", grams,
           columns.size(), weights.size());
  }

  Value* counts = b.concat(parts, 1);
  const auto for_counts = [&](Value* list) { return b.gather(list, b.integers(places), 0); };
  const std::string mode = node.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == "IDF") counts = b.map(Fn::min, {counts, 1});
  if (mode != "TF")
    counts = b.multiply(counts,
                        for_counts(b.constant(Constant::from(DType::float32, {grams}, weights))));
  Value* result = scatter_elements(b, b.filled(DType::float32, 0, {tokens->shape[0], width}),
                                   b.expand(for_counts(b.integers(columns)), counts->shape), counts,
                                   1, Fn::add);
  node.set_output(x->rank() == 1 ? b.squeeze(result, {0}) : result);
}

const Family family("Text", {{"TfIdfVectorizer", tf_idf, "integer tokens"}});

}  // namespace
}  // namespace etch::importer
