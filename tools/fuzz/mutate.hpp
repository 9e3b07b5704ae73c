// Changes the structure of ONNX's messages. Changes of single bytes seldom get past the parser.
#pragma once

#include <onnx/onnx_pb.h>

#include <span>

namespace etch::fuzz {

// Both take and give a serialised message in `buffer`, as libFuzzer's hooks do. Now and then, and
// if it is no such message, its bytes are changed instead.
std::size_t mutate(google::protobuf::Message& scratch, std::span<std::uint8_t> buffer,
                   std::size_t size, unsigned seed);

// The first model, with the second's graph fed from some of its tensors. 0 if that does not fit.
std::size_t graft(std::span<const std::uint8_t> first, std::span<const std::uint8_t> second,
                  std::span<std::uint8_t> buffer, unsigned seed);

}  // namespace etch::fuzz
