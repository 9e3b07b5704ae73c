// Turns the operators of a file's subgraphs into ONNX nodes, each by its entry in a table.
//
// Every tensor of the file keeps its name, type and layout. An operator on quantised tensors is
// written as DequantizeLinear, float nodes and QuantizeLinear, which later become an integer layer.
// ONNX's convolutions take channels first where TensorFlow Lite's take them last, so such an
// operator goes between two Transposes. Those of neighbours cancel as the model is lowered.
#pragma once

#include "base/error.hpp"
#include "load/tflite/variables.hpp"

namespace etch::importer::tflite {

class Operation;

// The axis order in which an operator's translation sees 4-D images.
enum class Layout {
  channels_last,   // as in the file, for any rank
  channels_first,  // always
  either,          // channels-first next to an image, so that neighbouring Transposes cancel
};

struct Entry {
  std::string_view name;
  Layout layout;
  std::function<void(Operation&)> translate;
};
using Entries = std::vector<Entry>;

Entries arithmetic_entries();
Entries movement_entries();
Entries layer_entries();
Entries recurrent_entries();
Entries control_entries();

class Translator {
 public:
  Translator(std::vector<Subgraph> subgraphs, const SignatureFinder& find_signature);

  Writer writer;
  Variables variables;

  source::Model translate();
  [[nodiscard]] const Subgraph& subgraph(int index) const;
  // Writes a subgraph's nodes in place, and gives its results.
  Names call(const Subgraph& graph, const Names& arguments);
  // The name for a new value of a tensor: the file's, where that is not taken.
  Name name_for(const Tensor& tensor);

 private:
  friend class Operation;

  // One inlined call of a subgraph. Tensors are identified by their indices.
  struct Scope {
    const Subgraph& graph;
    std::map<int, Name> values = {};
    std::set<int> images = {};
  };

  const std::string& variable_key(const Tensor& tensor);
  Name value_of(const Scope& scope, int index);

  std::vector<Subgraph> subgraphs_;
  std::map<const Tensor*, Name> reserved_;  // names that their tensors have not taken yet
  std::map<const Tensor*, Name> constants_;
  std::map<const Tensor*, std::string> keys_;
  int depth_ = 0;
};

// An operator of the file as its entry sees it.
class Operation {
 public:
  Operation(Translator& translator, Translator::Scope& scope, const Operator& op, Layout layout);

  Translator& translator;
  Writer& w;
  const Table& options;  // an entry reads its fields by their numbers in the schema

  [[nodiscard]] int input_count() const { return static_cast<int>(op_.inputs.size()); }
  [[nodiscard]] int output_count() const { return static_cast<int>(op_.outputs.size()); }
  [[nodiscard]] bool has(int index) const {
    return index < input_count() && op_.inputs[index] >= 0;
  }
  [[nodiscard]] const Tensor& input(int index) const;
  [[nodiscard]] const Tensor& output(int index = 0) const;

  // An input in three forms: `raw` as the file has it, `stored` in this operator's layout, and
  // `real` in that layout and dequantised.
  Name raw(int index) { return translator.value_of(scope_, input_index(index)); }
  Name stored(int index);
  Name real(int index);
  // An input dequantised, in the file's layout.
  Name weights(int index);
  // An input that is the bias of a product of these two, dequantised. Empty if it is left out.
  Name bias(int index, const Tensor& left, const Tensor& right);
  // An input of whole numbers, as int64.
  Name indices(int index) { return w.cast(raw(index), DType::int64); }
  // The same where it has to be a constant.
  [[nodiscard]] Integers integers(int index) const;
  [[nodiscard]] std::int64_t integer(int index) const;

  // A constant of the type in which the operator computes.
  Name number(double value);
  // Applies the fused activation that this field of the options names.
  Name activated(const Name& x, int field);

  // Which axis in this operator's layout is the file's `axis`.
  [[nodiscard]] std::int64_t axis(std::int64_t axis) const;
  // For an operator that changes the rank. From here on, its tensors have the file's layout.
  void use_file_layout() { is_channels_first_ = false; }
  Name into_file_layout(const Name& x);
  void mark_as_image(int index = 0) { scope_.images.insert(op_.outputs.at(index)); }

  // These set a result, and may rename `value`, so do not use it afterward. `set_real` quantises it
  // if the output is quantised.
  void set_stored(const Name& value, int index = 0);
  void set_real(const Name& value);
  // Sets a result without adding a node, as for a variable's handle.
  void alias(const Name& value, int index = 0);
  // For an operator that only selects elements from these inputs. It works on the quantised values
  // directly if all the scales agree, and otherwise on dequantised ones.
  void set_chosen(const Integers& inputs, const std::function<Name(const Names&)>& choose);

  // The key of the variable that an input is, for `Variables`.
  const std::string& variable_key(int index);

 private:
  [[nodiscard]] int input_index(int index) const;
  Name arranged(const Name& x, int index);

  Translator::Scope& scope_;
  const Operator& op_;
  bool is_channels_first_;
};

// The entry for an operator that etch lacks. It writes a node of the domain `tflite`, which is
// refused by name if the model needs it, unless --custom supplies it.
void pass_on(Operation& op, const Operator& unknown);

}  // namespace etch::importer::tflite
