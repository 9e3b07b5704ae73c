// The timing rules of each core: fixed costs for the M0 and M4, and a scoreboard for the others.
#include "runner/cycles/timings.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <stdexcept>
#include <utility>

namespace etch::importer {

namespace {

// The cycles that a taken branch adds. On the Cortex-M4 they are 1 to 3.
constexpr int refill = 2;
// A division takes 2 to 12, by its operands.
constexpr int division = 7;

int on_cortex_m0(const Instruction& now, const Instruction& /*before*/) {
  constexpr Registers program_counter = 1U << 15U;
  if (now.moves_list()) return 1 + now.words + ((now.writes & program_counter) != 0 ? 1 : 0);
  if (now.loads() || now.stores() || now.name == "bl") return 2;
  return now.is("mrs msr dmb dsb isb") ? 4 : 1;
}

bool is_float_arithmetic(const Instruction& instruction) {
  return instruction.is("vadd vsub vmul vnmul vdiv vsqrt vfm vfnm vml vnml vcvt");
}

int on_cortex_m4(const Instruction& now, const Instruction& before) {
  const int stall = is_float_arithmetic(before) && (before.writes & now.reads) != 0 ? 1 : 0;
  if (now.moves_list() || now.words > 1) return stall + 1 + now.words;
  // A load's address phase overlaps the data phase of a load before it, unless it needs that data.
  const bool overlaps = before.loads() && !before.moves_list() && before.words == 1 &&
                        (before.writes & now.address) == 0;
  if (now.loads()) return overlaps ? 1 : 2;
  // A store finishes in the write buffer, but one with two address registers reads its data late.
  if (now.stores()) return stall + (std::popcount(now.address) > 1 && !overlaps ? 2 : 1);
  if (now.is("vdiv vsqrt")) return stall + 14;
  if (now.is("vfm vfnm vml vnml")) return stall + 3;
  if (now.is("vmov") && std::popcount(now.reads | now.writes) > 2) return stall + 2;
  if (now.is("sdiv udiv")) return division;
  return stall + (now.is("tbb tbh") ? 2 : 1);
}

std::int64_t in_turn(int (*cost)(const Instruction&, const Instruction&),
                     std::span<const Executed> path) {
  const Instruction none;
  const Instruction* before = &none;
  std::int64_t cycles = 0;
  for (const auto& [now, jumps] : path) {
    cycles += cost(*now, *before) + (jumps ? refill : 0);
    before = jumps ? &none : now;
  }
  return cycles;
}

// The cycle from which each register's value can be read.
class Scoreboard {
 public:
  [[nodiscard]] std::int64_t ready(Registers read) const {
    std::int64_t cycle = 0;
    for (; read != 0; read &= read - 1) cycle = std::max(cycle, ready_[std::countr_zero(read)]);
    return cycle;
  }
  void set(Registers written, std::int64_t cycle) {
    for (; written != 0; written &= written - 1) ready_[std::countr_zero(written)] = cycle;
  }

 private:
  std::array<std::int64_t, 48> ready_{};
};

bool multiplies(const Instruction& now) { return now.is("mul ml sm um usad"); }
bool is_float_multiply_add(const Instruction& now) { return now.is("vfm vfnm vml vnml"); }
bool is_branch(const Instruction& now) { return now.is("b cb") && !now.is("bic bf bkpt"); }

// The operands that a core needs only in a later stage: a sum to add to, and data to store.
Registers late_operands(const Instruction& now) {
  return now.stores() ? now.reads & ~now.address : now.accumulator;
}

// Single issue. Some results have a latency of two cycles, which stalls the next instruction only
// if it needs them.
class CortexM33 {
 public:
  std::int64_t run(std::span<const Executed> path) {
    for (const Executed& each : path) issue(*each.instruction, each.jumps);
    return next_;
  }

 private:
  static int cycles_held(const Instruction& now) {
    if (now.loads() || now.stores()) return std::max(now.words, 1);
    if (now.is("sdiv udiv")) return division;
    if (now.is("vdiv vsqrt")) return 14;
    return now.is("muls tbb tbh") ? 2 : 1;
  }

  void issue(const Instruction& now, bool jumps) {
    const Instruction* const before = std::exchange(foldable_, nullptr);
    if (before != nullptr && now.bytes == 2 && (is_branch(now) || now.is("it nop"))) {
      // It is folded into the previous instruction's cycle, but a taken branch waits for that one's
      // flags.
      const bool waits = before->name.ends_with('s') || before->is("cmp cmn tst");
      next_ += !jumps ? 0 : waits ? 2 : 1;
      return;
    }
    const bool is_float = now.is("v");
    const Registers late = is_float && !now.stores() ? 0 : late_operands(now);
    const std::int64_t start = std::max({next_, registers_.ready(now.reads & ~late),
                                         registers_.ready(late) - 1, is_float ? fpu_free_ : 0});
    const bool is_slow = now.loads() || now.shifted != 0 || is_float_arithmetic(now) ||
                         (multiplies(now) && !now.is("muls"));
    next_ = start + cycles_held(now);
    if (is_float_multiply_add(now)) fpu_free_ = start + 3;
    registers_.set(now.writes, next_ + (is_slow ? 1 : 0));
    next_ += jumps ? 1 : 0;
    if (now.bytes == 2 && !jumps && !is_branch(now)) foldable_ = &now;
  }

  std::int64_t next_ = 0;
  std::int64_t fpu_free_ = 0;
  const Instruction* foldable_ = nullptr;  // the last one, if the next may share its cycle
  Scoreboard registers_;
};

// Dual issue, in order, if the two instructions need different units. Every branch is assumed to be
// predicted correctly, except the one that leaves a loop.
class CortexM7 {
 public:
  std::int64_t run(std::span<const Executed> path) {
    for (const Executed& each : path) issue(*each.instruction, each.jumps);
    return next_;
  }

 private:
  static constexpr int misprediction = 6;

  // A store and a multiplication exclude each other, so they count as one unit. So do the FPU's
  // multiply-add and its loads, stores and moves, of which it takes two at once.
  enum Unit : unsigned {
    multiplier = 1,
    dsp = 2,
    shifter = 4,
    branch = 8,
    float_arithmetic = 16,
    float_transfer = 32,
    float_multiply_add = 64,
  };

  struct Use {
    unsigned units = 0;
    int latency = 1;
    int alone = 0;  // if it cannot be dual-issued, the cycles for which it blocks issue
  };

  static Use float_use(const Instruction& now) {
    const bool is_double = now.type == "f64";
    if (now.is("vdiv vsqrt")) return {0, is_double ? 30 : 16, is_double ? 30 : 16};
    if (is_double && now.is("vmul vnmul vfm vfnm vml vnml")) return {0, 7, 6};
    if (is_float_multiply_add(now)) return {float_arithmetic | float_multiply_add, 5};
    return {now.is("vmov") ? float_transfer : float_arithmetic, now.is("vcmp vmrs") ? 1 : 3};
  }

  static Use use_of(const Instruction& now) {
    if (now.moves_list() || now.words > 1) return {0, (now.words + 1) / 2, (now.words + 1) / 2};
    const unsigned transfer = now.is("v") ? float_transfer : 0U;
    if (now.loads()) return {transfer, now.is("ldrb ldrh ldrs") ? 2 : 1};
    if (now.stores()) return {transfer | multiplier};
    if (now.is("v")) return float_use(now);
    if (now.is("sdiv udiv")) return {0, division, division};
    if (now.is("tbb tbh")) return {0, 1, 2};
    if (multiplies(now)) return {multiplier, 2};
    if (is_branch(now)) return {branch};
    if (now.is("ssat usat qd")) return {dsp | shifter, 2};
    if (now.is("q uq")) return {dsp, 2};
    if (now.is("sxta uxta pkh sbfx ubfx bf rev rbit")) return {dsp | shifter};
    if (now.is("sxt uxt sadd ssub uadd usub sh uh sasx ssax uasx usax sel clz")) return {dsp};
    return {now.shifted != 0 || now.is("lsl lsr asr ror") ? shifter : 0U};
  }

  [[nodiscard]] bool can_be_second(const Use& use) const {
    const unsigned both = first_units_ | use.units;
    return has_room_ && use.alone == 0 && (use.units & dsp) == 0 &&
           (first_units_ & use.units & ~float_transfer) == 0 &&
           ((both & float_transfer) == 0 || (both & float_multiply_add) == 0);
  }

  void issue(const Instruction& now, bool jumps) {
    if (std::exchange(has_left_loop_, now.branches_back && !jumps)) {
      next_ += misprediction;
      has_room_ = false;
    }
    const Use use = use_of(now);
    const Registers late = late_operands(now);
    const Registers early =
        now.address | now.shifted | (now.is("ssat usat sbfx ubfx rev rbit") ? now.reads : 0);
    const Registers factors = multiplies(now) ? now.reads & ~late : 0;
    const std::int64_t start =
        std::max({can_be_second(use) ? next_ - 1 : next_, registers_.ready(now.reads & ~late),
                  registers_.ready(late) - (now.is("v") ? 2 : 1), early_.ready(early),
                  loaded_.ready(factors)});

    const std::int64_t done = start + use.latency;
    registers_.set(now.writes, done);
    // Addresses and shifts need their operands a cycle early, which only these results allow.
    const bool is_early = now.is("add sub mov lsl lsr asr ror") && now.shifted == 0;
    early_.set(now.writes, is_early ? done : done + 1);
    loaded_.set(now.writes, now.loads() ? start + std::max(use.alone, 1) + 1 : 0);
    has_room_ = start >= next_ && use.alone == 0 && !jumps;
    first_units_ = use.units;
    next_ = start + std::max(use.alone, 1);
  }

  std::int64_t next_ = 0;
  // the previous cycle has a free slot, beside an instruction using `first_units_`
  bool has_room_ = false;
  unsigned first_units_ = 0;
  bool has_left_loop_ = false;
  Scoreboard registers_;
  Scoreboard early_;   // as an address, or for the shifter
  Scoreboard loaded_;  // for the multiplier, which cannot take what was loaded in the cycle before
};

// Single issue, in order. A vector instruction occupies its pipeline for two cycles of two beats
// each, so the next one overlaps it only if it uses another pipeline.
class CortexM55 {
 public:
  std::int64_t run(std::span<const Executed> path) {
    for (const Executed& each : path) issue(*each.instruction, each.jumps);
    return next_;
  }

 private:
  enum Pipeline { scalar, memory, integer, multiplier, pipelines };

  struct Use {
    Pipeline pipeline;
    int busy;     // cycles for which it holds that
    int latency;  // until its result can be read
  };

  static Use vector_use(const Instruction& now) {
    if (now.loads() || now.stores()) {
      // A gather or a scatter makes an access for each lane.
      if (now.address >> 16U == 0) return {memory, 2, 1};
      const int lanes = now.type.ends_with("8") ? 16 : now.type.ends_with("16") ? 8 : 4;
      return {memory, lanes, lanes};
    }
    if (now.is("vmul vml vfm vcml vcmul vqdm vqrdm vrmul vrml vaddv vaddlv vcvt vrint"))
      return {multiplier, 2, 2};
    if (now.is("vcmp vpt") || now.type.starts_with('f')) return {multiplier, 2, 1};
    if (now.is("vmovn vqmov vshrn vrshrn vqshr vqrshr vmaxv vminv vabav")) return {integer, 2, 3};
    return {integer, 2, now.is("vrsh vqsh vqrsh") ? 2 : 1};
  }

  static Use scalar_use(const Instruction& now) {
    // Its bus moves two words at a time.
    const int transfers = std::max((now.words + 1) / 2, 1);
    if (now.loads() || now.stores()) return {memory, transfers, transfers + 1};
    if (now.is("sdiv udiv")) return {scalar, division, division};
    const bool is_double = now.type == "f64";
    if (now.is("vdiv vsqrt")) return {multiplier, is_double ? 29 : 15, is_double ? 30 : 16};
    if (is_double && now.is("vfm vfnm vml vnml")) return {multiplier, 23, 24};
    if (is_double && now.is("vmul vnmul")) return {multiplier, 20, 21};
    if (is_double && now.is("vadd vsub")) return {multiplier, 14, 15};
    if (now.is("vpst vpnot vctp vmrs vmsr")) return {scalar, 1, 1};
    if (now.is("v")) return {multiplier, 1, now.is("vml vnml") ? 4 : now.is("vmov vcmp") ? 1 : 2};
    return {scalar, 1, now.is("mul ml sm um q ssat usat sadd uadd ssub usub") ? 2 : 1};
  }

  // Two 16-bit instructions are dual-issued if one of them is as simple as this.
  static bool pairs(const Instruction& now) {
    return now.is("it nop mov uxt sxt") || (now.is("add sub") && now.has_immediate) ||
           (now.is("b") && !now.is("bic"));
  }

  void issue(const Instruction& now, bool jumps) {
    // Once a low-overhead loop is running, its end takes no time.
    if (jumps && (now.name == "le" || now.name == "letp")) return;
    const Use use = now.is_vector ? vector_use(now) : scalar_use(now);
    const bool may_pair = single_ != nullptr && now.bytes == 2 && (pairs(now) || pairs(*single_));
    const std::int64_t start =
        std::max({next_ - (may_pair ? 1 : 0), free_[use.pipeline], registers_.ready(now.reads)});
    registers_.set(now.writes, start + use.latency);
    if (use.pipeline != scalar) free_[use.pipeline] = start + use.busy;
    single_ = now.bytes == 2 && start >= next_ && use.busy == 1 && !jumps ? &now : nullptr;
    next_ = start + (now.is_vector ? use.busy - 1 : use.busy) + (jumps ? refill : 0);
  }

  std::int64_t next_ = 0;
  const Instruction* single_ = nullptr;  // the last one, if another may still start beside it
  std::array<std::int64_t, pipelines> free_{};
  Scoreboard registers_;
};

}  // namespace

std::int64_t cycles_on(std::string_view core, std::span<const Executed> path) {
  if (core == "cortex-m0") return in_turn(on_cortex_m0, path);
  if (core == "cortex-m4") return in_turn(on_cortex_m4, path);
  if (core == "cortex-m7") return CortexM7().run(path);
  if (core == "cortex-m33") return CortexM33().run(path);
  if (core == "cortex-m55") return CortexM55().run(path);
  throw std::logic_error("toolchains.json names timings that there are none of");
}

}  // namespace etch::importer
