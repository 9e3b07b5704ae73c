// Checks a file of weights as firmware does. It may read no byte past those that it is given, and
// of all files it may accept only those whose header suits them.
#include <algorithm>
#include <cstring>
#include <span>
#include <stdexcept>
#include <vector>

#include "etch/ops/weights_file.hpp"

namespace {

using Bytes = std::vector<std::uint8_t>;

constexpr etch::weights_format format{64, 8, 0x0123456789ABCDEF};

// With a header that suits its contents.
Bytes sealed(Bytes file) {
  etch::weights_header_fields header{.bytes = format.bytes, .fingerprint = format.fingerprint};
  file.resize(format.bytes);
  std::memcpy(file.data(), &header, sizeof header);
  header.checksum = etch::crc32(0, file.data() + 16, file.size() - 16);
  std::memcpy(file.data(), &header, sizeof header);
  return file;
}

void judge(const Bytes& file) {
  const bool is_sound = file.size() >= format.bytes &&
                        std::ranges::equal(sealed(file), std::span(file).first(format.bytes));
  if (etch::check_weights(file.data(), file.size(), format).ok() != is_sound)
    throw std::logic_error(is_sound ? "a sound file was refused" : "a damaged file was accepted");
}

}  // namespace

// The input is judged as it is, once sealed, and then with its own first bytes as the damage.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const Bytes given(data, data + size);
  judge(given);
  Bytes file = sealed(given);
  judge(file);
  if (size < 3) return 0;
  file[given[0] % file.size()] ^= given[1];
  file.resize(given[2] % (2 * format.bytes));
  judge(Bytes(file));
  return 0;
}
