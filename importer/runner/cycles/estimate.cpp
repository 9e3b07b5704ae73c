// Joins the tracer's counts with a disassembly, and times each pair of consecutive blocks.
#include "runner/cycles/estimate.hpp"

#include <algorithm>
#include <sstream>

#include "base/error.hpp"
#include "runner/cycles/timings.hpp"
#include "runner/harness/protocol.h"
#include "runner/process.hpp"

namespace etch::importer {

namespace {

constexpr const char* disassembler = "arm-none-eabi-objdump";

using Code = std::map<std::uint64_t, Instruction>;

struct Block {
  std::uint64_t address = 0;
  std::size_t instructions = 0;
};

// tracer/tracer.cpp describes the file.
struct Trace {
  struct Edge {
    std::size_t mark = 0;
    std::int64_t count = 0;
    Block from;
    Block to;
  };
  std::vector<Edge> edges;
  std::map<std::size_t, std::int64_t> flash_reads;

  explicit Trace(const fs::path& file) {
    std::istringstream words(read_file(file));
    Edge edge;
    for (std::string kind; words >> kind >> edge.mark >> edge.count;) {
      if (kind == "reads") {
        flash_reads[edge.mark] = edge.count;
        continue;
      }
      words >> edge.from.address >> edge.from.instructions >> edge.to.address >>
          edge.to.instructions;
      edges.push_back(edge);
    }
  }
};

// Up to the last block that ran, since the weights come after the code.
Code disassemble(const fs::path& program, const Trace& trace, const TemporaryFolder& folder) {
  std::uint64_t end = 0;
  for (const Trace::Edge& edge : trace.edges)
    end = std::max(end, edge.to.address + 4 * edge.to.instructions);
  const Finished listing =
      run_process({find_program(disassembler)->string(), "-d", "-marmv8.1-m.main",
                   fmt::format("--stop-address={}", end), program.string()},
                  folder);
  if (!listing.succeeded) refuse("{} failed ({})\n{}", disassembler, listing.how, listing.output);
  return parse_disassembly(listing.output);
}

// Gives the address after the block.
std::uint64_t append(std::vector<Executed>& path, const Code& code, Block block) {
  for (; block.instructions > 0; --block.instructions) {
    const auto found = code.find(block.address);
    if (found == code.end())
      refuse("{} shows no instruction at {:#x}, which ran", disassembler, block.address);
    path.push_back({&found->second});
    block.address += found->second.bytes;
  }
  return block.address;
}

// A block is timed together with its predecessor, so that overlaps and stalls cross the boundary.
// The branch between them is charged here, where it is known whether it was taken.
std::int64_t cycles_of(const Trace::Edge& edge, const Code& code, std::string_view core,
                       int wait_states) {
  std::vector<Executed> path;
  const bool jumps = append(path, code, edge.from) != edge.to.address && !path.empty();
  const std::int64_t before = cycles_on(core, path);
  if (jumps) path.back().jumps = true;
  append(path, code, edge.to);
  return cycles_on(core, path) - before + (jumps ? wait_states : 0);
}

fs::path tracer() {
  return resource_folder().parent_path().parent_path() / "lib" / "etch" / "tracer.so";
}

std::string obstacle_to_loading(const Toolchain& tools) {
  if (!fs::exists(tracer())) return fmt::format("{} is missing", tracer().string());
  const Finished help = run_process({tools.emulator.front(), "-help"}, TemporaryFolder());
  if (help.output.find("\n-plugin ") == std::string::npos)
    return fmt::format("{} was built without plug-ins", tools.emulator.front());
  return {};
}

// Through a link, since QEMU would take a comma in the path for the next argument.
std::string tracer_in(const TemporaryFolder& folder) {
  fs::create_symlink(tracer(), folder.path() / "tracer.so");
  return "./tracer.so";
}

}  // namespace

std::string obstacle_to_tracing(const Toolchain& tools, const Image& image) {
  if (!find_program(disassembler)) {
    return fmt::format("cannot find {}: install the Debian package binutils-arm-none-eabi",
                       disassembler);
  }
  if (!image.symbols.contains("etch_marks")) return "the flags strip the program of its symbols";
  return obstacle_to_loading(tools);
}

std::vector<std::string> prepare_trace(const Image& image, int wait_states,
                                       const TemporaryFolder& folder) {
  std::string plugin = tracer_in(folder);
  const auto add = [&](std::string_view name, const Span& span) {
    plugin += fmt::format(",{}={}+{}", name, span.address, span.bytes);
  };
  add("mark", image.symbols.at("etch_mark"));
  add("marks", image.symbols.at("etch_marks"));
  if (wait_states > 0) add("flash", image.sections.at(".text"));
  return {"-plugin", plugin};
}

std::vector<std::string> prepare_alignment_check(const Toolchain& tools,
                                                 const TemporaryFolder& folder) {
  if (!obstacle_to_loading(tools).empty()) return {};
  return {"-plugin", tracer_in(folder)};
}

Cycles estimate_cycles(const fs::path& program, const Image& image, const Toolchain& tools,
                       int wait_states, const TemporaryFolder& folder) {
  const Trace trace(folder.path() / "trace.txt");
  const Code code = disassemble(program, trace, folder);
  const Span harness = image.sections.contains(".harness") ? image.sections.at(".harness") : Span{};
  std::vector<std::int64_t> by_mark(image.symbols.at("etch_marks").bytes);
  for (const Trace::Edge& edge : trace.edges) {
    if (edge.mark == probe_unmeasured_mark || harness.contains(edge.to.address)) continue;
    by_mark.at(edge.mark) += edge.count * cycles_of(edge, code, tools.timings, wait_states);
  }
  for (const auto& [mark, reads] : trace.flash_reads) by_mark.at(mark) += reads * wait_states;
  return {by_mark[probe_whole_call_mark], {by_mark.begin() + probe_first_step_mark, by_mark.end()}};
}

}  // namespace etch::importer
