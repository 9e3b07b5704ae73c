#include "plan/cost.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "graph/elementwise.hpp"
#include "graph/layers.hpp"
#include "graph/packing.hpp"
#include "plan/boundary.hpp"

namespace etch::importer {
namespace {

// A desktop's stack depends on its compiler and on the width of its vectors, and the core of the
// portable target is unknown. Those get a generous bound instead of an estimate.
constexpr std::int64_t unmeasured_stack = 64 << 10;
constexpr std::int64_t unknown_core_stack = 8 << 10;
constexpr std::int64_t usual_fused_nodes = 6;
constexpr std::int64_t fused_node_stack = 64;
// For a huge angle, a sine or a cosine calls a routine that works with many digits of pi. Floats
// use etch's own routine, and doubles the C library's.
constexpr std::int64_t range_reduction_stack = 128;
constexpr std::int64_t double_range_reduction_stack = 900;

bool takes_angles(const Node& node) {
  const auto is_periodic = [](Fn function) {
    return function == Fn::sin || function == Fn::cos || function == Fn::tan;
  };
  if (const auto* composite = node.as<Composite>())
    return std::ranges::any_of(composite->steps, is_periodic, &Composite::Step::function);
  return node.as<Map>() != nullptr && is_periodic(node.as<Map>()->function);
}

// The tensors that a step reads from memory.
std::vector<const Value*> operands_of(const Plan& plan, const Step& step) {
  std::vector<const Value*> operands;
  for (const Node* node : step.nodes) {
    for (const Value* input : node->inputs) {
      if (!plan[input].fused && input != step.result()) operands.push_back(input);
    }
  }
  return operands;
}

bool has_epilogue(const Plan& plan, const Step& step) {
  return step.leader().operation->role() == Role::producer &&
         plan.surroundings(step.leader()).has_epilogue;
}

struct InnerLoop {
  std::int64_t length = 1;
  std::int64_t streams = 1;  // the tensors that it loads or stores at each element
};

// The evaluator merges axes into one inner loop for as long as the elements are contiguous in the
// result and in every operand. An operand that is broadcast along all of those axes does not stop
// the merging, and is loaded only once.
InnerLoop inner_loop_of(const Plan& plan, const Step& step) {
  const Value* result = step.result();
  const int rank = result->rank();
  std::vector<const Value*> tensors = operands_of(plan, step);
  std::erase_if(tensors, [&](const Value* tensor) {
    return tensor->rank() != rank || plan[tensor].strides.strides.rank != rank;
  });
  std::vector<int> axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (result->shape[axis].bound() > 1) axes.push_back(axis);
  }
  if (plan[result].strides.strides.rank != rank || axes.empty())
    return {1, std::ssize(tensors) + 1};
  tensors.push_back(result);
  const auto stride = [&](const Value* tensor, int axis) {
    return tensor->shape[axis].bound() > 1 ? plan[tensor].strides.strides[axis] : 0;
  };
  std::ranges::sort(axes, {}, [&](int axis) { return stride(result, axis); });
  const auto advances = [&](const Value* tensor) { return stride(tensor, axes.front()) != 0; };
  InnerLoop loop{1, std::ranges::count_if(tensors, advances)};
  for (const int axis : axes) {
    const auto continues = [&](const Value* tensor) {
      return stride(tensor, axis) == (advances(tensor) ? loop.length : 0);
    };
    if (!std::ranges::all_of(tensors, continues)) break;
    loop.length *= result->shape[axis].bound();
  }
  return loop;
}

bool only_copies(const Step& step) {
  return std::ranges::all_of(step.nodes,
                             [](const Node* node) { return functions_of(*node).empty(); });
}

Work loop_work(const Plan& plan, const Step& step) {
  const double elements = elements_of(step.result());
  const InnerLoop loop = inner_loop_of(plan, step);
  const double accesses = elements * real(loop.streams);
  Work work{{"any loop: calls", 1}};
  if (loop.length == 1) {
    work["any loop: strided loads and stores"] = accesses;
    return work;
  }
  work["any loop: runs"] = elements / real(loop.length);
  if (only_copies(step)) {
    work["any loop: copied bytes"] = real(step.result()->bytes());
  } else {
    work["any loop: loads and stores"] = accesses;
  }
  return work;
}

// A reduction has one loop for contiguous lines, and another for lines that lie side by side.
void count_strided_lines(const Plan& plan, const Node& node, Work& work) {
  const Value* input = node.inputs[0];
  const dims& strides = plan[input].strides.strides;
  for (const std::int64_t axis : listed(node.as<Reduce>()->axes)) {
    if (axis >= strides.rank || (strides[axis] == 1 && input->shape[axis].bound() > 1)) return;
  }
  if (auto term = work.extract(kernel_of(node) + ": inputs"))
    work[kernel_of(node) + ": strided inputs"] = term.mapped();
}

// The spans of memory that an entry check compares. They are listed in a table on the stack.
std::int64_t checked_spans(const Node& node) {
  if (const auto* check = node.as<CheckApart>())
    return check->may_coincide ? 0 : std::ssize(check->spans);
  if (const auto* check = node.as<CheckMoves>()) return std::ssize(check->moves);
  return 0;
}

// The work of a step that computes no tensor: a check on entry, a copy in or out, or bookkeeping.
Work housekeeping_work(const Node& node) {
  if (const double spans = real(checked_spans(node)); spans > 0) {
    const auto* apart = node.as<CheckApart>();
    const double written = apart != nullptr ? real(static_cast<index_t>(apart->written)) : spans;
    const std::string check = apart != nullptr ? "any overlap_check" : "any moves_check";
    return {{check + ": calls", 1},
            {check + ": spans", spans},
            {check + ": pairs", written * (spans - (written + 1) / 2)}};
  }
  if (node.as<CopyPort>() != nullptr) return {{"any port_copy: calls", 1}};
  if (node.as<Save>() != nullptr)
    return {{"any loop: calls", 1}, {"any loop: copied bytes", real(node.output()->bytes())}};
  if (node.as<Undo>() != nullptr) return {};
  return {{node.as<Control>() != nullptr ? "any control: calls" : "any counter: calls", 1}};
}

bool computes_tensor(const Step& step) {
  return !step.writes.empty() && step.result() != nullptr && step.root().as<Boundary>() == nullptr;
}

// Convolution and pooling work channels-last. A planar (NCHW) input or result costs extra.
Work layout_work(const Plan& plan, const Node& layer) {
  const Surroundings around = plan.surroundings(layer);
  const auto is_planar = [](const Value* tensor, const layout& strides) {
    return strides.strides.rank > 1 && tensor->shape[1].bound() > 1 && strides.strides[1] != 1;
  };
  const std::string numbers = is_integer_layer(layer) ? "int8" : "float";
  Work work;
  if (is_planar(layer.inputs[0], around.inputs[0])) {
    // In a chain the input is a whole image or a ring, of which one block reads only some rows.
    const Value* input = layer.inputs[0];
    const double pixels = elements_of(layer.output()) /
                          real(std::max<std::int64_t>(layer.output()->shape[1].bound(), 1));
    const double of_block = 4 * pixels * real(input->shape[1].bound());
    work[numbers + " window: planar inputs"] =
        layer.as<WindowLayer>()->rows ? std::min(of_block, elements_of(input)) : elements_of(input);
  }
  if (is_planar(layer.output(), around.result))
    work[numbers + " window: planar results"] = elements_of(layer.output());
  if (around.has_epilogue) work[numbers + " window: epilogues"] = elements_of(layer.output());
  return work;
}

// Its operand starts at a row that is known only at run time, so it takes the general GEMM, however
// few its rows are.
bool is_matmul_in_chain(const Step& step) {
  return step.repeats > 1 && step.leader().as<MatMul>() != nullptr;
}

// The features of a step that make its kernel's code larger and its stack deeper.
std::vector<std::string> forms_of(const Plan& plan, const Step& step) {
  const Node& leader = step.leader();
  const bool is_layer = leader.operation->role() == Role::producer;
  const std::string family = !is_layer                  ? "any loop"
                             : is_integer_layer(leader) ? "int8 layer"
                                                        : "float layer";
  std::vector<std::string> forms;
  if (has_run_time_sizes(plan, step)) forms.push_back(family + ": bounded");
  if (has_epilogue(plan, step)) forms.push_back(family + ": epilogue");
  if (const auto* window = leader.as<WindowLayer>()) {
    if (window->rows) forms.push_back(family + ": by rows");
    const Work layouts = layout_work(plan, leader);
    if (layouts.size() > (has_epilogue(plan, step) ? 1 : 0)) forms.push_back(family + ": planar");
  }
  if (is_matmul_in_chain(step)) forms.emplace_back("float matmul: by rows");
  if (leader.as<Conv>() != nullptr) {
    const auto* bank = packed_as<kernels::int8::filter_bank>(leader.inputs[1]);
    if (bank != nullptr && bank->kind >= quantised::form::general)
      forms.push_back(family + ": epilogue");
  }
  if (kernel_of(leader) == loop_kernel &&
      inner_loop_of(plan, step).length < step.result()->count().bound())
    forms.push_back(family + ": nested");
  return forms;
}

// Routines that are linked once, however many steps call them.
std::set<std::string> shared_routines(const Plan& plan, const Step& step, Language language) {
  std::string kernel = kernel_of(step.leader());
  // A convolution of one tap does a GEMM's work, but with the routines of any other convolution.
  if (kernel == "float gemm" && step.leader().as<Conv>() != nullptr) kernel = "float conv";
  std::set<std::string> routines;
  // C has each layer's loops written out, and shares only small helpers.
  const bool is_loop = kernel == loop_kernel;
  if (!is_loop)
    routines.insert(language == Language::cpp ? kernel
                                              : kernel.substr(0, kernel.find(' ')) + " helpers");
  if (language == Language::cpp && step.leader().operation->multiply_accumulates(step.leader()) > 0)
    routines.insert(kernel.substr(0, kernel.find(' ')) + " microkernels");
  for (const Value* operand : operands_of(plan, step)) {
    if (is_floating(operand->type) && !only_copies(step)) routines.insert("float arithmetic");
    if (operand->type == DType::float64) routines.insert("double arithmetic");
  }
  if (kernel.starts_with("float") || kernel.starts_with("narrow"))
    routines.insert("float arithmetic");
  for (const Node* node : step.nodes) {
    for (const std::string& family : functions_of(*node)) routines.insert(family);
  }
  return routines;
}

// Steps with the same signature share one instance of a C++ template.
std::string signature_of(const Plan& plan, const Step& step) {
  std::string signature = step.operations() + step.result()->text();
  for (const Value* operand : operands_of(plan, step)) signature += operand->text();
  return signature;
}

std::int64_t local_array_bytes(const Plan& plan, const Settings& settings) {
  std::int64_t most = 0;
  for (const Step& step : plan.steps)
    most = std::max(most, local_array_bytes(step.leader(), settings));
  return most;
}

std::int64_t estimated_stack(const Plan& plan, const Settings& settings) {
  double most = 0;
  for (const Step& step : plan.steps) {
    // A long statement's views are made on the stack. The models that are fitted have none such.
    const std::int64_t further_nodes =
        settings.language == Language::cpp ? std::ssize(step.nodes) - usual_fused_nodes : 0;
    most = std::max(most, cost_of(Resource::stack, stack_work(plan, step, settings), settings) +
                              real(std::max<std::int64_t>(further_nodes, 0) * fused_node_stack));
  }
  return round_up(std::llround(most), 10) + slow_path_stack_bytes(plan);
}

}  // namespace

bool has_run_time_sizes(const Plan& plan, const Step& step) {
  if (step.result() == nullptr) return false;
  return !step.result()->is_static() ||
         !std::ranges::all_of(operands_of(plan, step), &Value::is_static);
}

std::int64_t slow_path_stack_bytes(const Plan& plan) {
  std::int64_t bytes = 0;
  for (const Step& step : plan.steps) {
    for (const Node* node : step.nodes) {
      if (!takes_angles(*node)) continue;
      const bool is_double = node->output()->type == DType::float64;
      bytes = std::max(bytes, is_double ? double_range_reduction_stack : range_reduction_stack);
    }
  }
  return bytes;
}

Work time_work(const Plan& plan, const Step& step, const Settings& settings) {
  Work once;
  if (!computes_tensor(step)) {
    once = housekeeping_work(step.root());
  } else {
    for (const Node* node : step.nodes) add(once, work_of(*node, settings));
    if (has_run_time_sizes(plan, step)) once["any bounded step: calls"] = 1;
    if (kernel_of(step.leader()) == loop_kernel) add(once, loop_work(plan, step));
    if (step.leader().as<WindowLayer>() != nullptr) add(once, layout_work(plan, step.leader()));
    if (is_matmul_in_chain(step)) once["float matmul_block: calls"] = 1;
    if (step.leader().as<Reduce>() != nullptr) count_strided_lines(plan, step.leader(), once);
  }
  Work all;
  add(all, once, static_cast<double>(step.repeats));
  return all;
}

Work stack_work(const Plan& plan, const Step& step, const Settings& settings) {
  // The compiler merges the frames of the steps that it inlines, so a longer model has a larger
  // one.
  Work work{{"any call: frame", 1},
            {"any call: steps", std::min(static_cast<double>(plan.steps.size()), 32.0)}};
  if (const std::int64_t bytes = local_array_bytes(step.leader(), settings); bytes > 0)
    work["any call: array bytes"] = static_cast<double>(bytes);
  // The check's table is often in the frame of the whole call.
  for (const Step& early :
       std::span(plan.steps).first(std::min<std::size_t>(plan.steps.size(), 8))) {
    if (const std::int64_t spans = checked_spans(early.root()); spans > 0)
      work["any call: checked spans"] += real(spans);
  }
  if (!computes_tensor(step)) return work;
  // A MatMul takes the path of a GEMM at some sizes, whatever its own kernel is.
  work[(step.leader().as<MatMul>() != nullptr ? "float gemm" : kernel_of(step.leader())) +
       ": frame"] = 1;
  for (const std::string& form : forms_of(plan, step)) work[form] = 1;
  for (const Node* node : step.nodes) {
    for (const std::string& family : functions_of(*node))
      work[family.starts_with("double") ? "double function: call" : "float function: call"] = 1;
  }
  return work;
}

Work code_work(const Plan& plan, const Settings& settings) {
  Work work{{"any call: entry", 1}};
  std::set<std::string> instances;
  for (const Step& step : plan.steps) {
    const bool writes = computes_tensor(step);
    if (const std::int64_t spans = checked_spans(step.root()); spans > 0)
      work["any call: checked spans"] += real(spans);
    ++work[writes ? "any statement: each" : "any control: each"];
    if (!writes) continue;
    for (const std::string& routine : shared_routines(plan, step, settings.language))
      work[routine + ": shared"] = 1;
    if (has_run_time_sizes(plan, step)) work["any bounded step: shared"] = 1;
    const bool is_new = instances.insert(signature_of(plan, step)).second;
    if (!is_new && settings.language == Language::cpp) {
      ++work["any statement: repeated"];
      continue;
    }
    ++work[kernel_of(step.leader()) + ": instances"];
    for (const std::string& form : forms_of(plan, step)) ++work[form];
    for (const Node* node : step.nodes) {
      for (const std::string& family : functions_of(*node)) ++work[family + ": instances"];
    }
  }
  return work;
}

double cycles_of(const Plan& plan, const Step& step, const Settings& settings) {
  return cost_of(Resource::time, time_work(plan, step, settings), settings);
}

double cycles_of(const Plan& plan, const Settings& settings) {
  double cycles = 0;
  for (const Step& step : plan.steps) cycles += cycles_of(plan, step, settings);
  return cycles;
}

Estimates estimates_for(const Plan& plan, const Settings& settings) {
  if (!settings.target.counts_stack_and_code) return {};
  const double code = cost_of(Resource::code, code_work(plan, settings), settings);
  return {estimated_stack(plan, settings), round_up(std::llround(code), 100)};
}

std::int64_t call_stack_bytes(const Plan& plan, const Settings& settings) {
  if (settings.target.counts_stack_and_code) return estimated_stack(plan, settings);
  const bool has_wide_tiles = settings.target.backend->has_caches;
  return (has_wide_tiles ? unmeasured_stack : unknown_core_stack) +
         local_array_bytes(plan, settings);
}

}  // namespace etch::importer
