// A plug-in for QEMU that counts how often each block of code follows each other. QEMU's own log
// has the same facts, but at a line for every block executed it is many times slower.
//
// Its arguments are spans, as NAME=ADDRESS+BYTES: `mark`, the function that writes to `marks` (see
// harness/protocol.h), and optionally `flash`. It writes trace.txt, whose lines are
//   edge MARK COUNT FROM INSTRUCTIONS TO INSTRUCTIONS
//   reads MARK COUNT        for loads from another line of flash than the one before
//
// It also checks the alignment of Helium's loads and stores. With no arguments, it does only that.
#include <cinttypes>
#include <cstdio>
#include <map>
#include <utility>
#include <vector>

#include "alignment.hpp"
#include "qemu_plugin.hpp"

extern "C" {
// QEMU 9, which brought scoreboards, takes no less than 2. Earlier ones take no more than 1.
[[gnu::visibility("default")]] int qemu_plugin_version =
    qemu_plugin_scoreboard_new != nullptr ? 2 : 1;
}

namespace {

constexpr std::uint64_t flash_line_bytes = 16;

struct Span {
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;

  [[nodiscard]] bool contains(std::uint64_t place) const { return place - address < bytes; }
};

using Place = std::pair<std::uint64_t, std::size_t>;  // an address and a count of instructions

struct Block;
struct Edge {
  const Block* from;
  const Block* to;
  std::uint64_t unmarked = 0;
  std::map<std::uint64_t, std::uint64_t> by_mark = {};
};
struct Block {
  Place place;
  std::map<const Block*, Edge> entries;
  Edge* last_entry = nullptr;
};

struct Trace {
  Span mark;
  Span marks;
  Span flash;
  std::map<Place, Block> blocks;
  const Block* previous = &blocks[{}];
  std::vector<Edge*> unmarked;
  std::uint64_t flash_line = 0;
  std::uint64_t unmarked_reads = 0;
  std::map<std::uint64_t, std::uint64_t> reads;
};

// Never destroyed, since QEMU asks for the results while the process exits.
Trace& trace = *new Trace;

void on_block(unsigned /*core*/, void* data) {
  Block& block = *static_cast<Block*>(data);
  const Block* const from = std::exchange(trace.previous, &block);
  if (block.last_entry == nullptr || block.last_entry->from != from)
    block.last_entry = &block.entries.try_emplace(from, Edge{from, &block}).first->second;
  if (block.last_entry->unmarked++ == 0) trace.unmarked.push_back(block.last_entry);
}

void on_access(unsigned /*core*/, std::uint32_t /*kind*/, std::uint64_t address, void* /*data*/) {
  if (trace.flash.contains(address)) {
    const std::uint64_t line = address / flash_line_bytes;
    trace.unmarked_reads += std::exchange(trace.flash_line, line) != line ? 1 : 0;
  } else if (trace.marks.contains(address)) {
    const std::uint64_t mark = address - trace.marks.address;
    for (Edge* edge : trace.unmarked) edge->by_mark[mark] += std::exchange(edge->unmarked, 0);
    trace.unmarked.clear();
    trace.reads[mark] += std::exchange(trace.unmarked_reads, 0);
  }
}

void on_translation(std::uint64_t /*id*/, qemu_plugin_tb* code) {
  const Place place{qemu_plugin_tb_vaddr(code), qemu_plugin_tb_n_insns(code)};
  for (std::size_t index = 0; index < place.second; ++index)
    alignment::watch(qemu_plugin_tb_get_insn(code, index));
  if (trace.mark.bytes == 0) return;

  Block& block = trace.blocks[place];
  block.place = place;
  qemu_plugin_register_vcpu_tb_exec_cb(code, on_block, no_registers, &block);
  if (trace.flash.bytes == 0 && !trace.mark.contains(place.first)) return;
  for (std::size_t index = 0; index < place.second; ++index) {
    qemu_plugin_register_vcpu_mem_cb(qemu_plugin_tb_get_insn(code, index), on_access, no_registers,
                                     reads_and_writes, nullptr);
  }
}

void on_finish(std::uint64_t /*id*/, void* /*data*/) {
  std::FILE* const file = std::fopen("trace.txt", "w");
  if (file == nullptr) return;
  for (const auto& [to, block] : trace.blocks) {
    for (const auto& [from, edge] : block.entries) {
      for (const auto& [mark, count] : edge.by_mark) {
        std::fprintf(file, "edge %" PRIu64 " %" PRIu64 " %" PRIu64 " %zu %" PRIu64 " %zu\n", mark,
                     count, from->place.first, from->place.second, to.first, to.second);
      }
    }
  }
  for (const auto& [mark, count] : trace.reads)
    std::fprintf(file, "reads %" PRIu64 " %" PRIu64 "\n", mark, count);
  const bool failed = std::ferror(file) != 0;
  if (std::fclose(file) != 0 || failed) std::remove("trace.txt");
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int qemu_plugin_install(std::uint64_t id,
                                                                  const void* /*emulator*/,
                                                                  int count, char** arguments) {
  for (int index = 0; index < count; ++index) {
    const auto take = [&](const char* form, Span& span) {
      return std::sscanf(arguments[index], form, &span.address, &span.bytes) == 2;
    };
    if (!take("mark=%" SCNu64 "+%" SCNu64, trace.mark) &&
        !take("marks=%" SCNu64 "+%" SCNu64, trace.marks) &&
        !take("flash=%" SCNu64 "+%" SCNu64, trace.flash)) {
      return 1;
    }
  }
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
  if (trace.mark.bytes > 0) qemu_plugin_register_atexit_cb(id, on_finish, nullptr);
  return 0;
}
