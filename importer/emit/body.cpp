#include "emit/body.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "emit/levels.hpp"
#include "emit/operations.hpp"
#include "emit/stream_functions.hpp"
#include "emit/weights_file.hpp"
#include "emit/yields.hpp"
#include "graph/layers.hpp"
#include "graph/statements.hpp"
#include "graph/views.hpp"

namespace etch::importer {

namespace {

// Optimisers slow down steeply on long functions.
constexpr int steps_per_part = 16;

class Body {
 public:
  Body(const Interface& model, Weights& weights)
      : model_(model), plan_(model.plan), weights_(weights), identifiers_(model.identifiers) {
    for (const Interface::Tensor& tensor : model.tensors) names_[tensor.value] = tensor.identifier;
    const bool is_short = std::ssize(plan_.steps) <= steps_per_part && model.graph.symbols.empty();
    frame_ = is_short ? "" : "frame.";
  }

  std::string text() {
    std::string steps;
    int depth = 0;
    for (int index = 0; index < std::ssize(plan_.steps); ++index) {
      const Step& step = plan_.steps[index];
      if (const Control* control = step.root().as<Control>()) {
        steps += close_part(depth);
        if (control->closes()) --depth;
        steps += lay_out(spell(step.root(), operands_of(step.root())), 2 * depth);
        if (control->opens()) ++depth;
        continue;
      }
      add_step(index);
      if (!frame_.empty() && (++part_length_ == steps_per_part || outdates_views(step)))
        steps += close_part(depth);
    }
    steps += frame_.empty() ? part_ : close_part(depth);

    std::vector<std::string> parameters;
    for (const auto& [type, name] : model_.parameters(model_.graph.stream.has_value())) {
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
                                           : model_.graph.stream ? "etch::result flush"
                                                                 : "etch::result run",
                                           comma_separated(parameters)),
                               0),
                       lay_out(entry() + steps + exit() + "return {};", 2));
  }

 private:
  // Whether the step changes a size with which a view of this part has been declared.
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
  [[nodiscard]] std::string byte_count(const Value& value) const {
    const Extent bytes = value.count() * size_of(value.type);
    return bytes.is_constant()
               ? bytes.text()
               : fmt::format("static_cast<std::size_t>({})", size_code(bytes, naming()));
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

  [[nodiscard]] std::string entry() const {
    std::string text;
    std::vector<std::string> arguments;
    for (const auto& [type, name] : model_.parameters()) arguments.push_back(name);
    if (!frame_.empty())
      text += fmt::format(
          "{}Frame frame{{{}}};\n",
          plan_.arena_bytes == 0 || model_.settings.io_in_arena ? "[[maybe_unused]] " : "",
          comma_separated(arguments));
    for (const auto& symbol : model_.graph.given_sizes) {
      const std::string& name = model_.symbols.at(symbol.get());
      text += fail_if(fmt::format("!etch::set_size(frame.{0}, actual.{0}, {1}, {2})", name,
                                  symbol->lowest, symbol->highest),
                      status::size_past_bound, range_rule(*symbol)) +
              '\n';
    }
    if (const auto& stream = model_.graph.stream) {
      text += fail_if(fmt::format("!etch::set_size({}, steps, 0, {})", naming()(*stream->steps),
                                  stream->chunk),
                      status::size_past_bound, range_rule(*stream->steps)) +
              '\n';
    }
    if (model_.graph.weights_vary) {
      text +=
          "if (const auto outcome = etch::glance_at_weights(weights, weights::format); "
          "!outcome.ok()) return outcome;\n";
    }
    return text + overlap_check() + (model_.settings.io_in_arena ? moves_in() : "");
  }

  // An output's size is not known yet, so it counts at its bound.
  [[nodiscard]] std::string bytes_at_entry(const Interface::Tensor& tensor) const {
    return tensor.is_input ? byte_count(*tensor.value) : std::to_string(tensor.value->bytes());
  }

  [[nodiscard]] std::string overlap_check() const {
    const auto [all, written] = model_.ranges(
        "&memory, sizeof memory", [&](const auto& tensor) { return bytes_at_entry(tensor); });
    if (written == 0) return {};
    return fail_if(
               fmt::format("etch::any_overlap({{{{{}}}}}, {})", fmt::join(all, "}, {"), written),
               status::invalid_value, Interface::Ranges::rule) +
           '\n';
  }

  [[nodiscard]] std::string moves_in() const {
    std::string checks;
    std::string copies;
    for (const bool inputs : {true, false}) {
      std::vector<std::string> moves;
      for (const Interface::Tensor& tensor : model_.tensors) {
        if (tensor.is_input != inputs) continue;
        const std::string move =
            inputs ? fmt::format("{}, {}_data, {}", address(tensor.value, ""), tensor.identifier,
                                 bytes_at_entry(tensor))
                   : fmt::format("{}_data, {}, {}", tensor.identifier, address(tensor.value, ""),
                                 bytes_at_entry(tensor));
        moves.push_back('{' + move + '}');
        if (inputs) copies += fmt::format("etch::move_bytes({});\n", move);
      }
      if (moves.size() < 2) continue;
      checks += fail_if(fmt::format("etch::any_clash({{{}}})", comma_separated(moves)),
                        status::invalid_value, "a tensor is given in the place of another") +
                '\n';
    }
    return checks + copies;
  }

  [[nodiscard]] std::string exit() const {
    std::string text = "\n";
    for (const Interface::Tensor& tensor : model_.tensors) {
      if (tensor.is_input) continue;
      if (model_.settings.io_in_arena) {
        text += fmt::format("etch::move_bytes({}_data, {}, {});\n", tensor.identifier,
                            address(tensor.value, ""), byte_count(*tensor.value));
      }
      for (int axis = 0; !tensor.value->is_static() && axis < tensor.value->rank(); ++axis) {
        text += fmt::format("actual.{}_shape[{}] = {};\n", tensor.identifier, axis,
                            size_code(tensor.value->shape[axis], naming()));
      }
    }
    return text;
  }

  // Ends the function that is being written, and gives the line that calls it.
  std::string close_part(int depth) {
    if (part_.empty()) return {};
    const std::string name = fmt::format("part{}", ++part_count_);
    parts_ += fmt::format(
        "\nETCH_NOINLINE {} {}({}Frame& frame) {{{}}}\n", part_can_fail_ ? "etch::result" : "void",
        name, declared_.empty() ? "[[maybe_unused]] " : "",
        lay_out(part_.substr(0, part_.size() - 1) + (part_can_fail_ ? "\nreturn {};" : ""), 2));
    const std::string call =
        part_can_fail_
            ? fmt::format("if (const auto outcome = {}(frame); !outcome.ok()) return outcome;",
                          name)
            : name + "(frame);";
    part_.clear();
    declared_.clear();
    part_length_ = 0;
    part_can_fail_ = false;
    return lay_out(call, 2 * depth);
  }

  [[nodiscard]] std::string address(const Value* value, const std::string& frame) const {
    const Buffer& buffer = plan_.buffers[plan_[value].buffer];
    if (buffer.space == Buffer::Space::caller)
      return fmt::format("{}{}_data", frame, names_.at(value));
    return fmt::format("etch::at<{}>({}{})", cpp_type(value->type), frame,
                       buffer.space == Buffer::Space::state
                           ? fmt::format("memory.bytes, {}", buffer.offset)
                           : model_.place_of(buffer));
  }

  // A result has its step's name. A variable that several steps write is named after what it is.
  [[nodiscard]] std::string name_for(const Value* value) const {
    const Variable* variable = made_by<Variable>(value);
    if (variable == nullptr) return step_->name;
    if (variable->kind == Variable::Kind::ring || variable->kind == Variable::Kind::kept_ring)
      return step_->name + "_rows";
    if (variable->kind == Variable::Kind::state)
      return "kept_" + (model_.graph.weights_vary ? step_->name : shortened(value->name, 16));
    const std::string number = step_->name.substr(step_->name.find_last_not_of("0123456789") + 1);
    return (variable->kind == Variable::Kind::assembled ? "concat" : "variable") + number;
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
      declarations_ += fmt::format("{} {}({}{});\n", type, entry->second, address(value, frame_),
                                   bounded_sizes(value->shape, naming()));
    }
    return entry->second;
  }

  // `reader` tells what a constant is to be called.
  std::string text_of(const Value* value, const Node* reader = nullptr) {
    if (plan_[value].destination != nullptr) return text_of(plan_[value].destination);
    if (value->producer == nullptr) {
      const std::string name = constant_name(value, *reader);
      return model_.graph.weights_vary ? fmt::format("{}({}weights)", name, frame_) : name;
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

  std::string number_of(const Constant& number, const Node& reader) {
    const DType type = number.type();
    if (!model_.graph.weights_vary || !is_stored_number(type)) return literal(number);
    return library_call("value_at", {cpp_type(type)}, {place_of(number, reader)});
  }

  Operands operands_of(const Node& node, const Node* reader = nullptr) {
    Operands operands{{}, {}, {}, {}, naming()};
    if (model_.graph.weights_vary)
      operands.place_of_number = [this, &node](const Constant& number) {
        return place_of(number, node);
      };
    for (const Value* input : node.inputs) {
      const bool is_number = input->producer == nullptr && input->rank() == 0;
      operands.inputs.push_back(is_number && takes_literals(node)
                                    ? number_of(*input->constant, node)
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
    const bool is_scalar = std::ranges::any_of(step.nodes, [&](const Node* node) {
      return needs_scalar_unit(*node, model_.graph, model_.settings);
    });
    return fmt::format("etch::assign{}<{}>({}, {}{});", in_place ? "_in_place" : "",
                       is_scalar ? "etch::simd::portable" : "backend", text_of(step.result()),
                       expression, needs_scratch ? ", " + scratch_of(step) : "");
  }

  // A copy into the very memory that it reads.
  [[nodiscard]] bool does_nothing(const Step& step) const {
    const bool copies = step.root().as<Store>() != nullptr || step.root().as<Copy>() != nullptr;
    return copies && step.nodes.size() == 1 && step.reads.size() == 1 &&
           step.reads[0].may_be_overwritten &&
           plan_.buffers[step.writes[0]].overwrites == step.reads[0].buffer;
  }

  // One line. `etch inspect` lists all of a layer's nodes.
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
    if (does_nothing(step)) return;
    step_ = &step;
    const std::string statement = statement_of(step);
    part_ +=
        fmt::format("\n{}{}{}\n", comment_on(step), std::exchange(declarations_, {}), statement);
    if (model_.options.probes) part_ += fmt::format("etch_probe({});\n", index);
    has_changed_state_ = has_changed_state_ || changes_state(plan_, step);
    if (model_.settings.yields && !step.name.empty() && !has_changed_state_) {
      part_ += fail_if(fmt::format("{0}yield.call({0}yield.self) != 0", frame_), status::cancelled,
                       step.name) +
               '\n';
      part_can_fail_ = true;
    }
    part_can_fail_ = part_can_fail_ || step.root().operation->can_fail();
  }

  const Interface& model_;
  const Plan& plan_;
  Weights& weights_;
  Identifiers identifiers_;
  std::unordered_map<const Value*, std::string> names_;
  std::string frame_;  // what comes before the name of one of `run`'s parameters

  const Step* step_ = nullptr;                  // that is being written
  std::map<std::string, std::string> defined_;  // the names of functions, by their definitions
  std::string functions_;
  std::string parts_;
  int part_count_ = 0;

  std::string part_;
  int part_length_ = 0;
  bool part_can_fail_ = false;
  bool has_changed_state_ = false;
  std::set<const Value*> declared_;
  std::string declarations_;  // those that the statement at hand needs
};

}  // namespace

std::string emit_body(const Interface& model, Weights& weights) {
  return Body(model, weights).text() + emit_choice_of_level(model, emit_stream_functions(model));
}

}  // namespace etch::importer
