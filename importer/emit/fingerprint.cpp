// Computes a fingerprint by describing the model as canonical text, and hashing that.
#include "emit/fingerprint.hpp"

#include "base/error.hpp"
#include "emit/custom.hpp"
#include "emit/operations.hpp"
#include "plan/boundary.hpp"

namespace etch::importer {
namespace {

// The name of a packed type does not say how its bytes are arranged, and that can change between
// releases. So each format has a checksum here, of the bytes that some sample layers pack to. A
// checksum goes into the fingerprint of any model whose code contains the text beside it.
// tests/integration/test_fingerprint.py fails when one is out of date, and prints the new value.
constexpr std::pair<std::string_view, std::uint32_t> formats[] = {
    {"_trees", 0x99578873},
    {"arm_dsp_packing", 0xf93372c8},
    {"arm_dsp_row_packing", 0xd195f525},
    {"desktop_packing", 0xf4621cfc},
    {"encoding::nibbles", 0x765cee2c},
    {"encoding::winograd", 0x478fa194},
    {"etch::average_pool<", 0x611b6779},
    {"etch::gru<", 0xdc1f501b},
    {"etch::lstm<", 0x97a2eee3},
    {"etch::narrow::", 0x1a54d03e},
    {"etch::packed<", 0xc72b5b7f},
    {"etch::quantised::", 0x31a88e9e},
    {"etch::quantised::wide::filters<", 0xd2c772fd},
    {"etch::resample", 0xcc32b7de},
    {"etch::stft", 0xccfd85a1},
    {"etch::winograd<", 0x5643e33d},
    {"filters_of<std::int16_t", 0x33b198a8},
    {"helium_packing", 0x3147fa62},
    {"hvx_packing", 0x72f5978e},
    {"portable_packing", 0xfa260664},
    {"rv32_packing", 0xed811d73},
    {"rvv_packing", 0xbac98f55},
    {"thumb1_packing", 0x1695d54f},
    {"thumb1_row_packing", 0xa8a724a4},
};

// Messages hold the names of ONNX nodes, which differ from one export to the next.
std::string without_messages(std::string_view code) {
  std::string rest;
  bool is_quoted = false;
  for (const char letter : code) {
    if (letter == '"') is_quoted = !is_quoted;
    if (!is_quoted && letter != ' ' && letter != '\n') rest += letter;
  }
  return rest;
}

// A canonical text of the model, with values and sizes numbered in order of first use. Each node is
// printed as in the generated code, so that every number built into that code is covered.
class Description {
 public:
  Description(const Interface& model, const FileLayout& file) : model_(model), file_(file) {}

  std::string text() {
    std::string lines;
    if (model_.by_rows) lines += port(*model_.by_rows);
    for (const Interface::Tensor& tensor : model_.tensors) lines += port(tensor);
    for (const Node& node : model_.graph.nodes) {
      if (node.as<Boundary>() == nullptr) lines += line(node);
    }
    return lines;
  }

 private:
  static std::string type_of(const Value* value) {
    return fmt::format("{}[{}]", value->type, template_extents(value->declared()));
  }

  std::string port(const Interface::Tensor& tensor) {
    const auto labels = model_.graph.labels.find(tensor.name);
    return fmt::format(
        "{} {:?} {} {} {} {}\n", tensor.is_input ? "input" : "output", tensor.name,
        reference(tensor.value), type_of(tensor.value), tensor.scale ? "scaled" : "plain",
        labels == model_.graph.labels.end() ? std::vector<std::string>{} : labels->second);
  }

  std::string reference(const Value* value) {
    if (value->producer != nullptr)
      return names_.try_emplace(value, fmt::format("%{}", names_.size())).first->second;
    const auto stored = file_.arrays.find(value);
    return stored != file_.arrays.end() ? stored->second : type_of(value);
  }

  std::string operand(const Value* input, const Node& reader) {
    if (input->producer != nullptr || input->rank() > 0 || !takes_literals(reader))
      return reference(input);
    return input->varies ? type_of(input) : literal(*input->constant);
  }

  std::string line(const Node& node) {
    Operands operands;
    operands.symbol = [this](const Symbol& symbol) {
      return fmt::format("size{}", sizes_.try_emplace(&symbol, sizes_.size()).first->second);
    };
    operands.place_of_number = [](const Constant& /*number*/) { return "stored"; };
    for (const Value* input : node.inputs) operands.inputs.push_back(operand(input, node));
    if (const Composite* function = node.as<Composite>())
      operands.function = define(*function, node.inputs.size(), "");
    const Role role = node.operation->role();
    if (role == Role::statement) {
      for (const Value* output : node.outputs) operands.outputs.push_back(reference(output));
    }
    const std::string code =
        role == Role::variable ? node.operation->name(node) : spell(node, operands);
    // Skip a Reinterpret, which generates no code. Whether there is one depends on the scales.
    if (role == Role::view && code == operands.inputs[0]) {
      names_[node.output()] = code;
      return {};
    }

    std::string text = without_messages(code);
    for (const Value* output : node.outputs)
      text += fmt::format(" -> {} {}", reference(output), type_of(output));
    if (const auto offsets = file_.numbers.find(&node); offsets != file_.numbers.end())
      text += fmt::format(" with numbers at {}", offsets->second);
    // A custom function may interpret its attributes and weights in any way, so hash its code too.
    if (const Custom* custom = node.as<Custom>()) text += attribute_members(*custom) + custom->code;
    return text + '\n';
  }

  const Interface& model_;
  const FileLayout& file_;
  std::unordered_map<const Value*, std::string> names_;
  std::map<const Symbol*, std::size_t> sizes_;
};

}  // namespace

std::uint64_t fingerprint_of(const Interface& model, const FileLayout& file) {
  std::string text = Description(model, file).text() + without_messages(file.code);
  std::string used;
  for (const auto& [word, sum] : formats) {
    if (text.find(word) != std::string::npos) used += fmt::format("{:08x}\n", sum);
  }
  return std::stoull(checksum(text + used), nullptr, 16);
}

}  // namespace etch::importer
