// Scales each channel of a signal by a gate of its own, as a squeeze-excitation block does.
#include <cstdio>
#include <etch/etch.hpp>

namespace {

etch::tensor<float, 1, 3, 1, 208> signal_in, signal_out;
etch::tensor<float, 1, 3, 1, 1> logits;
etch::tensor<float, 3> totals;

}  // namespace

int main() {
  signal_in = 1.0F;
  for (int channel = 0; channel < 3; ++channel) logits(0, channel, 0, 0) = channel - 1.0F;

  // One pass over the signal: the gates are never expanded to its size.
  signal_out = signal_in * etch::sigmoid(logits);

  totals = etch::reshape<3>(etch::sum<3>(signal_out));
  for (const float total : totals) std::printf("%.1f\n", static_cast<double>(total));
}
