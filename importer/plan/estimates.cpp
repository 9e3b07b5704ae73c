// The figures are for a Cortex-M4. They were fitted so that none falls short of `etch bench`, over
// some 75 models of every kind.
#include "plan/estimates.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "etch/expr/function.hpp"
#include "graph/packing.hpp"
#include "graph/quantised.hpp"
#include "graph/recurrent.hpp"

namespace etch::importer {
namespace {

// In bytes.
struct Kernel {
  std::int64_t shared_code;  // whatever the number of such layers
  std::int64_t own_code;     // of each whose sizes no earlier one has
  std::int64_t stack;
};

constexpr Kernel int8_layer{3550, 500, 600};
constexpr Kernel int16_layer{1000, 1550, 1150};
constexpr Kernel float_product{6400, 250, 1350};
constexpr Kernel float_convolution{10250, 670, 1550};
constexpr Kernel narrow_layer{2900, 400, 1000};
constexpr Kernel recurrence{1500, 2050, 1300};
constexpr Kernel routine{800, 900, 1000};
constexpr Kernel large_routine{3000, 1500, 1000};  // one that takes scratch, such as an FFT
constexpr Kernel integer_work{2200, 200, 500};
constexpr Kernel pooling{1750, 580, 650};
constexpr Kernel reduction{500, 400, 500};
constexpr Kernel elementwise{50, 130, 250};

constexpr std::int64_t entry_code = 1350;  // with memcpy and the like
constexpr std::int64_t statement_code = 60;
constexpr std::int64_t costly_function_code = 1430;
// What the compiler's and the C library's routines add for doubles, and for each function of them.
constexpr std::int64_t double_code = 3000;
constexpr std::int64_t double_function_code = 3000;
// Run-time sizes take more code in the kernels of layers than in loops.
constexpr std::int64_t bounded_loop_code = 200;
constexpr std::int64_t bounded_layer_code = 1820;
// What an integer layer keeps on the stack for an epilogue, run-time sizes or zero points.
constexpr std::int64_t general_layer_stack = 850;
constexpr std::int64_t spare_stack = 100;
constexpr std::int64_t frame_stack = 250;  // of a model whose statements are in several functions

const Kernel* kernel_of(const Node& node) {
  if (const Conv* conv = node.as<Conv>()) {
    if (is_integer_layer(node))
      return node.inputs[0]->type == DType::int8 ? &int8_layer : &int16_layer;
    if (packed_as<kernels::narrow::matrix_layout>(node.inputs[1]) != nullptr) return &narrow_layer;
    return conv->window.rank > 0 ? &float_convolution : &float_product;
  }
  if (node.as<MatMul>() != nullptr) return &float_product;
  if (const Call* call = node.as<Call>()) {
    if (node.as<Recurrent>() != nullptr) return &recurrence;
    return call->convention.takes_scratch ? &large_routine : &routine;
  }
  if (node.as<Pool>() != nullptr) return &pooling;
  if (is_integer_layer(node)) return &integer_work;
  return node.operation->role() == Role::standalone ? &reduction : &elementwise;
}

bool is_costly(const Node* node) {
  const auto costs = [](Fn function) { return describe(function).cost >= fn::costly / 2; };
  if (const auto* function = node->as<Composite>())
    return std::ranges::any_of(function->steps, costs, &Composite::Step::function);
  return (node->as<Softmax>() != nullptr && is_floating(node->inputs[0]->type)) ||
         (node->as<Map>() != nullptr && costs(node->as<Map>()->function));
}

std::int64_t stack_of(const Step& step, bool is_bounded) {
  const Node& leader = step.leader();
  const Kernel* kernel = kernel_of(leader);
  if (kernel == &recurrence) return kernel->stack + 4 * step.result()->shape.back().bound();
  if (kernel != &int8_layer) return kernel->stack + (is_bounded ? frame_stack : 0);
  const auto* bank = packed_as<kernels::int8::filter_bank>(leader.inputs[1]);
  const bool has_epilogue = &leader != &step.root() && step.root().as<Store>() == nullptr;
  const bool is_general = is_bounded || has_epilogue || bank->kind >= quantised::form::general;
  return kernel->stack + (is_general ? general_layer_stack : 0);
}

}  // namespace

Estimates estimates_for(const Plan& plan, const Settings& settings) {
  if (settings.target.overheads.code_size == 0) return {};
  std::set<const Kernel*> kernels;
  std::set<std::string> compiled;  // what has code already
  std::set<DType> computed;
  std::int64_t code = entry_code;
  std::int64_t stack = elementwise.stack;
  for (const Step& step : plan.steps) {
    if (step.writes.empty()) continue;
    std::string types = step.result()->text();
    bool is_bounded = !step.result()->is_static();
    for (const Node* node : step.nodes) {
      for (const Value* input : node->inputs) {
        types += input->text();
        computed.insert(input->type);
        is_bounded = is_bounded || !input->is_static();
      }
    }
    const Kernel* kernel = kernel_of(step.leader());
    stack = std::max(stack, stack_of(step, is_bounded));
    code += statement_code + (kernels.insert(kernel).second ? kernel->shared_code : 0);
    const bool is_double = step.result()->type == DType::float64;
    if (compiled.insert(fmt::format("{} {}", step.operations(), is_double)).second) {
      code += (is_double ? double_function_code : costly_function_code) *
              std::ranges::count_if(step.nodes, is_costly);
    }
    if (!compiled.insert(step.operations() + types).second) continue;
    const bool is_loop = kernel == &elementwise || kernel == &reduction;
    code += kernel->own_code + (!is_bounded ? 0 : is_loop ? bounded_loop_code : bounded_layer_code);
    if (kernel == &int8_layer && step.leader().as<Conv>()->window.rank > 0)
      code += settings.target.overheads.window_code;
  }
  if (computed.contains(DType::float64)) code += double_code;
  if (computed.contains(DType::float32)) code += settings.target.overheads.float_code;
  stack += spare_stack + settings.target.overheads.further_stack +
           (plan.own_steps() > 16 ? frame_stack : 0);
  return {
      round_up(stack, 50),
      round_up(std::llround(static_cast<double>(code) * settings.target.overheads.code_size), 100)};
}

}  // namespace etch::importer
