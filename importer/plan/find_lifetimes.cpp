// Liveness analysis. It groups the nodes into steps, and gives each stored value a buffer that is
// live from its first write to its last use. Where a step is the last use of an operand, and it is
// safe, the step's result is written over that operand.
#include <algorithm>

#include "graph/statements.hpp"
#include "graph/views.hpp"
#include "plan/c_scratch.hpp"
#include "plan/row_accesses.hpp"

namespace etch::importer {

namespace {

class Lifetimes {
 public:
  Lifetimes(const Settings& settings, Plan& plan) : settings_(settings), plan_(plan) {}

  void add(const Node& node) {
    const Role role = node.operation->role();
    if (role == Role::view || (!node.outputs.empty() && plan_[node.output()].fused)) return;
    for (const Value* output : node.outputs) {
      if (role == Role::variable && chain_ >= 0) declared_in_chain_.insert(output);
      if (plan_[output].destination == nullptr && role == Role::variable) declare(output);
    }
    if (role == Role::variable) return;

    Step step;
    step.repeats = blocks_.empty() ? 1 : blocks_.back().runs;
    const bool stores = node.as<Store>() != nullptr;
    const Values written = stores ? Values{node.inputs[0]} : node.outputs;
    gather(step, node, written.empty() ? nullptr : written.front());
    for (const Value* value : written) step.writes.push_back(touch(plan_.owner(value)));
    std::int64_t scratch = 0;
    for (const Node* part : step.nodes) {
      const Surroundings around = plan_.surroundings(*part);
      scratch += uses_library() ? part->operation->scratch_bytes(*part, around, settings_)
                                : scratch_in_c(*part, around, settings_);
    }
    if (scratch > 0) {
      step.scratch = static_cast<int>(plan_.buffers.size());
      plan_.buffers.push_back({nullptr, Buffer::Space::arena, scratch, now(), now()});
    }
    if (const Control* control = node.as<Control>()) track(*control);
    plan_.steps.push_back(std::move(step));
  }

  void finish(const Graph& graph) {
    for (const Port& port : graph.outputs) plan_.buffers[touch(port.value)].last = now();
    for (const Port& port : graph.inputs) {
      if (!settings_.reuse_inputs && port.value->producer != nullptr)
        plan_.buffers[plan_[port.value].buffer].last = now();
    }
    for (int index = 0; index < now(); ++index) overwrite_operand(index);
    for (const auto& [begin, end] : chains_) overwrite_chain_input(begin, end);
  }

 private:
  struct Block {
    bool repeats;
    int begin;
    std::int64_t runs;  // the most times that its steps run, if it is in a chain's stage
    std::vector<int> outer_buffers;
  };

  [[nodiscard]] bool uses_library() const { return settings_.language == Language::cpp; }
  [[nodiscard]] int now() const { return static_cast<int>(plan_.steps.size()); }

  // Creates the buffers of variables that are live before their first write: inputs, state, and
  // variables that a loop updates.
  void declare(const Value* variable) {
    const Variable::Kind kind = made_by<Variable>(variable)->kind;
    if (kind != Variable::Kind::input && !made_by<Variable>(variable)->is_kept() &&
        kind != Variable::Kind::mutated)
      return;
    Buffer& buffer = plan_.buffers[touch(variable)];
    if (kind != Variable::Kind::mutated) buffer.first = -1;
  }

  // Records a use of `owner` at the current step, and returns its buffer, creating one if need be.
  int touch(const Value* owner) {
    int& index = plan_[owner].buffer;
    if (index < 0) {
      Buffer::Space space = Buffer::Space::arena;
      int first = now();
      if (const Variable* variable = made_by<Variable>(owner)) {
        const bool is_port =
            variable->kind == Variable::Kind::input || variable->kind == Variable::Kind::output;
        if (is_port && !settings_.io_in_arena) space = Buffer::Space::caller;
        if (variable->is_kept()) space = Buffer::Space::state;
        if (chain_ >= 0 && !declared_in_chain_.contains(owner)) first = chain_;
      }
      index = static_cast<int>(plan_.buffers.size());
      plan_.buffers.push_back({owner, space, owner->bytes(), first, now()});
    }
    Buffer& buffer = plan_.buffers[index];
    buffer.last = std::max(buffer.last, now());
    // A buffer from before a loop stays live to the loop's end, since the next iteration needs it.
    const auto loop = std::ranges::find_if(
        blocks_, [&](const Block& block) { return block.repeats && block.begin >= buffer.first; });
    if (loop != blocks_.end()) loop->outer_buffers.push_back(index);
    return index;
  }

  void track(const Control& control) {
    const std::int64_t runs = control.kind == Control::Kind::begin_stage ? control.condition.bound()
                              : blocks_.empty()                          ? 1
                                                                         : blocks_.back().runs;
    if (!control.closes()) blocks_.push_back({control.repeats(), now(), runs, {}});
    if (control.kind == Control::Kind::begin_chain) chain_ = now();
    if (control.opens()) return;
    for (const int index : blocks_.back().outer_buffers) plan_.buffers[index].last = now();
    if (blocks_.back().begin == chain_) chains_.emplace_back(std::exchange(chain_, -1), now());
    blocks_.pop_back();
  }

  // Whether `result` can be written over `value`: both fill their buffers contiguously in the same
  // axis order and, unless `any_shape`, have the same shape.
  [[nodiscard]] bool can_overwrite(const Value* value, const Value* result, bool any_shape) const {
    if (result == nullptr || plan_[result].destination != nullptr ||
        made_by<View>(result) != nullptr)
      return false;
    const Value* source = value;
    while (made_by<Rearrange>(source) != nullptr || made_by<Reshape>(source) != nullptr ||
           made_by<Reinterpret>(source) != nullptr)
      source = source->producer->inputs[0];
    return plan_.owner(source) == source && value->type == result->type &&
           (any_shape || value->shape == result->shape) &&
           rules::is_dense(plan_[value].strides, value->declared(), plan_[result].order);
  }

  // Adds `node` and everything fused into it to the step, and records their reads. `result` is the
  // step's result, or null below an operation that is not safe to run in place.
  void gather(Step& step, const Node& node, const Value* result) {
    for (int index = node.as<Store>() != nullptr ? 1 : 0; index < std::ssize(node.inputs);
         ++index) {
      const Value* input = node.inputs[index];
      const bool in_place =
          uses_library() && index == 0 && result != nullptr && !node.outputs.empty() &&
          result == node.output() &&
          node.operation->works_in_place(node, plan_.surroundings(node), settings_);
      const Value* aligned = in_place || node.operation->may_overwrite(index) ? result : nullptr;
      if (plan_[input].fused) {
        gather(step, *input->producer, aligned);
      } else if (const Value* owner = plan_.owner(input); owner->producer != nullptr) {
        step.reads.push_back({touch(owner), can_overwrite(input, aligned, in_place)});
      }
    }
    step.nodes.push_back(&node);
  }

  void overwrite_operand(int index) {
    const Step& step = plan_.steps[index];
    if (step.writes.empty()) return;
    Buffer& written = plan_.buffers[step.writes.front()];
    if (written.space != Buffer::Space::arena || written.first != index) return;
    for (const Access& candidate : step.reads) {
      const Buffer& read = plan_.buffers[candidate.buffer];
      const bool is_safe = std::ranges::all_of(step.reads, [&](const Access& other) {
        return other.buffer != candidate.buffer || other.may_be_overwritten;
      });
      if (read.space == Buffer::Space::arena && read.last == index && is_safe) {
        written.overwrites = candidate.buffer;
        return;
      }
    }
  }

  // Lets a chain's largest result overwrite its largest input that has no later use. The result
  // starts `lead` bytes before the input, just far enough that no row is overwritten before its
  // last read.
  void overwrite_chain_input(int begin, int end) {
    int result = -1;
    int input = -1;
    const auto keep_larger = [&](int& best, int index) {
      const Buffer& buffer = plan_.buffers[index];
      if (buffer.space == Buffer::Space::arena &&
          (best < 0 || buffer.bytes > plan_.buffers[best].bytes))
        best = index;
    };
    for (const Step& step : std::span(plan_.steps).subspan(begin, end - begin)) {
      for (const int index : step.writes) {
        if (plan_.buffers[index].first == begin && plan_.buffers[index].last > end)
          keep_larger(result, index);
      }
      for (const Access& read : step.reads) {
        const Buffer& buffer = plan_.buffers[read.buffer];
        if (buffer.first < begin && buffer.last == end) keep_larger(input, read.buffer);
      }
    }
    if (result < 0 || input < 0) return;
    Buffer& written = plan_.buffers[result];
    std::int64_t reached = 0;
    std::int64_t lead = 0;
    simulate_chain(plan_, begin, [&](const RowAccess& access) {
      if (access.buffer == result && access.writes) reached = std::max(reached, access.end_byte);
      if (access.buffer == input) lead = std::max(lead, reached - access.first_byte);
    });
    lead = round_up(lead, settings_.target.backend->alignment);
    if (lead >= written.bytes) return;
    written.overwrites = input;
    written.lead = lead;
  }

  const Settings& settings_;
  Plan& plan_;
  std::vector<Block> blocks_;
  int chain_ = -1;  // the first step of the open chain, or -1
  std::vector<std::pair<int, int>> chains_;
  std::set<const Value*> declared_in_chain_;
};

}  // namespace

void find_lifetimes(const Graph& graph, const Settings& settings, Plan& plan) {
  Lifetimes lifetimes(settings, plan);
  for (const Node& node : graph.nodes) lifetimes.add(node);
  lifetimes.finish(graph);
}

}  // namespace etch::importer
