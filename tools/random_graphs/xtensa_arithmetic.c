/* The arithmetic that Debian's libgcc for the LX106 leaves out, since an ESP8266 has it in ROM.
   Finite floats are IEEE 754's, rounded to nearest. They pass as their bits, as the ABI has it. */
#include <stdint.h>

typedef uint64_t u64;

static u64 product(u64 a, u64 b) {
  u64 sum = 0;
  for (; b != 0; a <<= 1, b >>= 1) sum += b & 1 ? a : 0;
  return sum;
}

static u64 quotient(u64 a, u64 b) {
  u64 result = 0;
  for (int bit = 63; bit >= 0; --bit) {
    if (a >> bit < b) continue;
    a -= b << bit;
    result |= (u64)1 << bit;
  }
  return result;
}

static u64 magnitude(int64_t x) { return x < 0 ? 0 - (u64)x : (u64)x; }

u64 __muldi3(u64 a, u64 b) { return product(a, b); }
u64 __umulsidi3(uint32_t a, uint32_t b) { return product(a, b); }
u64 __udivdi3(u64 a, u64 b) { return quotient(a, b); }
u64 __umoddi3(u64 a, u64 b) { return a - product(quotient(a, b), b); }
uint32_t __udivsi3(uint32_t a, uint32_t b) { return quotient(a, b); }
uint32_t __umodsi3(uint32_t a, uint32_t b) { return __umoddi3(a, b); }
int64_t __divdi3(int64_t a, int64_t b) {
  const u64 size = quotient(magnitude(a), magnitude(b));
  return (a < 0) != (b < 0) ? 0 - size : size;
}
int32_t __divsi3(int32_t a, int32_t b) { return __divdi3(a, b); }

/* `digits` * 2^`exponent`. Unless they are 0, the digits' top bit is bit 61, and their lowest is
   set if anything was lost below it. Infinity and NaN are just very large. */
typedef struct {
  int is_negative, exponent;
  u64 digits;
} Real;
enum { zero_exponent = -100000, infinite_exponent = 10000 };

static u64 lowered(u64 digits, int bits) {
  return bits > 63 ? digits != 0 : digits >> bits | (digits >> bits << bits != digits);
}

static Real real(int is_negative, int exponent, u64 digits) {
  if (digits == 0) return (Real){is_negative, zero_exponent, 0};
  for (; digits >> 62 != 0; ++exponent) digits = lowered(digits, 1);
  for (; digits >> 61 == 0; --exponent) digits <<= 1;
  return (Real){is_negative, exponent, digits};
}

/* A format has these bits of fraction, and this largest code of an exponent. */
#define SINGLE 23, 255
#define DOUBLE 52, 2047

static Real unpacked(u64 bits, int fraction, int top) {
  const int code = bits >> fraction & top;
  const u64 one = (u64)1 << fraction;
  return real(bits >> fraction > (u64)top,
              code == top ? infinite_exponent : code + (code == 0) - top / 2 - fraction,
              (bits & (one - 1)) | (code != 0 ? one : 0));
}

static u64 packed(Real x, int fraction, int top) {
  const int code = x.exponent + 61 + top / 2;
  const u64 digits = lowered(x.digits, 59 - fraction + (code < 1 ? 1 - code : 0));
  const u64 rounded = (digits + 1 + (digits >> 2 & 1)) >> 2;
  return ((u64)(x.is_negative ? top + 1 : 0) << fraction) +
         (code >= top ? (u64)top << fraction
                      : ((u64)(code < 1 ? 0 : code - 1) << fraction) + rounded);
}

static Real sum(Real a, Real b) {
  if (a.exponent < b.exponent || (a.exponent == b.exponent && a.digits < b.digits))
    return sum(b, a);
  const u64 less = lowered(b.digits, a.exponent - b.exponent);
  if (a.is_negative == b.is_negative) return real(a.is_negative, a.exponent, a.digits + less);
  return real(a.is_negative && a.digits != less, a.exponent, a.digits - less);
}

static Real difference(Real a, Real b) {
  return sum(a, (Real){!b.is_negative, b.exponent, b.digits});
}

static Real times(Real a, Real b) {
  u64 digits = 0;
  for (int bit = 0; bit < 62; ++bit)
    digits = lowered(digits, 1) + (b.digits >> bit & 1 ? a.digits : 0);
  return real(a.is_negative != b.is_negative, a.exponent + b.exponent + 61, digits);
}

static Real over(Real a, Real b) {
  u64 digits = 0;
  for (int bit = 0; bit < 62; ++bit, a.digits <<= 1) {
    digits = digits << 1 | (a.digits >= b.digits);
    if (a.digits >= b.digits) a.digits -= b.digits;
  }
  return real(a.is_negative != b.is_negative, a.exponent - b.exponent - 61,
              digits | (a.digits != 0));
}

static int64_t whole(Real x) {
  const u64 size = x.exponent < -61 || x.exponent > 0 ? 0 : x.digits >> -x.exponent;
  return x.is_negative ? 0 - size : size;
}

static Real of_integer(int64_t x) { return real(x < 0, 0, magnitude(x)); }

#define OPERATION(name, function, Bits, FORMAT)                                \
  Bits name(Bits a, Bits b) {                                                  \
    return packed(function(unpacked(a, FORMAT), unpacked(b, FORMAT)), FORMAT); \
  }
OPERATION(__addsf3, sum, uint32_t, SINGLE)
OPERATION(__subsf3, difference, uint32_t, SINGLE)
OPERATION(__mulsf3, times, uint32_t, SINGLE)
OPERATION(__adddf3, sum, u64, DOUBLE)
OPERATION(__subdf3, difference, u64, DOUBLE)
OPERATION(__muldf3, times, u64, DOUBLE)
OPERATION(__divdf3, over, u64, DOUBLE)

u64 __extendsfdf2(uint32_t x) { return packed(unpacked(x, SINGLE), DOUBLE); }
uint32_t __truncdfsf2(u64 x) { return packed(unpacked(x, DOUBLE), SINGLE); }
uint32_t __floatsisf(int32_t x) { return packed(of_integer(x), SINGLE); }
uint32_t __floatunsisf(uint32_t x) { return packed(of_integer(x), SINGLE); }
u64 __floatsidf(int32_t x) { return packed(of_integer(x), DOUBLE); }
u64 __floatunsidf(uint32_t x) { return packed(of_integer(x), DOUBLE); }
uint32_t __fixunssfsi(uint32_t x) { return whole(unpacked(x, SINGLE)); }
int32_t __fixdfsi(u64 x) { return whole(unpacked(x, DOUBLE)); }
uint32_t __fixunsdfsi(u64 x) { return whole(unpacked(x, DOUBLE)); }
