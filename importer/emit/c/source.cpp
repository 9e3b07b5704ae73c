// Assembles NAME.c: a function for each step of the plan, and the entry point that calls them.
#include "emit/c/source.hpp"

#include <ranges>

#include "emit/boundary.hpp"
#include "emit/c/helpers.hpp"
#include "emit/c/step_writer.hpp"
#include "emit/custom.hpp"
#include "emit/emit.hpp"
#include "emit/lay_out.hpp"
#include "emit/weights_file.hpp"

namespace etch::importer {
namespace {

// These two go around the generated functions.
constexpr std::string_view without_helium = R"(
/* With Helium, Clang 19 can give a gather the wrong stride, and takes NaN to be less than 0. So it
   is kept from using Helium here. */
#if defined(__clang__) && defined(__ARM_FEATURE_MVE)
#pragma clang attribute push(__attribute__((target("no-mve"))), apply_to = function)
#endif
)";
constexpr std::string_view end_without_helium = R"(
#if defined(__clang__) && defined(__ARM_FEATURE_MVE)
#pragma clang attribute pop
#endif
)";

constexpr std::string_view preamble = R"(
#include <math.h>
#include <string.h>

/* Under -mno-unaligned-access, newlib's memcpy still makes unaligned accesses, and its memmove
   makes none. A compiler may turn any loop that copies into a call of memcpy. */
#if defined(__GNUC__) && defined(__thumb2__) && defined(__ELF__) && \
    !defined(__ARM_FEATURE_UNALIGNED)
__asm__(".set memcpy, memmove; .set __aeabi_memcpy, memmove");
__asm__(".set __aeabi_memcpy4, memmove; .set __aeabi_memcpy8, memmove");
#endif

/* MISRA's rule 8.14 forbids it. To keep that rule, define this as nothing. */
#if !defined(ETCH_RESTRICT) && \
    (defined(__GNUC__) || defined(_MSC_VER) || defined(__TI_COMPILER_VERSION__))
#define ETCH_RESTRICT __restrict
#elif !defined(ETCH_RESTRICT)
#define ETCH_RESTRICT
#endif

/* Each step stays a function of its own, so that their stacks do not add up. With only `noinline`,
   GCC 12 takes some copies within the arena to do nothing, and drops their calls. */
#if !defined(ETCH_STEP) && !defined(__clang__) && defined(__GNUC__) && __GNUC__ >= 8
#define ETCH_STEP static __attribute__((noipa))
#elif !defined(ETCH_STEP) && defined(__GNUC__)
#define ETCH_STEP static __attribute__((noinline))
#elif !defined(ETCH_STEP)
#define ETCH_STEP static
#endif
/* For a short loop, and for the innermost loop of a product. */
#if !defined(ETCH_UNROLL) && !defined(__clang__) && defined(__GNUC__) && __GNUC__ >= 8
#define ETCH_UNROLL _Pragma("GCC unroll 8")
#elif !defined(ETCH_UNROLL)
#define ETCH_UNROLL
#endif
#if !defined(ETCH_UNROLL_TWICE) && !defined(__clang__) && defined(__GNUC__) && __GNUC__ >= 8
#define ETCH_UNROLL_TWICE _Pragma("GCC unroll 2")
#elif !defined(ETCH_UNROLL_TWICE)
#define ETCH_UNROLL_TWICE
#endif
#ifndef ETCH_SECTION
#define ETCH_SECTION(name) __attribute__((section(name)))
#endif
/* In an initialiser, tcc cannot negate INFINITY. */
#ifdef __TINYC__
#define ETCH_MINUS_INFINITY (-1e300 * 1e300)
#else
#define ETCH_MINUS_INFINITY (-INFINITY)
#endif
)";

// Steps reuse the arena's bytes for different types, which breaks C's strict aliasing rule: a
// compiler that inlined two steps could reorder their accesses. Standard C cannot forbid inlining.
// So between steps we call through a volatile function pointer. No compiler can know what that call
// does, which makes it a portable compiler barrier.
constexpr std::string_view frame_type = R"(
/* What the steps of one call share. */
typedef struct Frame {{
{}  /* Steps use the same bytes for different types, so this is called between them. It does nothing,
     but since it is volatile a compiler has to assume that it reads and writes all of them. */
  void (*volatile fence)(const struct Frame* frame);
}} Frame;

static void do_nothing(const Frame* frame) {{ (void)frame; }}
)";
constexpr std::string_view fence = "frame->fence(frame);";

// What a step does, and which of the model's nodes it comes from.
std::string description_of(const Step& step) {
  std::string text = shortened(step.operations(), 40);
  if (const Origin* origin = step.leading_origin())
    text += fmt::format(", from the {} node {}", comment_text(origin->op),
                        shortened(comment_text(origin->name), 40));
  // MISRA allows no `//` inside a comment.
  for (std::size_t at = 0; (at = text.find("//", at)) != std::string::npos;) text.insert(++at, " ");
  return text;
}

class Source final : public Dialect {
 public:
  explicit Source(const Interface& model) : Dialect(model), tables_(model) {
    for (std::size_t index = 0; index < model.plan.steps.size(); ++index) add(index);
  }

  [[nodiscard]] std::string text() const {
    const std::string& name = model_.options.name;
    std::string members;
    std::string entry = "Frame own;\nFrame* const frame = &own;\n";
    for (const auto& [type, parameter] : model_.parameters()) {
      members += fmt::format("  {} {};\n", type, parameter);
      entry += fmt::format("frame->{0} = {0};\n", parameter);
    }
    for (const auto& symbol : model_.graph.symbols) {
      members += fmt::format("  ptrdiff_t {};\n", model_.symbols.at(symbol.get()));
      entry += fmt::format("{} = 0;\n", size(Extent(symbol)));
    }
    entry += fmt::format(
        "frame->fence = &do_nothing;\n{}\netch_result outcome = etch_outcome(ETCH_OK, \"\");",
        fence);
    const std::string head = model_.graph.stream
                                 ? fmt::format("static etch_result advance({})",
                                               model_.parameter_list(Interface::Counts::all))
                                 : model_.signature("run", Interface::Counts::none);
    // The caller may access the state's ring counters as another type, so it needs a barrier too.
    const std::string end = model_.graph.counters != nullptr ? fmt::format("  {}\n", fence) : "";
    std::string code =
        fmt::format("{}{}\n{} {{\n{}{}{}  return outcome;\n}}\n{}",
                    model_.has_weights_file() ? c::weights_functions(model_) : "", functions_, head,
                    lay_out(entry, 2), calls_, end, stream_functions());
    if (model_.has_state())
      code += fmt::format(
          "\nvoid {0}_reset({0}_state* memory) {{ (void)memset(memory, 0, sizeof *memory); }}\n",
          name);
    code = c::helpers_for(code) + fmt::format(frame_type, members) + code;
    code = lay_out(c::braced(code), 0);
    code.pop_back();
    return fmt::format(
        "/* Generated by etch. */\n#include \"{}.h\"\n{}{}{}{}{}{}{}", name, preamble,
        model_.has_weights_file() ? "" : fmt::format("\n#include \"{}_weights.h\"\n", name),
        c::custom_declarations(model_),
        model_.options.probes ? "\nvoid etch_probe_in_c(int step);\n" : "", without_helium, code,
        end_without_helium);
  }
  [[nodiscard]] std::string tables() const { return tables_.header(); }
  [[nodiscard]] Contents weights_file() const { return tables_.file(arithmetic_); }

 private:
  [[nodiscard]] std::string argument(std::string_view name) const override {
    return fmt::format("frame->{}", name);
  }
  [[nodiscard]] std::string size(const Extent& extent) const override {
    return c::size_in_c(model_, extent);
  }
  [[nodiscard]] std::string byte_count(const Extent& bytes) const override {
    return bytes.is_constant() ? bytes.text() + 'u' : fmt::format("etch_bytes({})", size(bytes));
  }
  [[nodiscard]] std::string address(const Buffer& buffer) const override {
    return c::address_in_c(model_, buffer);
  }
  [[nodiscard]] std::string stop_if(std::string_view condition, status code,
                                    std::string_view where) const override {
    return stop_with(condition,
                     fmt::format("etch_outcome({}, {})", c_status(code), string_literal(where)));
  }
  [[nodiscard]] std::string stop_with(std::string_view condition,
                                      const std::string& outcome) const {
    return fmt::format("if ({}) return {};", condition,
                       needs_undo_ ? fmt::format("undo(frame, {})", outcome) : outcome);
  }

  // Adds lines to the body of the entry point.
  void call(std::string_view lines) {
    for (const auto line : std::views::split(lines, '\n'))
      calls_ +=
          fmt::format("{:{}}{}\n", "", 2 * depth_, std::string_view(line.begin(), line.end()));
  }

  void call_checked(const std::string& function) {
    call(fmt::format("outcome = {};", function));
    call(stop_with("outcome.code != ETCH_OK", "outcome"));
  }

  void add_control_flow(const Control& control) {
    const std::string count = size(control.condition);
    if (control.closes()) --depth_;
    if (control.closes()) {
      call(control.opens() ? "} else {" : "}");
    } else if (control.counts_ticks()) {
      call(fmt::format("for (ptrdiff_t tick{0} = 0; tick{0} < {1}; ++tick{0}) {{\n  {2} = tick{0};",
                       depth_, count, size(Extent(control.tick))));
    } else if (control.kind == Control::Kind::begin_stage) {
      const std::string since = size(Extent(control.tick) - control.offset);
      const std::string block = size(Extent(control.block));
      const auto by_period = [&](char operation) {
        return c::simplified(fmt::format("({}) {} {}", since, operation, control.period));
      };
      call(fmt::format("{} = {};", block, by_period('/')));
      call(fmt::format("if ({} >= 0 && {}{} < {}) {{", since,
                       control.period == 1 ? "" : by_period('%') + " == 0 && ", block, count));
    } else {
      call(fmt::format("{} ({} != 0) {{", control.repeats() ? "while" : "if", count));
    }
    if (control.opens()) ++depth_;
  }

  void add(std::size_t index) {
    const Step& step = model_.plan.steps[index];
    if (const auto* control = step.root().as<Control>()) return add_control_flow(*control);
    if (step.root().as<Undo>() != nullptr) {
      functions_ += fmt::format(
          "\n/* Puts back what a call that has failed had changed. */\nstatic etch_result "
          "undo(Frame* frame, etch_result outcome) {{\n{}}}\n",
          lay_out(spell_boundary(step) + "\nreturn outcome;", 2));
      return;
    }
    needs_undo_ = needs_undo_ || step.root().as<Save>() != nullptr;
    if (step.root().as<CheckWeights>() != nullptr)
      return call_checked("etch_check_weights_header(weights)");
    if (step.root().as<Boundary>() != nullptr) return call(spell_boundary(step));
    if (const auto* load = step.root().as<LoadCounter>())
      return call(fmt::format("{} = etch_min(etch_max({}, 0), {});", size(Extent(load->symbol)),
                              counter(load->index), load->symbol->highest));
    if (const auto* store = step.root().as<StoreCounter>())
      return call(fmt::format("{} = (int32_t)({});", counter(store->index),
                              store->spelt(size(store->value))));
    add_function(index);
  }

  [[nodiscard]] std::string counter(std::int64_t index) const {
    const Plan& plan = model_.plan;
    return fmt::format("({})[{}]", address(plan.buffers[plan[model_.graph.counters].buffer]),
                       index);
  }

  void add_function(std::size_t index) {
    const Step& step = model_.plan.steps[index];
    c::StepWriter out(model_, step, tables_);
    if (!c::write_routine(out) && !c::write_product(out) && !c::write_layer(out))
      out.finish(out.every_element(step.result()));
    out.close_to(1);
    const std::string name = step.name.empty() ? fmt::format("size{}", index) : step.name;
    std::string body = out.text();
    if (body.find("frame->") == std::string::npos) body += "  (void)frame;\n";
    const bool can_fail =
        step.root().operation->can_fail() && body.find("return etch_outcome(") != std::string::npos;
    functions_ += fmt::format("\n/* {} */\nETCH_STEP {} step_{}({}Frame* frame) {{\n{}{}}}\n",
                              description_of(step), can_fail ? "etch_result" : "void", name,
                              step.root().operation->defines().empty() ? "const " : "", body,
                              can_fail ? "  return etch_outcome(ETCH_OK, \"\");\n" : "");
    arithmetic_ += out.arithmetic();
    if (can_fail) {
      call_checked(fmt::format("step_{}(frame)", name));
    } else {
      call(fmt::format("step_{}(frame);", name));
    }
    if (!step.writes.empty()) call(fence);
    if (model_.options.probes) call(fmt::format("etch_probe_in_c({});", index));
  }

  c::Tables tables_;
  std::string functions_;
  std::string arithmetic_;  // of all the steps
  std::string calls_;
  int depth_ = 1;
  bool needs_undo_ = false;  // whether a failure from here on has to restore the state
};

}  // namespace

Files emit_c(const Interface& model) {
  const std::string& name = model.options.name;
  if (model.has_workers()) refuse("--language c has no --threads");
  const Source source(model);
  Files files = custom_headers(model);
  if (model.has_weights_file()) {
    const Contents& file = files[weights_file_name(model)] = source.weights_file();
    files.merge(emit_headers(model, declare_weights_functions(model, file)));
  } else {
    files[name + "_weights.h"] = source.tables();
    files.merge(emit_headers(model));
  }
  files[name + ".c"] = source.text();
  files[name + ".cmake"] =
      fmt::format(R"(# Generated by etch. Include this file, then link the target {0}.
enable_language(C)

{1}
etch_c_model_library({0} FOLDER "${{CMAKE_CURRENT_LIST_DIR}}" NAME {0})
)",
                  name, read_file(resource_folder() / "cmake" / "c_model_library.cmake"));
  return files;
}

}  // namespace etch::importer
