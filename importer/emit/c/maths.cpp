// The functions of floats, in C. Like the library's, they take only `sqrtf` from libm, and those of
// doubles are libm's own. The polynomials are those of `etch/simd/`.
#include "emit/c/helpers.hpp"

namespace etch::importer::c {

std::string_view float_functions() {
  return R"(static uint32_t etch_bits(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

static float etch_float(uint32_t bits) {
  float x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

static float etch_fabs(float x) { return etch_float(etch_bits(x) & 0x7FFFFFFFu); }

static float etch_copysign(float x, float sign) {
  return etch_float((etch_bits(x) & 0x7FFFFFFFu) | (etch_bits(sign) & 0x80000000u));
}

static float etch_sqrt(float x) { return sqrtf(x); }

static float etch_floor(float x) {
  if (!(etch_fabs(x) < 8388608.0f) || x == 0) return x;
  const float whole = (float)(int32_t)x;
  return whole > x ? whole - 1 : whole;
}

static float etch_ceil(float x) { return -etch_floor(-x); }

static float etch_rint(float x) {
  const float size = etch_fabs(x);
  if (!(size < 8388608.0f)) return x;
  const int32_t whole = (int32_t)size;
  const float rest = size - (float)whole;
  return etch_copysign((float)(whole + (rest > 0.5f || (rest == 0.5f && whole % 2 != 0))), x);
}

/* For n from -126 to 127. */
static float etch_two_to(int32_t n) { return etch_float((uint32_t)(n + 127) << 23); }

/* For r within ln 2 / 2 of 0. */
static float etch_small_expm1(float r) {
  const float tail = 1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720 + r * (1.0f / 5040)));
  return r + r * r * (0.5f + r * (1.0f / 6 + r * tail));
}

/* 2^n e^r, with the power of two in two factors so that neither leaves the range. */
static float etch_exp(float x) {
  if (!(x > -104.0f)) return x < 0 ? 0 : x;
  if (x > 89.0f) return INFINITY;
  const int32_t n = (int32_t)(x * 1.442695f + (x < 0 ? -0.5f : 0.5f));
  const float r = x - (float)n * 0.693359375f + (float)n * 2.1219444e-4f;
  return (1 + etch_small_expm1(r)) * etch_two_to(n / 2) * etch_two_to(n - n / 2);
}

static float etch_expm1(float x) {
  return etch_copysign(etch_fabs(x) < 0.3465f ? etch_small_expm1(x) : etch_exp(x) - 1, x);
}

/* A positive finite x is 2^n times the result, which is from 0.707 to 1.415. */
static float etch_near_one(float x, int32_t* n) {
  const int is_denormal = etch_bits(x) < 0x800000u;
  const uint32_t bits = etch_bits(is_denormal ? x * 16777216.0f : x) + 0x4AFB0Du;
  *n = (int32_t)(bits >> 23) - (is_denormal ? 151 : 127);
  return etch_float((bits & 0x7FFFFFu) + 0x3F3504F3u);
}

static float etch_log(float x) {
  int32_t n;
  if (!(x > 0 && x < INFINITY)) return x == 0 ? -INFINITY : x < 0 ? NAN : x;
  const float f = etch_near_one(x, &n) - 1, s = f / (2 + f), q = s * s;
  const float tail = q * (2.0f / 3 + q * (2.0f / 5 + q * (2.0f / 7 + q * (2.0f / 9))));
  return (float)n * 0.693359375f + (f - s * (f - tail) - (float)n * 2.1219444e-4f);
}

/* The quotient makes up for what rounding 1 + x lost. */
static float etch_log1p(float x) {
  const float sum = 1 + x, kept = sum - 1;
  return kept == 0 ? x : etch_log(sum) * (kept == x ? 1 : x / kept);
}

/* In double, so that a power which a float can hold comes out exactly. */
static float etch_pow(float x, float y) {
  const float size = etch_fabs(x);
  const int is_whole = etch_floor(y) == y;
  const float sign = is_whole && etch_floor(y / 2) != y / 2 ? etch_copysign(1, x) : 1;
  int32_t n;
  if (y == 0 || x == 1 || (size == 1 && is_whole)) return sign;
  if (x != x || y != y || (!is_whole && x < 0 && size < INFINITY)) return NAN;
  if (size == 0 || size == INFINITY) return sign * ((size > 1) == (y > 0) ? INFINITY : 0);
  const double near_one = etch_near_one(size, &n), s = (near_one - 1) / (near_one + 1);
  double series = 0, power = 1;
  for (int k = 15; k > 0; k -= 2) series = series * s * s + 2.0 / k;
  const double twos = y * (n + s * series * 1.4426950408889634);
  if (twos < -160 || twos > 130) return sign * (twos > 0 ? INFINITY : 0);
  n = (int32_t)(twos + 160.5) - 160;
  for (int k = 11; k > 0; --k) power = 1 + power * (twos - n) * 0.6931471805599453 / k;
  return sign * (float)(power * etch_two_to(n / 2) * etch_two_to(n - n / 2));
}

/* Long division, which is exact. */
static float etch_fmod(float x, float y) {
  const uint32_t a = etch_bits(etch_fabs(x)), b = etch_bits(etch_fabs(y));
  if (a >= 0x7F800000u || b > 0x7F800000u || b == 0) return NAN;
  if (a < b) return x;
  const uint32_t top = a >> 23 != 0 ? a >> 23 : 1, bottom = b >> 23 != 0 ? b >> 23 : 1;
  const uint32_t modulus = b - ((bottom - 1) << 23);
  uint32_t rest = (a - ((top - 1) << 23)) % modulus;
  for (uint32_t left = top - bottom; left > 0; --left) rest = 2 * rest % modulus;
  return etch_copysign((float)rest / 8388608.0f * etch_float(bottom << 23), x);
}

static float etch_tanh(float x) {
  const float s = x * x;
  if (!(s < 0.09f)) return etch_copysign(1 - 2 / (etch_exp(2 * etch_fabs(x)) + 1), x);
  return x * (1 + s * (-1.0f / 3 + s * (2.0f / 15 + s * (-17.0f / 315 + s * (62.0f / 2835)))));
}

/* e^x itself would overflow before the result does. */
static float etch_cosh(float x) {
  const float root = etch_exp(etch_fabs(x) / 2);
  return root / 2 * root + 0.5f / root / root;
}

static float etch_sinh(float x) {
  return etch_fabs(x) < 20 ? (etch_expm1(x) - etch_expm1(-x)) / 2 : etch_copysign(etch_cosh(x), x);
}

static float etch_asinh(float x) {
  const float a = etch_fabs(x);
  if (a > 1e8f) return etch_copysign(etch_log(a) + 0.693147181f, x);
  return etch_copysign(etch_log1p(a + a * a / (1 + sqrtf(1 + a * a))), x);
}

static float etch_acosh(float x) {
  if (!(x >= 1 && x < 1e8f)) return x < 1 ? NAN : etch_log(x) + 0.693147181f;
  return etch_log1p(x - 1 + sqrtf((x - 1) * (x + 1)));
}

static float etch_atanh(float x) {
  const float a = etch_fabs(x);
  return etch_copysign(etch_log1p(2 * a / (1 - a)) / 2, x);
}

static float etch_erf(float x) {
  const float s = x * x;
  if (s > 15.3f) return etch_copysign(1, x);
  const float above = 1.12837911f + s * (0.190407097f + s * (0.0527488142f + s * (0.0037656459f +
                      s * (0.000284883659f + s * 2.0500861e-06f))));
  const float below = 1 + s * (0.502076626f + s * (0.114109382f + s * (0.0149692744f +
                      s * (0.00116254308f + s * 3.80917518e-05f))));
  const float ratio = x * above / below;
  return ratio > 1 ? 1 : ratio < -1 ? -1 : ratio;
}

/* The sine of an angle that is not negative, plus some quarter turns. The angle is multiplied by
   just those bits of 2 / pi that do not give whole turns, as Payne and Hanek do. */
static float etch_turned_sin(float x, uint32_t quarters) {
  static const uint32_t two_over_pi[] = {0, 0xA2F9836E, 0x4E441529, 0xFC2757D1,
                                         0xF534DDC0, 0xDB629599, 0x3C439041, 0xFE5163AB};
  if (!(x < INFINITY)) return NAN;
  if (x > 0.785f) {
    const uint32_t first = (etch_bits(x) >> 23) - 120;
    uint64_t turns = 0; /* in quarters, with two bits before the point */
    for (uint32_t word = 0; word < 3; ++word) {
      const uint32_t* const at = two_over_pi + first / 32 + word;
      const uint64_t digits = ((uint64_t)at[0] << 32 | at[1]) << first % 32 >> 32;
      const uint64_t part = digits * ((etch_bits(x) & 0x7FFFFFu) | 0x800000u);
      turns += word == 0 ? part << 32 : word == 1 ? part : part >> 32;
    }
    quarters += (uint32_t)(((turns >> 61) + 1) >> 1);
    x = (float)(int64_t)(turns << 2) * 8.515304e-20f;
  }
  const float s = x * x;
  const float value = quarters % 2 != 0
      ? 1 + s * (-0.5f + s * (0.0416666456f + s * (-0.00138873083f + s * 2.44321054e-05f)))
      : x + x * s * (-0.166666672f + s * (0.0083333794f + s * (-0.000198530659f + s * 2.83253803e-06f)));
  return quarters % 4 < 2 ? value : -value;
}

static float etch_sin(float x) { return etch_turned_sin(etch_fabs(x), 0) * etch_copysign(1, x); }

static float etch_cos(float x) { return etch_turned_sin(etch_fabs(x), 1); }

static float etch_tan(float x) { return etch_sin(x) / etch_cos(x); }

static float etch_atan(float x) {
  const float size = etch_fabs(x), a = size > 1 ? 1 / size : size, s = a * a;
  const float tail = -0.0755199343f + s * (0.0432094261f + s * (-0.0163665209f + s * 0.00292035984f));
  const float angle = a + a * s * (-0.333331525f + s * (0.199937686f + s * (-0.142110243f +
                      s * (0.106658928f + s * tail))));
  return etch_copysign(size > 1 ? 1.57079637f - (angle + 4.371139e-8f) : angle, x);
}

static float etch_asin(float x) { return etch_atan(x / sqrtf((1 - x) * (1 + x))); }

static float etch_acos(float x) { return 2 * etch_atan(sqrtf((1 - x) / (1 + x))); })";
}

}  // namespace etch::importer::c
