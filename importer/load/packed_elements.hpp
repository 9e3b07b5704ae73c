// Unpacks sub-byte elements and normalises bools, as they are read from a file.
#pragma once

#include "base/constant.hpp"

namespace etch::importer {

// Converts a tensor in place, after a file's bytes have been copied to its start. Elements of under
// 8 bits are packed there, low bits first, and each gets a byte of its own. Any non-zero bool
// becomes 1.
inline void unpack_elements(Constant& tensor) {
  const auto bits = static_cast<std::size_t>(bits_of(tensor.type()));
  const std::span<std::uint8_t> bytes = tensor.writable<std::uint8_t>();
  for (std::size_t at = bits < 8 ? bytes.size() : 0; at-- > 0;)
    bytes[at] = (unsigned{bytes[at * bits / 8]} >> (at * bits % 8)) & ((1U << bits) - 1);
  if (tensor.type() != DType::boolean) return;
  for (std::uint8_t& flag : bytes) flag = flag != 0 ? 1 : 0;
}

}  // namespace etch::importer
