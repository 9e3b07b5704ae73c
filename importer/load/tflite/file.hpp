// What a TensorFlow Lite file holds, as plain data whose indices have all been checked.
#pragma once

#include "load/source.hpp"
#include "load/tflite/table.hpp"

namespace etch::importer::tflite {

// real = scale * (stored - zero_point), with one of each for the tensor or for each position of
// `axis`. Both lists are empty if the tensor is not quantised.
struct Quantisation {
  std::vector<float> scales;
  Integers zero_points;
  std::int64_t axis = 0;

  bool operator==(const Quantisation&) const = default;
};

struct Tensor {
  std::string name;
  std::int64_t element_type = 0;  // as ONNX numbers it; 0 for the handle of a variable
  Integers shape;
  Integers signature;  // the shape with -1 where a size is left open; empty if none is
  Quantisation quantisation;
  bool is_variable = false;
  std::optional<source::Tensor> data;

  [[nodiscard]] DType type() const { return type_from_onnx(element_type); }
  [[nodiscard]] int rank() const { return static_cast<int>(shape.size()); }
  // Operators take wider integers as plain numbers, even those that have a scale.
  [[nodiscard]] bool is_quantised() const {
    return !quantisation.scales.empty() && size_of(type()) <= 2;
  }
  // The stored value that stands for 0.
  [[nodiscard]] std::int64_t zero() const {
    return is_quantised() ? quantisation.zero_points.front() : 0;
  }
  [[nodiscard]] bool is_open(int axis) const { return !signature.empty() && signature[axis] < 0; }
  // The size of an axis, which may count from the end. Refuses one that is missing or open.
  [[nodiscard]] std::int64_t extent(std::int64_t axis) const;
  [[nodiscard]] source::Declaration declared_as(const std::string& onnx_name) const;
};

struct Operator {
  std::string name;  // as in CONV_2D, or a custom operator's own
  bool is_custom = false;
  std::vector<int> inputs;  // indices of tensors; -1 leaves an optional one out
  std::vector<int> outputs;
  Table options;
  std::string_view custom_options;
};

struct Subgraph {
  std::vector<Tensor> tensors;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<Operator> operators;  // in the order in which they run
};

// The first is the model. The others are the bodies of its branches, loops and initialisation.
std::vector<Subgraph> read_subgraphs(std::string_view bytes);

}  // namespace etch::importer::tflite
