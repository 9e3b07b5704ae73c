// How a model's integer inputs and outputs stand for real numbers.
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

// By name, every tensor to which the graph's operators give stored scales and zero points.
PortScales find_port_scales(const source::Graph& graph);
// By name, the scale of each float tensor that is dequantised values, which may have been moved.
// Where parts with several scales are joined, it is the largest.
std::map<std::string, float> find_float_steps(const source::Graph& graph);

}  // namespace etch::importer
