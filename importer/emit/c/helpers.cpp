#include "emit/c/helpers.hpp"

#include <fmt/ranges.h>

#include <array>
#include <ranges>
#include <vector>

#include "etch/kernels/narrow/fixed_point.hpp"

namespace etch::importer::c {
namespace {

constexpr std::string_view sizes_and_checks =
    R"(static ptrdiff_t etch_min(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

static ptrdiff_t etch_max(ptrdiff_t a, ptrdiff_t b) { return a < b ? b : a; }

static ptrdiff_t etch_stretch(ptrdiff_t a, ptrdiff_t b) { return a == 1 ? b : a; }

static ptrdiff_t etch_quotient(ptrdiff_t a, ptrdiff_t b) {
  return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static ptrdiff_t etch_slot(ptrdiff_t row, ptrdiff_t rows) { return (row % rows + rows) % rows; }

static int etch_overlap(const void* a, size_t a_bytes, const void* b, size_t b_bytes) {
  return a_bytes > 0 && b_bytes > 0 && (uintptr_t)a < (uintptr_t)b + b_bytes &&
         (uintptr_t)b < (uintptr_t)a + a_bytes;
}

typedef struct {
  const void* start;
  size_t bytes;
} etch_range;
/* Whether one of the first `written` ranges overlaps any other. */
static int etch_any_overlap(const etch_range* ranges, int count, int written) {
  for (const etch_range* a = ranges; a < ranges + written; ++a) {
    for (const etch_range* b = a + 1; b < ranges + count; ++b) {
      if (etch_overlap(a->start, a->bytes, b->start, b->bytes)) return 1;
    }
  }
  return 0;
}

static int etch_overlap_partly(const void* a, const void* b, size_t bytes) {
  return a != b && etch_overlap(a, bytes, b, bytes);
}

typedef struct {
  const void* to;
  const void* from;
  size_t bytes;
} etch_move;
/* Whether one of these moves, made in order, would spoil another. */
static int etch_any_clash(const etch_move* moves, int count) {
  for (const etch_move* a = moves; a < moves + count; ++a) {
    for (const etch_move* b = a + 1; b < moves + count; ++b) {
      if (etch_overlap(a->to, a->bytes, b->to, b->bytes)) return 1;
      if (a->to != a->from && etch_overlap(a->to, a->bytes, b->from, b->bytes)) return 1;
    }
  }
  return 0;
}

static void etch_move_bytes(void* to, const void* from, size_t bytes) {
  if (to != from && bytes > 0) memmove(to, from, bytes);
}

/* Each line of the whole tensor has a part of every chunk. */
static void etch_take_chunk(void* chunk, const void* whole, size_t bytes, size_t lines, size_t chunks, size_t index) {
  const size_t length = chunks == 1 ? bytes : bytes / lines;
  for (size_t at = 0; at < bytes; at += length)
    etch_move_bytes((char*)chunk + at, (const char*)whole + at * chunks + index * length, length);
}

static void etch_give_chunk(void* whole, const void* chunk, size_t bytes, size_t lines, size_t chunks, size_t index) {
  const size_t length = chunks == 1 ? bytes : bytes / lines;
  for (size_t at = 0; at < bytes; at += length)
    etch_move_bytes((char*)whole + at * chunks + index * length, (const char*)chunk + at, length);
}

static etch_result etch_outcome(int code, const char* where) {
  etch_result result;
  result.code = code;
  result.where = where;
  return result;
})";

// These give the bits of `etch/kernels/quantised/` and `etch/kernels/narrow/fixed_point.hpp`.
constexpr std::string_view fixed_point =
    R"(static int32_t etch_clamp(int64_t value, int32_t low, int32_t high) {
  return value < low ? low : value > high ? high : (int32_t)value;
}

/* Rounds down, which >> need not do for a negative number. */
static int64_t etch_shift(int64_t value, int bits) {
  return value < 0 ? ~(~value >> bits) : value >> bits;
}

static int64_t etch_half_up(int64_t value, int bits) {
  return etch_shift(value + ((int64_t)1 << (bits - 1)), bits);
}

static int64_t etch_to_even(int64_t value, int bits) {
  return etch_shift(value + (((int64_t)1 << (bits - 1)) - 1) + (etch_shift(value, bits) & 1), bits);
}

static int32_t etch_high(int32_t a, int32_t b) { return (int32_t)etch_half_up((int64_t)a * b, 32); }

/* The table has 64 segments' first knots, their numbers of pieces, and then the knots. */
static int32_t etch_interpolate(const int16_t* table, int32_t stored) {
  const int32_t segment = (stored + 32768) / 1024;
  const int32_t position = (stored + 32768) % 1024 * table[64 + segment];
  const int16_t* const knot = table + table[segment] + position / 1024;
  return knot[0] + (int32_t)etch_half_up(((int32_t)knot[1] - knot[0]) * (position % 1024), 10);
}

/* Newton's steps to a reciprocal root. Adds to `shift` how far up what it multiplies has to go. */
static int32_t etch_reciprocal_root(uint64_t value, int* shift) {
  if (value == 0) value = 1;
  for (*shift -= 30; value >> 62 == 0; value <<= 2) ++*shift;
  const uint64_t top = value >> 32;
  uint64_t root = 0x8C000000u - top / 16 * 5;
  for (int step = 0; step < 4; ++step)
    root = (uint32_t)(root * (uint32_t)((0x30000000u - ((root * root >> 32) * top >> 32)) << 2) >> 32 << 1);
  if (root > INT32_MAX) root = INT32_MAX;
  root >>= etch_clamp(-*shift, 0, 31);
  *shift = (int)etch_clamp(*shift, 0, 31);
  return (int32_t)root;
}

/* In units of 2^-24. */
static int64_t etch_times(int64_t a, int64_t b) { return etch_half_up(a * b, 24); }

/* The same, for a gate from 0 to 1 and a cell so large that their product would overflow. */
static int64_t etch_gated_cell(int64_t gate, int64_t cell) {
  const int64_t fraction = (int64_t)((uint64_t)cell & 0xffffffu);
  return gate * ((cell - fraction) / 0x1000000) + etch_times(gate, fraction);
}

/* In those units, by the series about the nearest entry. */
static int64_t etch_fixed_sigmoid(int64_t x) {
  static const int32_t eighths[] = {SIGMOID_TABLE};
  const int32_t one = 0x1000000, size = etch_clamp(x < 0 ? -x : x, 0, 18 * one);
  const int32_t entry = (size + 0x100000) >> 21, step = size - (entry << 21), s = eighths[entry];
  const int64_t slope = etch_times(s, one - s);
  const int64_t bend = one / 2 - s + etch_times(step, one / 6 - slope);
  const int64_t result = s + etch_times(etch_times(slope, step), one + etch_times(step, bend));
  return x < 0 ? one - result : result;
}

static int64_t etch_fixed_tanh(int64_t x) { return 2 * etch_fixed_sigmoid(2 * x) - 0x1000000; })";

constexpr std::string_view conversions =
    R"(static int32_t etch_quantise(float steps, int32_t zero, int32_t low, int32_t high) {
  const float stored = etch_rint(steps) + (float)zero;
  return stored != stored ? 0 : stored < (float)low ? low : stored > (float)high ? high : (int32_t)stored;
}

/* To the values that DynamicQuantizeLinear would keep. */
static void etch_round_to_bytes(float* values, ptrdiff_t count) {
  float least = 0, most = 0;
  for (ptrdiff_t at = 0; at < count; ++at) {
    least = values[at] < least ? values[at] : least;
    most = values[at] > most ? values[at] : most;
  }
  const float scale = (most - least) / 255;
  if (!(scale > 1e-30f && scale < 1e25f)) return;
  const float highest = 255 + etch_rint(least / scale);
  for (ptrdiff_t at = 0; at < count; ++at) {
    const float steps = etch_rint(values[at] / scale);
    values[at] = (steps > highest ? highest : steps) * scale;
  }
}

/* After this, rounding to a narrower float acts as the only rounding. */
static float etch_to_odd(double value) {
  const float nearest = (float)value;
  if (!(nearest < value || nearest > value)) return nearest;
  return etch_float((etch_bits(nearest) - ((nearest > value) == (value > 0))) | 1);
}

static float etch_from_bfloat16(uint16_t half) { return etch_float((uint32_t)half << 16); }

static uint16_t etch_to_bfloat16(float value) {
  const uint32_t bits = etch_bits(value);
  return (uint16_t)((value != value ? bits | 0x400000u : bits + 0x7FFFu + (bits >> 16 & 1)) >> 16);
}

/* The code of a magnitude in a narrower float, with no upper limit. Halves go to even. */
static uint32_t etch_narrow_code(float value, uint32_t fraction, uint32_t bias) {
  const uint32_t size = etch_bits(value) & 0x7FFFFFFFu, exponent = size >> 23, least = 128 - bias;
  const uint32_t dropped = 23 - fraction + (exponent < least ? least - exponent : 0);
  const uint32_t whole = exponent < least ? (size & 0x7FFFFFu) | 0x800000u : size - ((least - 1) << 23);
  return dropped > 24 ? 0 : (whole + ((uint32_t)1 << (dropped - 1)) - 1 + (whole >> dropped & 1)) >> dropped;
}

static float etch_from_float16(uint16_t half) {
  const uint32_t size = half & 0x7FFFu;
  const uint32_t bits = size < 0x400u ? etch_bits((float)size / 16777216.0f)
                                      : (size << 13) + (size < 0x7C00u ? 0x38000000u : 0x70000000u);
  return etch_float(bits | (uint32_t)(half & 0x8000u) << 16);
}

static uint16_t etch_to_float16(float value) {
  const uint32_t code = etch_narrow_code(value, 10, 15);
  return (uint16_t)((etch_bits(value) >> 16 & 0x8000u) | (value != value ? 0x7E00u : code < 0x7C00u ? code : 0x7C00u));
}

/* It saturates. Where NaN has the code of -0, there is only one zero. */
static uint8_t etch_to_float8(float value, uint32_t fraction, uint32_t bias, uint32_t largest, uint32_t nan) {
  const uint32_t code = etch_narrow_code(value, fraction, bias), sign = etch_bits(value) >> 24 & 0x80u;
  if (value != value) return (uint8_t)(sign | nan);
  return (uint8_t)(code == 0 && nan == 0x80u ? 0 : sign | (code < largest ? code : largest));
})";

// `etch/ops/trees.hpp` has the format of the nodes.
constexpr std::string_view trees =
    R"(/* The position of the values of the leaf that the features lead to. */
static uint32_t etch_find_leaf(const uint32_t* node, const float* features, int feature_bits) {
  while (*node % 4 != 0) {
    const uint32_t word = *node, kind = word % 4, count = kind == 3 ? node[1] : 1;
    const uint32_t* const thresholds = node + (kind == 3 ? 2 : 1);
    const uint32_t bits = etch_bits(features[word >> 3 & (((uint32_t)1 << feature_bits) - 1)]);
    const int32_t size = (int32_t)(bits & 0x7FFFFFFFu), key = bits >> 31 != 0 ? -size : size;
    int jumps = kind == 1 && key > (int32_t)*thresholds;
    for (uint32_t at = 0; kind != 1 && at < count; ++at) jumps |= key == (int32_t)thresholds[at];
    if (size > 0x7F800000) jumps = (word & 4) != 0;
    node = jumps ? node + (word >> (3 + feature_bits)) : thresholds + count;
  }
  return *node >> 2;
})";

struct Helper {
  std::string call;  // its name and a bracket
  std::string definition;
};

std::vector<Helper> all_helpers() {
  std::string table;
  for (std::size_t at = 0; const std::int32_t entry : kernels::fixed_point::sigmoid_table)
    table += fmt::format("{}{},", at++ % 9 == 0 ? "\n      " : " ", entry);
  const std::array parts{sizes_and_checks, fixed_point, float_functions(), conversions, trees};
  std::string text = fmt::to_string(fmt::join(parts, "\n\n"));
  constexpr std::string_view mark = "SIGMOID_TABLE";
  text.replace(text.find(mark), mark.size(), table);
  std::vector<Helper> helpers;
  for (const auto part : std::views::split(text, std::string_view("\n\n"))) {
    const std::string definition(part.begin(), part.end());
    const std::size_t bracket = definition.find('(', definition.find("static "));
    const std::size_t name = definition.rfind(' ', bracket) + 1;
    helpers.push_back({definition.substr(name, bracket + 1 - name), definition});
  }
  return helpers;
}

}  // namespace

std::string helpers_for(const std::string& code) {
  static const std::vector<Helper> helpers = all_helpers();
  std::string text;
  for (const auto& [call, definition] : std::views::reverse(helpers)) {
    if (code.find(call) != std::string::npos || text.find(call) != std::string::npos)
      text.insert(0, fmt::format("\n{}\n", definition));
  }
  return text;
}

}  // namespace etch::importer::c
