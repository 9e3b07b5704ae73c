// Finds the scales and zero points of a model's integer inputs and outputs, which ONNX states only
// on the operators that read or write them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace etch::importer {

namespace source {
struct Graph;
}

// real = scale * (stored - zero_point)
struct PortScale {
  float scale;
  std::int64_t zero_point;

  bool operator==(const PortScale&) const = default;
};
// An entry is empty for a tensor whose parts have different scales.
using PortScales = std::map<std::string, std::optional<PortScale>>;

// By name, each tensor whose scale and zero point are constants in the graph.
PortScales find_port_scales(const source::Graph& graph);
// By name, the quantisation step of each float tensor that comes from a DequantizeLinear, directly
// or through operators that only move elements. If parts with several scales are joined, it is the
// largest.
std::map<std::string, float> find_float_steps(const source::Graph& graph);

}  // namespace etch::importer
