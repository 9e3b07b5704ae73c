// Mel-frequency cepstral coefficients of 16-bit audio at 16 kHz, with no floating point at run
// time. Each step makes its block as large as fits, so quiet frames are as precise as loud ones.
#pragma once

#include <cstdint>
#include <etch/etch.hpp>

struct cepstrum {
  static constexpr int length = 512;
  static constexpr int bands = 40;

  // log2 of each band's energy, over 64. That is the energy of an unscaled FFT of samples from -1
  // to 1.
  etch::tensor<etch::q15, bands> log_mel;
  etch::tensor<etch::q15, 13> mfcc;

  void take(etch::view<const std::int16_t, length> pcm) {
    using etch::as_fixed, etch::as_integers, etch::cast, etch::q15;
    static constexpr etch::mel_filterbank<bands, length, q15> mel(16000, 20, 7600);
    const auto& window = etch::hamming_window<length, etch::symmetry::periodic, q15>;

    // `gain` counts the bits by which the amplitudes are too large. As a q31, the exact product of
    // two q15 is half its size, and the transform divides by 512.
    int gain = -1 - 9;
    wide_ = cast<std::int32_t>(pcm) * cast<std::int32_t>(as_integers(window));
    gain += etch::scale_block(frame_, as_fixed(wide_));
    gain += etch::scaled_rfft(bins_, frame_);

    // The squares are halved likewise, and give up 5 more bits so that a band's sum fits.
    const auto parts = cast<std::int32_t>(as_integers(bins_));
    const auto squares = etch::square(parts) >> 5;
    auto power = etch::slice<0, 0, length / 2 + 1>(wide_);
    power = etch::squeeze(etch::slice<1, 0, 1>(squares) + etch::slice<1, 1, 2>(squares));
    // One step more gives a band that rounds to nothing a logarithm near those of its neighbours.
    energies_ = mel(as_fixed(power)) + etch::q31::from_bits(1);

    etch::scaled_log2(log_mel, energies_, 2 * gain - 1 - 5);
    mfcc = etch::dct<13>(log_mel);
  }

 private:
  etch::tensor<std::int32_t, length> wide_;
  etch::tensor<etch::q15, length> frame_;
  etch::tensor<etch::q15, length / 2 + 1, 2> bins_;
  etch::tensor<etch::q31, bands> energies_;
};
