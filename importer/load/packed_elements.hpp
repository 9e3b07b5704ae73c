// Files pack elements more tightly, or spell them more loosely, than a Constant holds them.
#pragma once

#include "base/constant.hpp"

namespace etch::importer {

// Converts a tensor in place, once the bytes of a file have been copied to its start. Values of
// under 8 bits share bytes there, low bits first, and each gets a byte of its own. Any flag that is
// not 0 becomes 1.
inline void unpack_elements(Constant& tensor) {
  const auto bits = static_cast<std::size_t>(bits_of(tensor.type()));
  const std::span<std::uint8_t> bytes = tensor.writable<std::uint8_t>();
  for (std::size_t at = bits < 8 ? bytes.size() : 0; at-- > 0;)
    bytes[at] = (unsigned{bytes[at * bits / 8]} >> (at * bits % 8)) & ((1U << bits) - 1);
  if (tensor.type() != DType::boolean) return;
  for (std::uint8_t& flag : bytes) flag = flag != 0 ? 1 : 0;
}

}  // namespace etch::importer
