// Lists what occupies a model's RAM and flash, and words the errors for exceeded budgets.
#include "cli/footprint.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "emit/weights.hpp"

namespace etch::importer {

namespace {

constexpr std::size_t most_listed = 8;

// The steps during which a buffer needs memory of its own, after any that it overwrites is dead.
std::pair<int, int> own_steps(const Plan& plan, const Buffer& buffer) {
  return {
      std::max(buffer.overwrites >= 0 ? plan.buffers[buffer.overwrites].last + 1 : buffer.first, 0),
      buffer.last};
}

int fullest_step(const Plan& plan) {
  const Integers live = plan.live_bytes();
  return static_cast<int>(std::ranges::max_element(live) - live.begin());
}

std::string layer_at(const std::vector<LayerSummary>& layers, std::size_t step) {
  const auto layer = std::ranges::lower_bound(layers, step, {}, &LayerSummary::step);
  return layer == layers.end() ? "" : fmt::format("{} ({})", layer->name, layer->node);
}

void sort_by_size(std::vector<Occupant>& occupants) {
  std::ranges::stable_sort(occupants, std::greater{}, &Occupant::bytes);
}

std::vector<Occupant> constants_of(const Graph& graph) {
  std::vector<Occupant> constants;
  for (const Value* value : distinct_constants(graph))
    constants.push_back({value->name, value->text(), "flash", value->bytes()});
  sort_by_size(constants);
  return constants;
}

}  // namespace

Footprint::Footprint(const Compilation& compilation)
    : layers(summarise_layers(compilation.imported.graph, compilation.plan)),
      flash_bytes(weight_bytes(compilation.imported.graph)),
      peak_step(fullest_step(compilation.plan)),
      peak_layer(layer_at(layers, peak_step)) {
  for (const LayerSummary& layer : layers) multiply_accumulates += layer.multiply_accumulates;
  for (const Buffer& buffer : compilation.plan.buffers) {
    const auto [first, last] = own_steps(compilation.plan, buffer);
    const bool in_arena = buffer.space == Buffer::Space::arena;
    const bool is_scratch = buffer.value == nullptr;
    ram.push_back({is_scratch ? layer_at(layers, first) : buffer.value->name,
                   is_scratch ? "scratch" : buffer.value->text(),
                   in_arena                               ? "arena"
                   : buffer.space == Buffer::Space::state ? "state"
                                                          : "caller",
                   buffer.bytes, buffer.offset, first, last,
                   !in_arena || (first <= peak_step && peak_step <= last)});
  }
  sort_by_size(ram);
}

std::vector<Occupant> Footprint::peak() const {
  std::vector<Occupant> live;
  std::ranges::copy_if(ram, std::back_inserter(live), &Occupant::at_peak);
  return live;
}

std::string listing(const std::vector<Occupant>& occupants) {
  std::string text;
  for (const Occupant& each : std::span(occupants).first(std::min(occupants.size(), most_listed))) {
    text += fmt::format("\n{:>15}  {:<7} {:<28} {}", grouped(each.bytes), each.place,
                        printable(each.type), printable(each.name));
  }
  if (occupants.size() > most_listed)
    text += fmt::format("\n{:>15}  and {} smaller", "", occupants.size() - most_listed);
  return text;
}

void check_address_space(const Compilation& compilation, const Target& target) {
  if (target.address_bits == 64) return;
  const std::int64_t most =
      (std::int64_t{1} << (target.address_bits - 1)) - 1;  // offsets are signed
  const std::int64_t flash = weight_bytes(compilation.imported.graph);
  if (compilation.ram_bytes() + flash <= most) return;
  refuse("the model needs {} bytes of RAM and {} of flash, and on {} the limit is {} together:{}",
         grouped(compilation.ram_bytes()), grouped(flash), target.name, grouped(most),
         listing(Footprint(compilation).peak()));
}

void check_budgets(const Compilation& compilation, const Options& options) {
  const auto [stack, code] = estimates_for(compilation.plan, options.settings);
  // `run` and `verify` are often given flags such as -O0, and their code is not the firmware's.
  const bool counts_code = !options.builds_program;
  // The estimates are meant to be high, but the firmware depends on this answer, so they are
  // trusted only with room to spare. No measurement can help where there is no room at all.
  const auto is_in_doubt = [&](std::optional<std::int64_t> budget, std::int64_t known,
                               std::int64_t estimate) {
    if (!budget || *budget <= known) return false;
    if (options.builds_program) return known + estimate > *budget;
    return options.tools.are_chosen() || known + 2 * estimate > *budget;
  };
  CallCosts costs{{stack}, {code}, {}};
  if (is_in_doubt(options.settings.max_ram, compilation.ram_bytes(), stack) ||
      (counts_code && options.max_flash &&
       is_in_doubt(options.max_flash, weight_bytes(compilation.imported.graph), code)))
    costs = measure_costs(compilation, options);
  check_budgets(compilation, options, costs.stack,
                counts_code ? costs.code : Figure<std::int64_t>{});
}

void check_budgets(const Compilation& compilation, const Options& options,
                   Figure<std::int64_t> stack, Figure<std::int64_t> code) {
  const auto beside = [](Figure<std::int64_t> bytes, std::string_view what) {
    return bytes.value == 0
               ? ""
               : fmt::format(" and {} {} of {}", bytes.is_measured ? "a measured" : "an estimated",
                             grouped(bytes.value), what);
  };
  std::vector<std::string> faults;
  if (options.settings.max_ram &&
      compilation.ram_bytes() + stack.value > *options.settings.max_ram) {
    const Footprint footprint(compilation);
    faults.push_back(fmt::format(
        "the model needs {} bytes of RAM{}, and --max-ram allows {}. At the peak, in {}, it "
        "holds:{}{}",
        grouped(compilation.ram_bytes()), beside(stack, "stack"),
        grouped(*options.settings.max_ram), footprint.peak_layer, listing(footprint.peak()),
        options.settings.reuse_inputs ? "" : "\n--reuse-inputs lets the inputs' memory be reused"));
  }
  if (const Plan& plan = compilation.plan; !plan.fits_regions()) {
    const Footprint footprint(compilation);
    const Region& last = plan.regions.back();
    faults.push_back(
        fmt::format("what the other regions cannot hold needs {} bytes, and --memory {} has {}. At "
                    "the peak, in {}, the model holds:{}",
                    grouped(last.bytes), last.memory.name, grouped(last.memory.bytes),
                    footprint.peak_layer, listing(footprint.peak())));
  }
  if (options.max_flash) {
    const Graph& graph = compilation.imported.graph;
    if (const std::int64_t bytes = weight_bytes(graph); bytes + code.value > *options.max_flash) {
      faults.push_back(fmt::format(
          "the model needs {} bytes of constants{}, and --max-flash allows {}. The largest "
          "constants are:{}",
          grouped(bytes), beside(code, "code"), grouped(*options.max_flash),
          listing(constants_of(graph))));
    }
  }
  if (!faults.empty()) refuse("{}", fmt::join(faults, "\n"));
}

}  // namespace etch::importer
