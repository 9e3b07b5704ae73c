// Converts floating-point second-order sections to fixed point, and scales the signal between them.
//
// Design tools put a cascade's whole gain into one section. In fixed point, the signal between the
// other sections would then saturate or lose its bits. So factors of two are moved from section to
// section until the peak gain after each but the last is between a half and one. The overall
// response is unchanged.
#pragma once

#include "etch/core/constant_math.hpp"
#include "etch/core/fixed.hpp"
#include "etch/core/status.hpp"
#include "etch/kernels/biquad.hpp"

namespace etch::ETCH_BUILD::detail {

template <index_t Sections>
class biquad_scaling {
 public:
  using section = kernels::biquad_section<double>;

  // Writes the fixed-point sections to `to`. `state` has `numbers` values for each section, which
  // are rescaled to match.
  constexpr void retune(const section (&real)[Sections], kernels::biquad_section<std::int32_t>* to,
                        std::int32_t* state, index_t numbers) {
    // The peaks are at the ends of the band, or near a pole. These are the cosines of those
    // frequencies.
    double cosines[Sections + 3] = {-1, 0, 1};
    double powers[Sections + 3] = {};
    for (double& power : powers) power = 1;
    for (index_t at = 0; at < Sections; ++at) {
      const double a2 = -real[at].minus_a2;
      const double centre = a2 > 0 ? real[at].minus_a1 * (1 + a2) / (4 * a2) : 0;
      cosines[at + 3] = centre < -1 ? -1 : centre > 1 ? 1 : centre;
    }
    int exponent = 0;
    for (index_t at = 0; at < Sections; ++at) {
      const auto [b0, b1, b2, minus_a1, minus_a2] = real[at];
      double peak = 0;
      for (index_t point = 0; point < Sections + 3; ++point) {
        const double below = power_at(cosines[point], 1, -minus_a1, -minus_a2);
        powers[point] *= power_at(cosines[point], b0, b1, b2) / (below > 1e-30 ? below : 1e-30);
        peak = powers[point] > peak ? powers[point] : peak;
      }
      const int earlier = exponent;
      // A little over one is what rounding makes of a gain of one.
      const bool is_scaled = at + 1 < Sections && peak > 0;
      for (exponent = 0; is_scaled && peak > 1.01 && exponent > -most; --exponent) peak /= 4;
      for (; is_scaled && peak <= 1.01 / 4 && exponent < most; ++exponent) peak *= 4;
      const double gain = constant::power_of_two(exponent - earlier);
      to[at] = {whole(b0 * gain), whole(b1 * gain), whole(b2 * gain), whole(minus_a1),
                whole(minus_a2)};
      for (index_t each = 0; each < numbers; ++each, ++state)
        *state = q31(*state * constant::power_of_two(exponent - exponents_[at] - 31)).bits;
      exponents_[at] = static_cast<std::int16_t>(exponent);
    }
  }

 private:
  static constexpr int most = 250;

  // |c0 + c1 z^-1 + c2 z^-2|^2, at the frequency with this cosine.
  static constexpr double power_at(double cosine, double c0, double c1, double c2) {
    const double real = c1 + (c0 + c2) * cosine;
    return real * real + (c0 - c2) * (c0 - c2) * (1 - cosine * cosine);
  }
  static constexpr std::int32_t whole(double coefficient) {
    const double part = coefficient / (1 << (kernels::biquad_headroom - 1));
    if (!(part > -1 && part < 1)) fault(status::invalid_value);
    return q31(part).bits;
  }

  std::int16_t exponents_[Sections] = {};  // of the gain that each section's output has been given
};

}  // namespace etch::ETCH_BUILD::detail
