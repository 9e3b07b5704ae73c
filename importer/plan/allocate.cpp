// The arena allocator. It gives each buffer an offset, such that buffers whose live ranges overlap
// do not overlap in memory. It is a greedy first fit, tried in a few orders, and the smallest arena
// wins.
#include <algorithm>
#include <numeric>
#include <utility>

#include "plan/plan.hpp"

namespace etch::importer {

namespace {

// One buffer: `bytes` of memory that are live from step `first` to step `last`.
struct Piece {
  std::int64_t start;  // in its block
  std::int64_t bytes;
  int first;
  int last;
};

// What is placed as a unit: a buffer, and the later buffers that overwrite it in place.
struct Block {
  std::vector<Piece> pieces;
  std::int64_t bytes = 0;
  int first = 0;
  int last = 0;

  explicit Block(std::vector<Piece> all) : first(all.front().first) {
    const std::int64_t lowest = std::ranges::min(all, {}, &Piece::start).start;
    for (Piece& piece : all) {
      piece.start -= lowest;
      bytes = std::max(bytes, piece.start + piece.bytes);
      last = std::max(last, piece.last);
      const bool continues = !pieces.empty() && pieces.back().start == piece.start &&
                             pieces.back().bytes == piece.bytes;
      if (continues) pieces.back().last = piece.last;
      if (!continues) pieces.push_back(piece);
    }
  }
};

struct Arrangement {
  std::vector<std::int64_t> offsets;
  std::int64_t bytes = 0;
};

// Places the blocks in `order`, each at the lowest offset that fits. A block that would end past
// `capacity` is left out, with an offset of -1.
Arrangement arrange(const std::vector<Block>& blocks, const std::vector<int>& order, int steps,
                    std::int64_t capacity = std::numeric_limits<std::int64_t>::max()) {
  constexpr int steps_per_bucket = 32;
  const auto bucket_of = [](int step) { return (step + 1) / steps_per_bucket; };
  std::vector<std::vector<Piece>> placed_during(bucket_of(steps) + 1);
  Arrangement result{std::vector<std::int64_t>(blocks.size())};
  for (const int index : order) {
    const Block& block = blocks[index];
    // Open intervals of offsets at which the block would collide with one that is already placed.
    std::vector<std::pair<std::int64_t, std::int64_t>> barred;
    for (const Piece& piece : block.pieces) {
      for (int bucket = bucket_of(piece.first); bucket <= bucket_of(piece.last); ++bucket) {
        for (const Piece& other : placed_during[bucket]) {
          const bool seen_before =
              bucket > bucket_of(piece.first) && bucket_of(other.first) < bucket;
          if (seen_before || other.first > piece.last || other.last < piece.first) continue;
          barred.emplace_back(other.start - piece.start - piece.bytes,
                              other.start + other.bytes - piece.start);
        }
      }
    }
    std::ranges::sort(barred);
    std::int64_t offset = 0;
    for (const auto& [after, before] : barred) {
      if (offset <= after) break;
      offset = std::max(offset, before);
    }
    result.offsets[index] = -1;
    if (block.bytes > capacity - offset) continue;
    for (Piece piece : block.pieces) {
      piece.start += offset;
      for (int bucket = bucket_of(piece.first); bucket <= bucket_of(piece.last); ++bucket)
        placed_during[bucket].push_back(piece);
    }
    result.offsets[index] = offset;
    result.bytes = std::max(result.bytes, offset + block.bytes);
  }
  return result;
}

// A free list for an arena of unlimited size.
class Gaps {
 public:
  Gaps() { insert(0, std::numeric_limits<std::int64_t>::max()); }

  // Best fit: allocates from the smallest gap that is large enough.
  std::int64_t take(std::int64_t bytes) {
    const auto [size, offset] = *by_size_.lower_bound({bytes, 0});
    erase(offset);
    if (size > bytes) insert(offset + bytes, size - bytes);
    return offset;
  }

  void give_back(std::int64_t offset, std::int64_t bytes) {
    if (by_offset_.contains(offset + bytes)) bytes += erase(offset + bytes);
    if (const auto after = by_offset_.lower_bound(offset); after != by_offset_.begin()) {
      if (const auto [start, size] = *std::prev(after); start + size == offset) {
        bytes += erase(start);
        offset = start;
      }
    }
    insert(offset, bytes);
  }

 private:
  void insert(std::int64_t offset, std::int64_t bytes) {
    by_offset_[offset] = bytes;
    by_size_.emplace(bytes, offset);
  }
  std::int64_t erase(std::int64_t offset) {
    const std::int64_t bytes = by_offset_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  std::map<std::int64_t, std::int64_t> by_offset_;
  std::set<std::pair<std::int64_t, std::int64_t>> by_size_;
};

// A faster, linear-scan allocator for graphs with so many blocks live at once that `arrange`, which
// is quadratic, would be slow. For any other graph it returns nothing.
std::optional<Arrangement> linear_scan(const std::vector<Block>& blocks) {
  constexpr std::size_t crowd = 256;
  bool is_crowded = false;
  Arrangement result{std::vector<std::int64_t>(blocks.size())};
  Gaps gaps;
  std::multimap<int, std::size_t> live;  // by last step
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    const Block& block = blocks[index];
    for (; !live.empty() && live.begin()->first < block.first; live.erase(live.begin())) {
      const std::size_t ended = live.begin()->second;
      if (blocks[ended].bytes > 0) gaps.give_back(result.offsets[ended], blocks[ended].bytes);
    }
    if (block.bytes > 0) result.offsets[index] = gaps.take(block.bytes);
    result.bytes = std::max(result.bytes, result.offsets[index] + block.bytes);
    live.emplace(block.last, index);
    is_crowded = is_crowded || live.size() > crowd;
  }
  return is_crowded ? std::optional(result) : std::nullopt;
}

Arrangement best_arrangement(const std::vector<Block>& blocks, int steps) {
  if (const auto crowded = linear_scan(blocks)) return *crowded;

  // Each block's memory pressure: the most bytes that are live at any step of its lifetime.
  std::vector<std::int64_t> live(steps + 3);
  for (const Block& block : blocks) {
    for (int from = block.first; const Piece& piece : block.pieces) {
      live[from + 1] += piece.bytes;
      live[piece.last + 2] -= piece.bytes;
      from = piece.last + 1;
    }
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  std::vector<std::int64_t> pressure;
  for (const Block& block : blocks) {
    pressure.push_back(
        *std::max_element(live.begin() + block.first + 1, live.begin() + block.last + 2));
  }

  using Key = std::pair<std::int64_t, std::int64_t>;
  const std::function<Key(int)> priorities[] = {
      [&](int index) { return Key{blocks[index].bytes, 0}; },
      [&](int index) { return Key{pressure[index], blocks[index].bytes}; },
      [&](int index) { return Key{pressure[index], blocks[index].last}; },
      [&](int index) { return Key{blocks[index].last - blocks[index].first, blocks[index].bytes}; },
  };
  std::optional<Arrangement> best;
  for (const auto& priority : priorities) {
    std::vector<int> order(blocks.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{}, priority);
    Arrangement attempt = arrange(blocks, order, steps);
    if (!best || attempt.bytes < best->bytes) best = std::move(attempt);
    if (best->bytes <= std::ranges::max(live)) break;
  }
  return *best;
}

// Estimates the accesses per byte of each block, to decide which deserve the fastest memory.
std::vector<double> traffic_of(const Plan& plan, const std::vector<int>& block_of,
                               const std::vector<Block>& blocks) {
  std::vector<double> traffic(blocks.size());
  for (const Step& step : plan.steps) {
    const Value* result = step.result();
    std::int64_t work = result != nullptr ? result->count().bound() : 0;
    for (const Node* node : step.nodes) work += node->operation->multiply_accumulates(*node);
    const auto add = [&](int buffer, std::int64_t uses) {
      if (buffer < 0 || block_of[buffer] < 0) return;
      traffic[block_of[buffer]] += static_cast<double>(uses * step.repeats) /
                                   static_cast<double>(blocks[block_of[buffer]].bytes + 1);
    };
    // A layer that has scratch copies its input there, and multiplies from the copy.
    add(step.scratch, work);
    for (const Access& read : step.reads)
      add(read.buffer, step.scratch >= 0 && result != nullptr ? result->count().bound() : work);
    for (const int buffer : step.writes) add(buffer, result->count().bound());
  }
  return traffic;
}

// Fills the memory regions in turn with the blocks that fit, in the order of `left`. The last
// region takes all that remain, even if they do not fit.
Arrangement spread(const std::vector<Block>& blocks, std::vector<int> left,
                   const Settings& settings, Plan& plan, std::vector<int>& region_of) {
  const auto steps = static_cast<int>(plan.steps.size());
  Arrangement whole{std::vector<std::int64_t>(blocks.size())};
  plan.regions.clear();
  for (const Memory& memory : settings.memories) {
    const bool is_last = &memory == &settings.memories.back();
    if (is_last)
      std::ranges::stable_sort(left, std::greater{},
                               [&](int index) { return blocks[index].bytes; });
    const Arrangement part =
        is_last ? arrange(blocks, left, steps) : arrange(blocks, left, steps, memory.bytes);
    std::erase_if(left, [&](int index) {
      whole.offsets[index] = whole.bytes + part.offsets[index];
      region_of[index] = static_cast<int>(plan.regions.size());
      return part.offsets[index] >= 0;
    });
    plan.regions.push_back({memory, whole.bytes, part.bytes});
    whole.bytes += part.bytes;
  }
  return whole;
}

// The most accessed blocks get the fastest region. If that leaves no room for the large ones,
// blocks are placed by size instead.
Arrangement arrange_in_regions(const std::vector<Block>& blocks, const std::vector<int>& block_of,
                               const Settings& settings, Plan& plan) {
  const std::vector<double> traffic = traffic_of(plan, block_of, blocks);
  std::vector<int> region_of(blocks.size());
  std::vector<int> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](int index) { return traffic[index]; });
  Arrangement result = spread(blocks, order, settings, plan, region_of);
  if (!plan.fits_regions()) {
    std::ranges::stable_sort(order, std::greater{}, [&](int index) { return blocks[index].bytes; });
    result = spread(blocks, order, settings, plan, region_of);
  }
  for (std::size_t index = 0; index < plan.buffers.size(); ++index) {
    if (block_of[index] >= 0) plan.buffers[index].region = region_of[block_of[index]];
  }
  return result;
}

}  // namespace

void allocate(const Settings& settings, Plan& plan) {
  std::vector<std::vector<Piece>> successions;
  std::vector<int> block_of(plan.buffers.size(), -1);
  // In the order of their first writes, so that a buffer comes before the one that overwrites it.
  std::vector<int> order(plan.buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int index) { return plan.buffers[index].first; });
  for (const int index : order) {
    Buffer& buffer = plan.buffers[index];
    const std::int64_t bytes = round_up(buffer.bytes, settings.target.backend->alignment);
    if (buffer.space == Buffer::Space::state) {
      buffer.offset = std::exchange(plan.state_bytes, plan.state_bytes + bytes);
    } else if (buffer.overwrites >= 0) {
      block_of[index] = block_of[buffer.overwrites];
      buffer.offset = plan.buffers[buffer.overwrites].offset - buffer.lead;
    } else if (buffer.space == Buffer::Space::arena) {
      block_of[index] = static_cast<int>(successions.size());
      successions.emplace_back();
    }
    if (block_of[index] >= 0)
      successions[block_of[index]].push_back({buffer.offset, bytes, buffer.first, buffer.last});
  }
  const std::vector<Block> blocks(successions.begin(), successions.end());
  const Arrangement arrangement =
      settings.memories.empty() ? best_arrangement(blocks, static_cast<int>(plan.steps.size()))
                                : arrange_in_regions(blocks, block_of, settings, plan);
  for (std::size_t index = 0; index < plan.buffers.size(); ++index) {
    if (const int block = block_of[index]; block >= 0)
      plan.buffers[index].offset += arrangement.offsets[block] + blocks[block].pieces.front().start;
  }
  plan.arena_bytes = arrangement.bytes;
}

}  // namespace etch::importer
