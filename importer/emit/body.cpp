// Prints the steps of a plan as C++. A long model is split into several functions ("parts"), which
// share their arguments and run-time sizes through a `Frame` struct.
#include "emit/body.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "emit/boundary.hpp"
#include "emit/levels.hpp"
#include "emit/operations.hpp"
#include "graph/layers.hpp"
#include "graph/statements.hpp"
#include "graph/views.hpp"

namespace etch::importer {

namespace {

// Optimisers slow down steeply on long functions.
constexpr int steps_per_part = 16;

class Body final : public Dialect {
 public:
  Body(const Interface& model, Weights& weights)
      : Dialect(model), plan_(model.plan), weights_(weights), identifiers_(model.identifiers) {
    for (const Interface::Tensor& tensor : model.tensors) names_[tensor.value] = tensor.identifier;
    const bool is_short = plan_.own_steps() <= steps_per_part && model.graph.symbols.empty() &&
                          plan_.steps.back().root().as<Undo>() == nullptr;
    frame_ = is_short ? "" : "frame.";
    for (const Step& step : plan_.steps) {
      for (const int buffer : step.writes) ++writers_[plan_.buffers[buffer].value];
    }
  }

  std::string text() {
    for (int index = 0; index < std::ssize(plan_.steps); ++index) add_step(index);
    close_part();

    std::vector<std::string> parameters;
    for (const auto& [type, name] : model_.parameters(Interface::Counts::all)) {
      const bool may_be_unused =
          frame_.empty() && (name == "arena" ? plan_.arena_bytes == 0 : name == "yield");
      parameters.push_back(
          fmt::format("{}{} {}", may_be_unused ? "[[maybe_unused]] " : "", type, name));
    }
    std::string backend = fmt::format("etch::simd::{}", model_.settings.target.backend->type);
    if (model_.has_workers())
      backend = fmt::format("etch::simd::threaded<{}, {}>", backend, model_.settings.workers);
    return fmt::format("namespace {{\n\nusing backend = {};\n{}{}{}\n}}  // namespace\n\n{}{}}}\n",
                       backend, functions_, frame_definition(), parts_,
                       lay_out(fmt::format("{}({}) {{",
                                           has_levels(model_)    ? "static etch::result run_layers"
                                           : model_.graph.stream ? "static etch::result advance"
                                                                 : "etch::result run",
                                           comma_separated(parameters)),
                               0),
                       lay_out(frame_declaration() + entry_ + "return {};", 2));
  }

 private:
  // Whether the step changes a size that a view already declared in this function depends on.
  [[nodiscard]] bool outdates_views(const Step& step) const {
    const std::vector<Symbol*> changed = step.root().operation->defines();
    return !changed.empty() && std::ranges::any_of(declared_, [&](const Value* value) {
      return std::ranges::any_of(value->shape, [&](const Extent& extent) {
        const std::vector<Symbol*> used = extent.symbols();
        return std::ranges::find_first_of(used, changed) != used.end();
      });
    });
  }

  [[nodiscard]] Extent::Naming naming() const {
    return [this](const Symbol& symbol) { return "frame." + model_.symbols.at(&symbol); };
  }

  [[nodiscard]] std::string argument(std::string_view name) const override {
    return frame_ + std::string(name);
  }
  [[nodiscard]] std::string size(const Extent& extent) const override {
    return size_code(extent, naming());
  }
  [[nodiscard]] std::string byte_count(const Extent& bytes) const override {
    return bytes.is_constant() ? bytes.text()
                               : fmt::format("static_cast<std::size_t>({})", size(bytes));
  }
  [[nodiscard]] std::string address(const Buffer& buffer) const override {
    if (buffer.space == Buffer::Space::caller)
      return argument(model_.tensor_of(buffer.value).identifier + "_data");
    return fmt::format("etch::at<{}>({})", cpp_type(buffer.value->type),
                       argument(buffer.space == Buffer::Space::state
                                    ? fmt::format("memory.bytes, {}", buffer.offset)
                                    : model_.place_of(buffer)));
  }
  [[nodiscard]] std::string stop_if(std::string_view condition, status code,
                                    std::string_view where) const override {
    return fail_if(condition, code, where);
  }

  [[nodiscard]] std::string frame_definition() const {
    if (frame_.empty()) return {};
    std::string members;
    for (const auto& [type, name] : model_.parameters())
      members += fmt::format("  {} {};\n", type, name);
    for (const auto& symbol : model_.graph.symbols)
      members += fmt::format("  etch::index_t {} = 0;\n", model_.symbols.at(symbol.get()));
    return fmt::format("\n// What the parts of one call share.\nstruct Frame {{\n{}}};\n", members);
  }

  [[nodiscard]] std::string frame_declaration() const {
    if (frame_.empty()) return {};
    std::vector<std::string> arguments;
    for (const auto& [type, name] : model_.parameters()) arguments.push_back(name);
    return fmt::format("Frame frame{{{}}};\n", comma_separated(arguments));
  }

  void add_to_entry(const std::string& lines) { entry_ += lay_out(lines, 2 * depth_); }

  // A function is named after the layers that it runs or, if it has none, after its first step.
  std::string name_of_part() {
    std::vector<std::string> layers;
    for (const Step* step : part_steps_) {
      if (!step->name.empty()) layers.push_back(step->name);
    }
    if (layers.size() > 1)
      return identifiers_.fresh(fmt::format("run_{}_to_{}", layers.front(), layers.back()));
    if (layers.size() == 1) return identifiers_.fresh("run_" + layers.front());
    const Node& first = part_steps_.front()->root();
    return identifiers_.fresh(first.as<LoadCounter>() != nullptr    ? "load_counters"
                              : first.as<StoreCounter>() != nullptr ? "store_counters"
                                                                    : "find_sizes");
  }

  // Ends the function that is being written, and adds the line that calls it.
  void close_part() {
    if (part_.empty()) return;
    const std::string lines = std::exchange(part_, {});
    if (frame_.empty()) return void(entry_ += lines + '\n');
    const bool can_fail = std::ranges::any_of(
        part_steps_, [](const Step* step) { return step->root().operation->can_fail(); });
    const std::string name = name_of_part();
    parts_ += fmt::format(
        "\nETCH_NOINLINE {} {}({}Frame& frame) {{{}}}\n", can_fail ? "etch::result" : "void", name,
        declared_.empty() ? "[[maybe_unused]] " : "",
        lay_out(lines.substr(0, lines.size() - 1) + (can_fail ? "\nreturn {};" : ""), 2));
    add_to_entry(can_fail
                     ? fmt::format("if (const auto outcome = {}(frame); !outcome.ok()) return {};",
                                   name, has_saved_ ? "undo(frame, outcome)" : "outcome")
                     : name + "(frame);");
    declared_.clear();
    part_steps_.clear();
  }

  // A result has its step's name. A variable that several steps write is named after what it is.
  [[nodiscard]] std::string name_for(const Value* value) {
    const Variable* variable = made_by<Variable>(value);
    if (variable == nullptr) return step_->name;
    if (variable->is_ring()) return step_->name + "_rows";
    if (value == model_.graph.counters) return "counters";
    // With a weights file, the code must not depend on tensor names, which differ between exports.
    if (variable->is_kept())
      return "kept_" + (model_.has_weights_file() ? step_->name : shortened(value->name, 16));
    if (writers_[value] == 1) return step_->name;
    const std::string number = step_->name.substr(step_->name.find_last_not_of("0123456789") + 1);
    const bool is_padding = value->origin != nullptr && value->origin->op == "Pad";
    return (variable->kind != Variable::Kind::assembled ? "variable"
            : is_padding                                ? "padded"
                                                        : "joined") +
           number;
  }

  // The name of a value that has a buffer, declared if this is its first use in the function.
  std::string stored(const Value* value) {
    const auto [entry, is_new] = names_.try_emplace(value);
    if (is_new) entry->second = identifiers_.fresh(name_for(value));
    if (declared_.insert(value).second) {
      const Variable* variable = made_by<Variable>(value);
      const bool read_only = variable != nullptr && variable->kind == Variable::Kind::input;
      const std::string type = view_type((read_only ? "const " : "") + cpp_type(value->type),
                                         *value, plan_[value].order);
      declarations_ += fmt::format("{} {}({}{});\n", type, entry->second,
                                   address(plan_.buffers[plan_[value].buffer]),
                                   bounded_sizes(value->shape, naming()));
    }
    return entry->second;
  }

  // The C++ for a value. A constant is named after the role that it has in `reader`.
  std::string text_of(const Value* value, const Node* reader = nullptr) {
    if (plan_[value].destination != nullptr) return text_of(plan_[value].destination);
    if (value->producer == nullptr) {
      const std::string name = constant_name(value, *reader);
      return model_.has_weights_file() ? fmt::format("{}({}weights)", name, frame_) : name;
    }
    if (plan_[value].fused) return expression_of(*value->producer);
    if (made_by<View>(value) != nullptr) return expression_of(*value->producer, reader);
    return stored(value);
  }

  std::string constant_name(const Value* value, const Node& reader) {
    const std::string stem = step_->name.empty() ? "size" : step_->name;
    const bool has_parameters = reader.as<Conv>() != nullptr && is_integer_layer(reader);
    if (has_parameters && value == reader.inputs[2]) return {};
    if (has_parameters && value == reader.inputs[1])
      return weights_.name_of(value, stem, reader.inputs[2]);
    if (reader.operation->role() == Role::producer) return weights_.name_of(value, stem);
    const Map* map = reader.as<Map>();
    const char* role = is_integer_layer(reader) && value->rank() == 1 ? "_table" : "_constant";
    if (map != nullptr && map->function == Fn::add) role = "_bias";
    if (map != nullptr && map->function == Fn::multiply) role = "_scale";
    return weights_.name_of(value, stem + role);
  }

  std::string place_of(const Constant& number, const Node& reader) {
    return fmt::format("{}weights, {}", frame_, weights_.offset_of(number, reader));
  }

  std::string number_of(const Value* number, const Node& reader) {
    if (!number->varies) return literal(*number->constant);
    return library_call("value_at", {cpp_type(number->type)},
                        {place_of(*number->constant, reader)});
  }

  Operands operands_of(const Node& node, const Node* reader = nullptr) {
    Operands operands{{}, {}, {}, {}, naming()};
    if (model_.has_weights_file())
      operands.place_of_number = [this, &node](const Constant& number) {
        return place_of(number, node);
      };
    for (const Value* input : node.inputs) {
      const bool is_number = input->producer == nullptr && input->rank() == 0;
      operands.inputs.push_back(is_number && takes_literals(node)
                                    ? number_of(input, node)
                                    : text_of(input, reader != nullptr ? reader : &node));
    }
    if (const Composite* function = node.as<Composite>()) {
      const auto [known, is_new] =
          defined_.try_emplace(define(*function, node.inputs.size(), ""),
                               fmt::format("Function{}", defined_.size() + 1));
      if (is_new)
        functions_ += '\n' + lay_out(define(*function, node.inputs.size(), known->second), 0);
      operands.function = known->second;
    }
    return operands;
  }

  std::string expression_of(const Node& node, const Node* reader = nullptr) {
    return spell(node, operands_of(node, reader));
  }

  std::string scratch_of(const Step& step) const {
    const std::string workers = model_.has_workers() ? frame_ + "workers" : "";
    if (step.scratch < 0)
      return fmt::format("etch::scratch<0>{{{}}}", workers.empty() ? "" : "nullptr, " + workers);
    const Buffer& buffer = plan_.buffers[step.scratch];
    return fmt::format("etch::scratch_at<{}>({}{}{})", buffer.bytes, frame_,
                       model_.place_of(buffer), workers.empty() ? "" : ", " + workers);
  }

  std::string statement_of(const Step& step) {
    const Node& root = step.root();
    const bool stores = root.as<Store>() != nullptr;
    if (root.operation->role() == Role::statement && !stores) {
      for (const Symbol* symbol : root.operation->defines()) {
        if (!root.outputs.empty())
          declarations_ += fmt::format("{} = {};\n", naming()(*symbol), symbol->highest);
      }
      Operands operands = operands_of(root);
      for (const Value* output : root.outputs) operands.outputs.push_back(text_of(output));
      operands.scratch = scratch_of(step);
      return spell(root, operands);
    }
    const std::string expression = expression_of(root);
    const bool needs_scratch = step.scratch >= 0 || model_.has_workers();
    const bool in_place = root.as<Conv>() != nullptr &&
                          plan_.buffers[step.writes[0]].overwrites >= 0 &&
                          plan_[root.output()].destination == nullptr;
    const bool is_scalar = std::ranges::any_of(
        step.nodes, [&](const Node* node) { return needs_scalar_unit(*node, model_.settings); });
    return fmt::format("etch::assign{}<{}>({}, {}{});", in_place ? "_in_place" : "",
                       is_scalar ? "etch::simd::portable" : "backend", text_of(step.result()),
                       expression, needs_scratch ? ", " + scratch_of(step) : "");
  }

  // Whether the step is a copy whose source and destination were given the same memory.
  [[nodiscard]] bool does_nothing(const Step& step) const {
    const bool copies = step.root().as<Store>() != nullptr || step.root().as<Copy>() != nullptr;
    return copies && step.nodes.size() == 1 && step.reads.size() == 1 &&
           step.reads[0].may_be_overwritten &&
           plan_.buffers[step.writes[0]].overwrites == step.reads[0].buffer;
  }

  // The one-line comment above a step. `etch inspect` has the full list of its ONNX nodes.
  static std::string comment_on(const Step& step) {
    if (step.name.empty()) return {};
    std::string text = fmt::format("// {}: {}", step.name, shortened(step.operations(), 40));
    if (const auto* layer = step.leader().as<WindowLayer>();
        layer != nullptr && layer->window.rank > 0)
      text += fmt::format(", {} window", fmt::join(fields_of(layer->window).front().second, "x"));
    if (const Origin* origin = step.leading_origin(); origin != nullptr && text.size() < 78)
      text += ", from " + shortened(comment_text(origin->name), 89 - text.size());
    return text + '\n';
  }

  void add_step(int index) {
    const Step& step = plan_.steps[index];
    const Node& root = step.root();
    if (root.as<Yield>() != nullptr) {
      part_ += (part_.empty() ? "\n" : "") + spell_boundary(step) + '\n';
      part_steps_.push_back(&step);
    } else if (root.as<Undo>() != nullptr) {
      close_part();
      parts_ += fmt::format(
          "\n// Puts back what a call that has failed had changed.\netch::result undo(Frame& "
          "frame, "
          "etch::result outcome) {{\n{}}}\n",
          lay_out(spell_boundary(step) + "\nreturn outcome;", 2));
    } else if (root.as<Boundary>() != nullptr) {
      close_part();
      add_to_entry(spell_boundary(step));
      has_saved_ = has_saved_ || root.as<Save>() != nullptr;
    } else if (const Control* control = root.as<Control>()) {
      close_part();
      if (control->closes()) --depth_;
      add_to_entry(spell(root, operands_of(root)));
      if (control->opens()) ++depth_;
    } else if (!does_nothing(step)) {
      add_statement(index);
    }
  }

  void add_statement(int index) {
    const Step& step = plan_.steps[index];
    const auto is_statement = [](const Step* each) { return each->root().as<Yield>() == nullptr; };
    if (!frame_.empty() && std::ranges::count_if(part_steps_, is_statement) == steps_per_part)
      close_part();
    step_ = &step;
    const std::string statement = statement_of(step);
    // A run of sizes and counters is one paragraph.
    const bool continues =
        step.name.empty() && !part_steps_.empty() && part_steps_.back()->name.empty();
    part_ += fmt::format("{}{}{}{}\n", continues ? "" : "\n", comment_on(step),
                         std::exchange(declarations_, {}), statement);
    if (model_.options.probes && !step.name.empty())
      part_ += fmt::format("etch_probe({});\n", index);
    part_steps_.push_back(&step);
    if (!frame_.empty() && outdates_views(step)) close_part();
  }

  const Plan& plan_;
  Weights& weights_;
  Identifiers identifiers_;
  std::unordered_map<const Value*, std::string> names_;
  std::unordered_map<const Value*, int> writers_;  // how many steps write each buffer's value
  std::string frame_;  // the prefix of `run`'s parameters: "frame." or nothing

  const Step* step_ = nullptr;  // the step that is being printed
  // the struct name of each Composite, by its definition
  std::map<std::string, std::string> defined_;
  std::string functions_;
  std::string parts_;
  std::string entry_;  // the body of the function that the caller calls
  int depth_ = 0;      // the number of open blocks in `entry_`
  bool has_saved_ = false;

  std::string part_;
  std::vector<const Step*> part_steps_;
  std::set<const Value*> declared_;
  std::string declarations_;  // the views to declare before the current statement
};

}  // namespace

std::string emit_body(const Interface& model, Weights& weights) {
  Body body(model, weights);
  return body.text() + emit_choice_of_level(model, body.stream_functions());
}

}  // namespace etch::importer
