// The float maths functions of generated C. They need only `sqrtf` from libm. Functions of doubles
// are not here, since generated code calls libm's.
//
// erf, sin, cos and atan use the minimax coefficients of `etch/simd/`. exp, log, pow and tanh use
// Taylor series, and branch where the library's vector code cannot. So float results may differ
// from those of the C++ in their last bits.
#include "emit/c/helpers.hpp"

namespace etch::importer::c {

std::string_view float_functions() {
  return R"(static uint32_t etch_bits(float x) {
  uint32_t bits;
  etch_copy(&bits, &x, sizeof bits);
  return bits;
}

static float etch_float(uint32_t bits) {
  float x;
  etch_copy(&x, &bits, sizeof x);
  return x;
}

static float etch_fabs(float x) { return etch_float(etch_bits(x) & 0x7FFFFFFFu); }

static float etch_copysign(float x, float sign) {
  return etch_float((etch_bits(x) & 0x7FFFFFFFu) | (etch_bits(sign) & 0x80000000u));
}

static float etch_sqrt(float x) { return sqrtf(x); }

static float etch_floor(float x) {
  if (!(etch_fabs(x) < 8388608.0f) || x == 0.0f) return x;
  const float whole = (float)(int32_t)x;
  return whole > x ? whole - 1.0f : whole;
}

static float etch_ceil(float x) { return -etch_floor(-x); }

static float etch_rint(float x) {
  const float size = etch_fabs(x);
  if (!(size < 8388608.0f)) return x;
  const int32_t whole = (int32_t)size;
  const float rest = size - (float)whole;
  const int32_t nearest = rest > 0.5f || (rest == 0.5f && whole % 2 != 0) ? whole + 1 : whole;
  return etch_copysign((float)nearest, x);
}

/* 2^n, for n from -126 to 127. */
static float etch_two_to(int32_t n) { return etch_float(((uint32_t)n + 127u) << 23); }

/* e^r - 1, for r within ln 2 / 2 of 0. */
static float etch_small_expm1(float r) {
  const float tail = 1.0f / 24.0f + r * (1.0f / 120.0f + r * (1.0f / 720.0f + r * (1.0f / 5040.0f)));
  return r + r * r * (0.5f + r * (1.0f / 6.0f + r * tail));
}

/* e^(high + low), for a sum from -104 to 89. It is computed as 2^n e^r with a small r. 2^n alone may
   not fit in a float, so it is applied in two halves. */
static float etch_exp_of_sum(float high, float low) {
  const float twos = (high + low) * 1.442695f + (high < 0.0f ? -0.5f : 0.5f);
  const int32_t n = (int32_t)twos;
  const float r = (high - (float)n * 0.693359375f) + (low + (float)n * 2.1219444e-4f);
  return (1.0f + etch_small_expm1(r)) * etch_two_to(n / 2) * etch_two_to(n - n / 2);
}

static float etch_exp(float x) {
  if (!(x > -104.0f)) return x < 0.0f ? 0.0f : x;
  if (x > 89.0f) return INFINITY;
  return etch_exp_of_sum(x, 0.0f);
}

static float etch_expm1(float x) {
  return etch_copysign(etch_fabs(x) < 0.3465f ? etch_small_expm1(x) : etch_exp(x) - 1.0f, x);
}

/* Splits a positive finite x into 2^n times the result, which is from 0.707 to 1.415. */
static float etch_near_one(float x, int32_t* n) {
  const bool is_denormal = etch_bits(x) < 0x800000u;
  const uint32_t bits = etch_bits(is_denormal ? x * 16777216.0f : x) + 0x4AFB0Du;
  const uint32_t exponent = bits >> 23;
  *n = (int32_t)exponent - (is_denormal ? 151 : 127);
  return etch_float((bits & 0x7FFFFFu) + 0x3F3504F3u);
}

static float etch_log(float x) {
  int32_t n;
  if (!(x > 0.0f && x < INFINITY)) return x == 0.0f ? -INFINITY : x < 0.0f ? NAN : x;
  const float f = etch_near_one(x, &n) - 1.0f;
  const float s = f / (2.0f + f);
  const float q = s * s;
  const float tail = q * (2.0f / 3.0f + q * (2.0f / 5.0f + q * (2.0f / 7.0f + q * (2.0f / 9.0f))));
  return (float)n * 0.693359375f + (f - s * (f - tail) - (float)n * 2.1219444e-4f);
}

/* The quotient makes up for what rounding 1 + x lost. */
static float etch_log1p(float x) {
  const float sum = 1.0f + x;
  const float kept = sum - 1.0f;
  return kept == 0.0f ? x : etch_log(sum) * (kept == x ? 1.0f : x / kept);
}

/* x, cut to 12 significant bits. The product of two such numbers is exact. */
static float etch_top_half(float x) { return etch_float(etch_bits(x) & 0xFFFFF000u); }

/* For a positive finite x. The exponential magnifies the error in y ln x by up to 100, so that is
   kept as a sum of two floats. With x = 2^n m and s = (m - 1) / (m + 1), ln m is 2 s + 2 s^3 / 3 ... */
static float etch_positive_pow(float x, float y) {
  int32_t n;
  const float m = etch_near_one(x, &n);
  const float s = (m - 1.0f) / (m + 1.0f);
  const float q = s * s;
  const float s_high = etch_top_half(s);
  const float below = etch_top_half(m + 1.0f);
  const float s_low = (((m - 1.0f) - s_high * below) - s_high * (m - (below - 1.0f))) / (m + 1.0f);
  const float series = 2.0f / 7.0f + q * (2.0f / 9.0f + q * (2.0f / 11.0f));
  const float rest = 2.0f * s_low + s * q * (2.0f / 3.0f + q * (0.4f + q * series)) - (float)n * 2.1219444e-4f;
  const float log_high = etch_top_half((float)n * 0.693359375f + 2.0f * s_high + rest);
  const float log_low = (((float)n * 0.693359375f - log_high) + 2.0f * s_high) + rest;
  const float rough = y * (log_high + log_low);
  if (!(rough > -104.0f && rough < 89.0f)) return rough > 0.0f ? INFINITY : 0.0f;
  const float y_high = etch_top_half(y);
  return etch_exp_of_sum(y_high * log_high, (y - y_high) * log_high + y * log_low);
}

static float etch_any_pow(float x, float y) {
  const float size = etch_fabs(x);
  const bool is_whole = etch_floor(y) == y;
  const float sign = is_whole && etch_floor(y / 2.0f) != y / 2.0f ? etch_copysign(1.0f, x) : 1.0f;
  if (y == 0.0f || x == 1.0f || (size == 1.0f && is_whole)) return sign;
  if (x != x || y != y || (!is_whole && x < 0.0f && size < INFINITY)) return NAN;
  if (size == 0.0f || size == INFINITY) return sign * ((size > 1.0f) == (y > 0.0f) ? INFINITY : 0.0f);
  return y == 0.5f ? sqrtf(x) : sign * etch_positive_pow(size, y);
}

/* Whole powers up to 8 are done by repeated squaring, which is exact if a float can hold the result.
   Otherwise its rounding errors add up, so powers up to 24 are done in this way only for bases of
   at most 4 significant bits, such as 2 and 10. */
static inline float etch_pow(float x, float y) {
  const float most = (etch_bits(x) & 0xFFFFFu) == 0u ? 24.0f : 8.0f;
  if (!(y >= 1.0f && (y <= 8.0f || y <= most)) || (float)(int32_t)y != y) return etch_any_pow(x, y);
  float power = 1.0f;
  float factor = x;
  ETCH_UNROLL
  for (int32_t left = (int32_t)y; left > 0; left /= 2) {
    if (left % 2 != 0) power *= factor;
    factor *= factor;
  }
  return power;
}

/* Long division, which is exact. */
static float etch_fmod(float x, float y) {
  const uint32_t a = etch_bits(etch_fabs(x));
  const uint32_t b = etch_bits(etch_fabs(y));
  if (a >= 0x7F800000u || b > 0x7F800000u || b == 0u) return NAN;
  if (a < b) return x;
  const uint32_t top = a >= 0x800000u ? a >> 23 : 1u;
  const uint32_t bottom = b >= 0x800000u ? b >> 23 : 1u;
  const uint32_t modulus = b - ((bottom - 1u) << 23);
  uint32_t rest = (a - ((top - 1u) << 23)) % modulus;
  for (uint32_t left = top - bottom; left > 0u; --left) rest = 2u * rest % modulus;
  return etch_copysign((float)rest / 8388608.0f * etch_float(bottom << 23), x);
}

static float etch_tanh(float x) {
  const float s = x * x;
  if (!(s < 0.09f)) return etch_copysign(1.0f - 2.0f / (etch_exp(2.0f * etch_fabs(x)) + 1.0f), x);
  return x * (1.0f + s * (-1.0f / 3.0f + s * (2.0f / 15.0f + s * (-17.0f / 315.0f + s * (62.0f / 2835.0f)))));
}

/* e^x itself would overflow before the result does. */
static float etch_cosh(float x) {
  const float root = etch_exp(etch_fabs(x) / 2.0f);
  return root / 2.0f * root + 0.5f / root / root;
}

static float etch_sinh(float x) {
  return etch_fabs(x) < 20.0f ? (etch_expm1(x) - etch_expm1(-x)) / 2.0f : etch_copysign(etch_cosh(x), x);
}

static float etch_asinh(float x) {
  const float a = etch_fabs(x);
  if (a > 1e8f) return etch_copysign(etch_log(a) + 0.693147181f, x);
  return etch_copysign(etch_log1p(a + a * a / (1.0f + sqrtf(1.0f + a * a))), x);
}

static float etch_acosh(float x) {
  if (!(x >= 1.0f && x < 1e8f)) return x < 1.0f ? NAN : etch_log(x) + 0.693147181f;
  return etch_log1p(x - 1.0f + sqrtf((x - 1.0f) * (x + 1.0f)));
}

static float etch_atanh(float x) {
  const float a = etch_fabs(x);
  return etch_copysign(etch_log1p(2.0f * a / (1.0f - a)) / 2.0f, x);
}

static float etch_erf(float x) {
  const float s = x * x;
  if (s > 15.3f) return etch_copysign(1.0f, x);
  const float above = 1.12837911f + s * (0.190407097f + s * (0.0527488142f + s * (0.0037656459f +
                      s * (0.000284883659f + s * 2.0500861e-06f))));
  const float below = 1.0f + s * (0.502076626f + s * (0.114109382f + s * (0.0149692744f +
                      s * (0.00116254308f + s * 3.80917518e-05f))));
  const float ratio = x * above / below;
  return ratio > 1.0f ? 1.0f : ratio < -1.0f ? -1.0f : ratio;
}

/* sin(angle + added * pi / 2), for an angle that is not negative. The range reduction is Payne and
   Hanek's: the angle is multiplied by just those bits of 2 / pi that do not give whole turns. */
static float etch_shifted_sin(float angle, uint32_t added) {
  static const uint32_t two_over_pi[] = {0u, 0xA2F9836Eu, 0x4E441529u, 0xFC2757D1u,
                                         0xF534DDC0u, 0xDB629599u, 0x3C439041u, 0xFE5163ABu};
  float x = angle;
  uint32_t quarters = added;
  if (!(x < INFINITY)) return NAN;
  if (x > 0.785f) {
    const uint32_t first = (etch_bits(x) >> 23) - 120u;
    uint64_t turns = 0u; /* in quarters, with two bits before the point */
    for (uint32_t word = 0u; word < 3u; ++word) {
      const uint32_t* const at = &two_over_pi[first / 32u + word];
      const uint64_t digits = ((uint64_t)at[0] << 32 | at[1]) << first % 32u >> 32;
      const uint64_t part = digits * ((etch_bits(x) & 0x7FFFFFu) | 0x800000u);
      turns += word == 0u ? part << 32 : word == 1u ? part : part >> 32;
    }
    quarters += (uint32_t)(((turns >> 61) + 1u) >> 1);
    turns <<= 2;
    x = (float)(int64_t)turns * 8.515304e-20f;
  }
  const float s = x * x;
  const float value = quarters % 2u != 0u
      ? 1.0f + s * (-0.5f + s * (0.0416666456f + s * (-0.00138873083f + s * 2.44321054e-05f)))
      : x + x * s * (-0.166666672f + s * (0.0083333794f + s * (-0.000198530659f + s * 2.83253803e-06f)));
  return quarters % 4u < 2u ? value : -value;
}

static float etch_sin(float x) { return etch_shifted_sin(etch_fabs(x), 0u) * etch_copysign(1.0f, x); }

static float etch_cos(float x) { return etch_shifted_sin(etch_fabs(x), 1u); }

static float etch_tan(float x) { return etch_sin(x) / etch_cos(x); }

static float etch_atan(float x) {
  const float size = etch_fabs(x);
  const float a = size > 1.0f ? 1.0f / size : size;
  const float s = a * a;
  const float tail = -0.0755199343f + s * (0.0432094261f + s * (-0.0163665209f + s * 0.00292035984f));
  const float angle = a + a * s * (-0.333331525f + s * (0.199937686f + s * (-0.142110243f +
                      s * (0.106658928f + s * tail))));
  return etch_copysign(size > 1.0f ? 1.57079637f - (angle + 4.371139e-8f) : angle, x);
}

static float etch_asin(float x) { return etch_atan(x / sqrtf((1.0f - x) * (1.0f + x))); }

static float etch_acos(float x) { return 2.0f * etch_atan(sqrtf((1.0f - x) / (1.0f + x))); })";
}

}  // namespace etch::importer::c
