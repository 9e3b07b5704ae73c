// Writes ONNX nodes into a model. Each method adds a node or a few, and gives the result's name.
#pragma once

#include "load/tflite/file.hpp"
#include "load/tflite/tflite.hpp"

namespace etch::importer::tflite {

using Name = std::string;
using Names = std::vector<Name>;

class Writer {
 public:
  explicit Writer(SignatureFinder find_signature) : find_signature_(std::move(find_signature)) {}
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  source::Model model;
  // The graph that nodes go to. Constants always go to the model's own, where all can see them.
  source::Graph* graph = &model.graph;

  // What the next nodes are called. Their results are named after it.
  [[nodiscard]] const std::string& label() const { return label_; }
  void set_label(std::string label) {
    label_ = std::move(label);
    latest_.clear();
  }

  // A name that no tensor has yet: `wanted`, or that with a number.
  Name fresh(const std::string& wanted);
  // Gives `value` the name, after which its old one is not to be used.
  Name rename(const Name& value, const Name& name);
  // Counts work against the limit on nodes, which subgraphs that call each other could pass.
  void charge(std::size_t steps);

  void add(source::Node node);
  Names add(const std::string& op, Names inputs, source::Attributes attributes, std::size_t count);
  Name add(const std::string& op, Names inputs, source::Attributes attributes = {}) {
    return add(op, std::move(inputs), std::move(attributes), 1).front();
  }
  // The graph that `write` fills, in place of the current one.
  std::shared_ptr<source::Graph> subgraph(const std::function<void()>& write);

  Name constant(Constant elements, const std::string& role = "constant");
  Name list(const Integers& values);
  Name scalar(DType type, double number);

  Name cast(const Name& x, DType type);
  Name transpose(const Name& x, const Integers& axes);
  Name reshape(const Name& x, const Names& parts_of_shape);
  Name squeeze(const Name& x, const Integers& axes);
  Name unsqueeze(const Name& x, const Integers& axes);
  Name slice(const Name& x, std::int64_t axis, std::int64_t start, std::int64_t end = INT64_MAX,
             std::int64_t step = 1);
  Name concat(const Names& parts, std::int64_t axis);
  // The sizes of the axes [first, end), as a list. The file's own may be left open.
  Name sizes(const Name& x, std::int64_t first, std::int64_t end = INT64_MAX);
  // 0, 1, 2 and so on, below the one element of `count`.
  Name iota(const Name& count);

  Name dequantise(const Name& stored, DType type, const Quantisation& by);
  Name quantise(const Name& real, DType type, const Quantisation& by);

 private:
  Names with_terms(const Name& x, DType type, const Quantisation& by);

  SignatureFinder find_signature_;
  std::string label_;
  std::map<Name, int> names_;  // each with its last numeric suffix
  Name latest_;                // the last result that was made under this label
  std::size_t steps_ = 0;
};

}  // namespace etch::importer::tflite
