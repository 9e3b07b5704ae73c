// The text of the small C functions that generated code calls, and the choice of those that one
// model needs. The float maths is in maths.cpp, and the FFT in fourier.cpp.
#include "emit/c/helpers.hpp"

#include <fmt/ranges.h>

#include <array>
#include <ranges>
#include <vector>

#include "etch/kernels/narrow/fixed_point.hpp"

namespace etch::importer::c {
namespace {

// These are written for MISRA C:2012, which asks that a parameter is never changed, that operands
// are of one kind, and that only unsigned numbers are shifted. `braced` adds the braces it wants.
constexpr std::string_view sizes_and_checks =
    R"(static ptrdiff_t etch_min(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

static ptrdiff_t etch_max(ptrdiff_t a, ptrdiff_t b) { return a < b ? b : a; }

/* The extent that two broadcast together give. */
static ptrdiff_t etch_broadcast(ptrdiff_t a, ptrdiff_t b) { return a == 1 ? b : a; }

/* Division that rounds down. */
static ptrdiff_t etch_floor_divide(ptrdiff_t a, ptrdiff_t b) {
  if (b == 0) return 0;
  return a % b != 0 && (a < 0) != (b < 0) ? a / b - 1 : a / b;
}

/* Where a row lies in a ring buffer of this many rows. */
static ptrdiff_t etch_ring_slot(ptrdiff_t row, ptrdiff_t rows) {
  const ptrdiff_t slot = row % rows;
  return slot < 0 ? slot + rows : slot;
}

/* MISRA allows the result of a function, but not that of an operator, to be cast to a signed type. */
static uint32_t etch_wrapped32(uint32_t value) { return value; }

static uint64_t etch_wrapped64(uint64_t value) { return value; }

static size_t etch_bytes(ptrdiff_t count) { return (size_t)count; }

static void* etch_at(void* memory, size_t offset) {
  unsigned char* const bytes = (unsigned char*)memory;
  return &bytes[offset];
}

static const void* etch_in_file(const void* file, size_t offset) {
  const unsigned char* const bytes = (const unsigned char*)file;
  return &bytes[offset];
}

static void etch_copy(void* to, const void* from, size_t bytes) { (void)memcpy(to, from, bytes); }

static bool etch_overlap(const void* a, size_t a_bytes, const void* b, size_t b_bytes) {
  const uintptr_t first = (uintptr_t)a;
  const uintptr_t second = (uintptr_t)b;
  return a_bytes > 0u && b_bytes > 0u && first < second + b_bytes && second < first + a_bytes;
}

typedef struct {
  const void* start;
  size_t bytes;
} etch_range;
/* Whether one of the first `written` ranges overlaps any other. */
static bool etch_any_overlap(const etch_range* ranges, int count, int written) {
  for (int a = 0; a < written; ++a) {
    for (int b = a + 1; b < count; ++b) {
      if (etch_overlap(ranges[a].start, ranges[a].bytes, ranges[b].start, ranges[b].bytes)) return true;
    }
  }
  return false;
}

static bool etch_overlap_partly(const void* a, const void* b, size_t bytes) {
  return a != b && etch_overlap(a, bytes, b, bytes);
}

typedef struct {
  const void* to;
  const void* from;
  size_t bytes;
} etch_move;
/* Whether one of these moves, made in order, would spoil another. */
static bool etch_any_clash(const etch_move* moves, int count) {
  for (int first = 0; first < count; ++first) {
    for (int second = first + 1; second < count; ++second) {
      const etch_move* const a = &moves[first];
      const etch_move* const b = &moves[second];
      if (etch_overlap(a->to, a->bytes, b->to, b->bytes)) return true;
      if (a->to != a->from && etch_overlap(a->to, a->bytes, b->from, b->bytes)) return true;
    }
  }
  return false;
}

static void etch_move_bytes(void* to, const void* from, size_t bytes) {
  if (to != from && bytes > 0u) (void)memmove(to, from, bytes);
}

/* Copies one of a stream's chunks out of a tensor that holds several. The tensor is `lines` runs of
   time steps, so each run has a piece of the chunk. */
static void etch_take_chunk(void* chunk, const void* whole, size_t bytes, size_t lines, size_t chunks, size_t index) {
  const size_t length = chunks == 1u ? bytes : bytes / lines;
  for (size_t at = 0u; at < bytes; at += length) etch_move_bytes(etch_at(chunk, at), etch_in_file(whole, at * chunks + index * length), length);
}

static void etch_give_chunk(void* whole, const void* chunk, size_t bytes, size_t lines, size_t chunks, size_t index) {
  const size_t length = chunks == 1u ? bytes : bytes / lines;
  for (size_t at = 0u; at < bytes; at += length) etch_move_bytes(etch_at(whole, at * chunks + index * length), etch_in_file(chunk, at), length);
}

static etch_result etch_outcome(int code, const char* where) {
  etch_result result;
  result.code = code;
  result.where = where;
  return result;
})";

// `etch/ops/weights_file.hpp` has the format.
constexpr std::string_view weights_file = R"(typedef struct {
  uint64_t magic;
  uint32_t version;
  uint32_t checksum;
  uint64_t bytes;
  uint64_t fingerprint;
} etch_weights_header;
static etch_weights_header etch_header_of(const void* file) {
  etch_weights_header header;
  etch_copy(&header, file, sizeof header);
  return header;
}

/* zlib's CRC-32 of the bytes from `first` up to `end`. */
static uint32_t etch_crc32(const void* file, size_t first, size_t end) {
  static const uint32_t of_nibble[16] = {
      0x00000000u, 0x1DB71064u, 0x3B6E20C8u, 0x26D930ACu, 0x76DC4190u, 0x6B6B51F4u,
      0x4DB26158u, 0x5005713Cu, 0xEDB88320u, 0xF00F9344u, 0xD6D6A3E8u, 0xCB61B38Cu,
      0x9B64C2B0u, 0x86D3D2D4u, 0xA00AE278u, 0xBDBDF21Cu};
  const unsigned char* const bytes = (const unsigned char*)file;
  uint32_t crc = 0xFFFFFFFFu;
  for (size_t at = first; at < end; ++at) {
    crc ^= bytes[at];
    crc = (crc >> 4) ^ of_nibble[crc % 16u];
    crc = (crc >> 4) ^ of_nibble[crc % 16u];
  }
  return ~crc;
})";

// These give the bits of `etch/kernels/quantised/` and `etch/kernels/narrow/fixed_point.hpp`.
constexpr std::string_view fixed_point =
    R"(static int32_t etch_clamp(int64_t value, int32_t low, int32_t high) {
  return value < low ? low : value > high ? high : (int32_t)value;
}

static int64_t etch_wide_product(int32_t a, int32_t b) { return (int64_t)a * (int64_t)b; }

static int64_t etch_power_of_two(int32_t bits) {
  const uint64_t unit = (uint64_t)1u << (uint32_t)bits;
  return (int64_t)unit;
}

/* An arithmetic shift right. C does not say what >> does to a negative number, so 2^63 is added first. */
static int64_t etch_shift_right(int64_t value, int32_t bits) {
  const uint64_t raised = 0x8000000000000000u;
  const uint64_t shifted = (((uint64_t)value + raised) >> (uint32_t)bits) - (raised >> (uint32_t)bits);
  return (int64_t)shifted;
}

static int64_t etch_shift_half_up(int64_t value, int32_t bits) {
  return etch_shift_right(value + etch_power_of_two(bits - 1), bits);
}

static int64_t etch_shift_to_even(int64_t value, int32_t bits) {
  const uint64_t odd = ((uint64_t)value >> (uint32_t)bits) & 1u;
  return etch_shift_half_up(value - 1 + (int64_t)odd, bits);
}

/* The top 32 bits of the product, rounded. */
static int32_t etch_multiply_high(int32_t a, int32_t b) {
  const uint64_t high = ((uint64_t)etch_wide_product(a, b) + 0x80000000u) >> 32;
  return (int32_t)high;
}

/* The field of this many bits at a place in a byte, counted from its low end. */
static int32_t etch_bit_field(uint8_t byte, ptrdiff_t place, int32_t bits) {
  const uint32_t field = ((uint32_t)byte >> ((uint32_t)place * (uint32_t)bits)) & (((uint32_t)1u << (uint32_t)bits) - 1u);
  return (int32_t)field;
}

static float etch_dequantise(int32_t stored, int32_t zero, float scale) {
  const int32_t steps = stored - zero;
  return (float)steps * scale;
}

/* A piecewise linear function of an int16. The range is cut into 64 segments, each of equal pieces.
   The table holds the position of each segment's first knot, each one's number of pieces, and
   then the knots. */
static int32_t etch_interpolate(const int16_t* table, int32_t stored) {
  const int32_t segment = (stored + 32768) / 1024;
  const int32_t position = (stored + 32768) % 1024 * table[64 + segment];
  const int16_t* const knot = &table[table[segment] + position / 1024];
  return knot[0] + (int32_t)etch_shift_half_up(((int32_t)knot[1] - knot[0]) * (position % 1024), 10);
}

/* 1 / sqrt(value) in fixed point, by Newton's method. Its exponent is added to `shift`, by which the
   caller has to shift left whatever it multiplies by the result. */
static int32_t etch_reciprocal_root(uint64_t value, int32_t* shift) {
  uint64_t top = value == 0u ? 1u : value;
  *shift -= 30;
  while ((top >> 62) == 0u) {
    top <<= 2;
    ++*shift;
  }
  top >>= 32;
  uint64_t root = 0x8C000000u - top / 16u * 5u;
  for (int step = 0; step < 4; ++step) root = (uint32_t)(root * (uint32_t)((0x30000000u - ((root * root >> 32) * top >> 32)) << 2) >> 32 << 1);
  if (root > 0x7FFFFFFFu) root = 0x7FFFFFFFu;
  root >>= (uint32_t)etch_clamp(-*shift, 0, 31);
  *shift = etch_clamp(*shift, 0, 31);
  return (int32_t)root;
}

/* A product of fixed-point numbers with 24 fraction bits. */
static int64_t etch_multiply_q24(int64_t a, int64_t b) { return etch_shift_half_up(a * b, 24); }

/* The same, for a gate from 0 to 1 and a cell so large that their product would overflow. */
static int64_t etch_gated_cell(int64_t gate, int64_t cell) {
  const int64_t whole = etch_shift_right(cell, 24);
  return gate * whole + etch_multiply_q24(gate, cell - whole * 0x1000000);
}

/* With 24 fraction bits. It is a Taylor series about the nearest entry of a table of eighths. */
static int64_t etch_fixed_sigmoid(int64_t x) {
  static const int32_t eighths[] = {SIGMOID_TABLE};
  const int32_t one = 0x1000000;
  const int32_t size = etch_clamp(x < 0 ? -x : x, 0, 18 * one);
  const int32_t entry = (size + 0x100000) / 0x200000;
  const int32_t step = size - entry * 0x200000;
  const int32_t s = eighths[entry];
  const int32_t slope = (int32_t)etch_multiply_q24(s, one - s);
  const int32_t bend = one / 2 - s + (int32_t)etch_multiply_q24(step, one / 6 - slope);
  const int32_t rise = (int32_t)etch_multiply_q24(slope, step);
  const int32_t result = s + (int32_t)etch_multiply_q24(rise, one + (int32_t)etch_multiply_q24(step, bend));
  return x < 0 ? one - result : result;
}

static int64_t etch_fixed_tanh(int64_t x) { return 2 * etch_fixed_sigmoid(2 * x) - 0x1000000; })";

constexpr std::string_view conversions =
    R"(/* Adding 1.5 * 2^23 rounds to a whole number, with halves to even, and leaves that number in the
   float's low bits. */
static int32_t etch_quantise(float steps, int32_t zero, int32_t low, int32_t high) {
  const uint32_t raised = etch_bits(steps + 12582912.0f) - 0x4B3E0000u; /* the number plus 2^17 */
  if (raised >= 0x40000u) return steps < 0.0f ? low : steps > 0.0f ? high : 0;
  const int32_t stored = (int32_t)raised - 0x20000 + zero;
  return stored < low ? low : stored > high ? high : stored;
}

/* Rounds as DynamicQuantizeLinear and then DequantizeLinear would. */
static void etch_round_to_bytes(float* values, ptrdiff_t count) {
  float least = 0.0f;
  float most = 0.0f;
  for (ptrdiff_t at = 0; at < count; ++at) {
    least = values[at] < least ? values[at] : least;
    most = values[at] > most ? values[at] : most;
  }
  const float scale = (most - least) / 255.0f;
  if (!(scale > 1e-30f && scale < 1e25f)) return;
  const float highest = 255.0f + etch_rint(least / scale);
  for (ptrdiff_t at = 0; at < count; ++at) {
    const float steps = etch_rint(values[at] / scale);
    values[at] = (steps > highest ? highest : steps) * scale;
  }
}

/* Rounds to odd, so that rounding the result to a narrower float is not a double rounding. */
static float etch_to_odd(double value) {
  const float nearest = (float)value;
  if (!((double)nearest < value || (double)nearest > value)) return nearest;
  return etch_float((etch_bits(nearest) - (((double)nearest > value) == (value > 0.0) ? 1u : 0u)) | 1u);
}

static float etch_from_bfloat16(uint16_t half) { return etch_float((uint32_t)half << 16); }

static uint16_t etch_to_bfloat16(float value) {
  const uint32_t bits = etch_bits(value);
  return (uint16_t)((value != value ? bits | 0x400000u : bits + 0x7FFFu + (bits >> 16 & 1u)) >> 16);
}

/* The bits of |value| in a float format with this many fraction bits and this exponent bias. Halves
   go to even. The caller deals with overflow. */
static uint32_t etch_narrow_code(float value, uint32_t fraction, uint32_t bias) {
  const uint32_t size = etch_bits(value) & 0x7FFFFFFFu;
  const uint32_t exponent = size >> 23;
  const uint32_t least = 128u - bias;
  const uint32_t dropped = 23u - fraction + (exponent < least ? least - exponent : 0u);
  const uint32_t whole = exponent < least ? (size & 0x7FFFFFu) | 0x800000u : size - ((least - 1u) << 23);
  return dropped > 24u ? 0u : (whole + ((uint32_t)1u << (dropped - 1u)) - 1u + (whole >> dropped & 1u)) >> dropped;
}

static float etch_from_float16(uint16_t half) {
  const uint32_t size = (uint32_t)half & 0x7FFFu;
  const uint32_t bits = size < 0x400u ? etch_bits((float)size / 16777216.0f)
                                      : (size << 13) + (size < 0x7C00u ? 0x38000000u : 0x70000000u);
  return etch_float(bits | ((uint32_t)half & 0x8000u) << 16);
}

static uint16_t etch_to_float16(float value) {
  const uint32_t code = etch_narrow_code(value, 10u, 15u);
  return (uint16_t)((etch_bits(value) >> 16 & 0x8000u) | (value != value ? 0x7E00u : code < 0x7C00u ? code : 0x7C00u));
}

/* It saturates. Where NaN has the code of -0, there is only one zero. */
static uint8_t etch_to_float8(float value, uint32_t fraction, uint32_t bias, uint32_t largest, uint32_t nan) {
  const uint32_t code = etch_narrow_code(value, fraction, bias);
  const uint32_t sign = etch_bits(value) >> 24 & 0x80u;
  if (value != value) return (uint8_t)(sign | nan);
  return (uint8_t)(code == 0u && nan == 0x80u ? 0u : sign | (code < largest ? code : largest));
})";

// `etch/ops/trees.hpp` has the format of the nodes.
constexpr std::string_view trees_and_boxes =
    R"(/* The position of the values of the leaf that the features lead to. */
static int32_t etch_find_leaf(const uint32_t* root, const float* features, uint32_t feature_bits) {
  const uint32_t* node = root;
  while (*node % 4u != 0u) {
    const uint32_t word = *node;
    const uint32_t kind = word % 4u;
    const uint32_t count = kind == 3u ? node[1] : 1u;
    const uint32_t* const thresholds = &node[kind == 3u ? 2 : 1];
    const uint32_t bits = etch_bits(features[word >> 3 & (((uint32_t)1u << feature_bits) - 1u)]);
    const uint32_t size = bits & 0x7FFFFFFFu;
    const int32_t key = bits != size ? -(int32_t)size : (int32_t)size;
    bool takes_far_child = kind == 1u && key > (int32_t)thresholds[0];
    for (uint32_t at = 0u; kind != 1u && at < count; ++at) takes_far_child = takes_far_child || key == (int32_t)thresholds[at];
    if (size > 0x7F800000u) takes_far_child = (word & 4u) != 0u;
    node = takes_far_child ? &node[word >> (3u + feature_bits)] : &thresholds[count];
  }
  const uint32_t position = *node >> 2;
  return (int32_t)position;
}

/* The low and high ends of a box along one axis. */
static void etch_box_side(float* ends, const float* box, int axis, bool is_centred) {
  const float first = box[axis];
  const float second = box[axis + 2];
  ends[0] = is_centred ? first - second / 2.0f : first > second ? second : first;
  ends[1] = is_centred ? first + second / 2.0f : first > second ? first : second;
}

static float etch_intersection_over_union(const float* first, const float* second, bool are_centred) {
  float shared = 1.0f;
  float first_area = 1.0f;
  float second_area = 1.0f;
  for (int axis = 0; axis < 2; ++axis) {
    float a[2];
    float b[2];
    etch_box_side(a, first, axis, are_centred);
    etch_box_side(b, second, axis, are_centred);
    const float length = (b[1] < a[1] ? b[1] : a[1]) - (a[0] < b[0] ? b[0] : a[0]);
    if (!(length > 0.0f)) return 0.0f;
    shared *= length;
    first_area *= a[1] - a[0];
    second_area *= b[1] - b[0];
  }
  return shared / (first_area + second_area - shared);
})";

// These follow `etch/core/resize_rules.hpp`, doubles included, so that ties fall the same way.
constexpr std::string_view resizing = R"(static ptrdiff_t etch_floor_index(double value) {
  const double limited = value > 2e9 ? 2e9 : value > -2e9 ? value : -2e9;
  const ptrdiff_t whole = (ptrdiff_t)limited;
  return (double)whole > limited ? whole - 1 : whole;
}

/* Divides by the scale, which is `grown` / `original`. A scale that was given as a float stands for
   a number such as 1/3. Rounding to float gives back the whole numbers that nearest sampling needs. */
static double etch_unscaled(double position, double grown, double original, bool is_nearest) {
  const double exact = position * original / grown;
  return is_nearest && original == 1.0 && exact < 4194304.0 ? (double)(float)exact : exact;
}

static double etch_linear_weight(double offset) {
  const double x = offset < 0.0 ? -offset : offset;
  return x < 1.0 ? 1.0 - x : 0.0;
}

static double etch_cubic_weight(double offset, double a) {
  const double x = offset < 0.0 ? -offset : offset;
  if (x < 1.0) return ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0;
  return x < 2.0 ? a * (x - 1.0) * (x - 2.0) * (x - 2.0) : 0.0;
})";

std::string replaced(std::string text, std::string_view mark, std::string_view by) {
  for (std::size_t at = 0; (at = text.find(mark, at)) != std::string::npos;)
    text.replace(at, mark.size(), by);
  return text;
}

struct Helper {
  std::string call;  // its name and an opening bracket, which is what a call looks like
  std::string definition;
};

std::vector<Helper> all_helpers() {
  std::string table;
  for (std::size_t at = 0; const std::int32_t entry : kernels::fixed_point::sigmoid_table)
    table += fmt::format("{}{},", at++ % 9 == 0 ? "\n      " : " ", entry);
  const std::array parts{sizes_and_checks, weights_file,    fixed_point, float_functions(),
                         conversions,      trees_and_boxes, resizing};
  std::string text = replaced(fmt::to_string(fmt::join(parts, "\n\n")), "SIGMOID_TABLE", table);
  for (const std::string_view real : {"float", "double"})
    text += "\n\n" + replaced(std::string(fourier_functions()), "REAL", real);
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
