// Reading and checking the file of a model whose weights are loaded at run time. It is
// little-endian, and is used in place, with no copy.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "etch/core/status.hpp"

namespace etch::ETCH_BUILD {

// What the file starts with.
struct weights_header_fields {
  std::uint64_t magic = 0x7374772E68637465;  // "etch.wts"
  std::uint32_t version = 1;
  std::uint32_t checksum = 0;  // the CRC-32 of everything after it
  std::uint64_t bytes = 0;     // of the whole file
  std::uint64_t fingerprint = 0;
};

// What a model's code knows of the files that fit it.
struct weights_format {
  std::uint64_t bytes;
  std::size_t alignment;
  std::uint64_t fingerprint;
};

template <class T>
ETCH_INLINE const T* at(const void* file, std::size_t offset) {
  return static_cast<const T*>(
      static_cast<const void*>(static_cast<const unsigned char*>(file) + offset));
}

template <class T>
ETCH_INLINE T value_at(const void* file, std::size_t offset) {
  T value;
  __builtin_memcpy(static_cast<void*>(&value), at<T>(file, offset), sizeof value);
  return value;
}

// A stored int64, which becomes whatever integer it initialises.
struct stored_integer {
  std::int64_t value;

  template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  ETCH_INLINE constexpr operator T() const {
    return static_cast<T>(value);
  }
};

ETCH_INLINE stored_integer integer_at(const void* file, std::size_t offset) {
  return {value_at<std::int64_t>(file, offset)};
}

// The CRC-32 of zlib and Ethernet, continued from `crc`, which starts as 0.
inline std::uint32_t crc32(std::uint32_t crc, const void* data, std::size_t bytes) {
  struct table {
    std::uint32_t of_nibble[16];
  };
  static constexpr table remainders = [] {
    table all{};
    for (std::uint32_t nibble = 0; nibble < 16; ++nibble) {
      std::uint32_t& rest = all.of_nibble[nibble] = nibble;
      for (int bit = 0; bit < 4; ++bit) rest = (rest >> 1U) ^ (rest % 2 * 0xEDB88320U);
    }
    return all;
  }();
  crc = ~crc;
  for (std::size_t index = 0; index < bytes; ++index) {
    crc ^= *at<unsigned char>(data, index);
    crc = (crc >> 4U) ^ remainders.of_nibble[crc % 16];
    crc = (crc >> 4U) ^ remainders.of_nibble[crc % 16];
  }
  return ~crc;
}

// Checks only the file's header, which is cheap enough for every call of the model.
inline result check_weights_header(const void* file, const weights_format& format) {
  if (file == nullptr) return {status::damaged_weights, "there are no weights"};
  if (reinterpret_cast<std::uintptr_t>(file) % format.alignment != 0)  // NOLINT(*-reinterpret-cast)
    return {status::damaged_weights, "the weights are not aligned"};
  const auto header = value_at<weights_header_fields>(file, 0);
  if (header.magic != weights_header_fields{}.magic)
    return {status::damaged_weights, "this is not a file of weights"};
  if (header.version != weights_header_fields{}.version)
    return {status::foreign_weights, "the weights are in another version of the format"};
  if (header.fingerprint != format.fingerprint || header.bytes != format.bytes)
    return {status::foreign_weights, "the weights are for another model, target or release"};
  return {};
}

// `bytes` may be more than the file has, as the size of a partition is.
inline result check_weights(const void* file, std::size_t bytes, const weights_format& format) {
  constexpr result cut_short{status::damaged_weights, "the weights are cut short"};
  if (bytes < sizeof(weights_header_fields)) return cut_short;
  if (const result outcome = check_weights_header(file, format); !outcome.ok()) return outcome;
  if (bytes < format.bytes) return cut_short;
  constexpr std::size_t first = offsetof(weights_header_fields, bytes);
  const std::uint32_t checksum =
      crc32(0, at<char>(file, first), static_cast<std::size_t>(format.bytes) - first);
  if (checksum != value_at<weights_header_fields>(file, 0).checksum)
    return {status::damaged_weights, "the weights do not match their checksum"};
  return {};
}

}  // namespace etch::ETCH_BUILD
