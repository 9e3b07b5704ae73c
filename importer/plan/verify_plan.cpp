// An independent check of the memory plan, which does not use the computed live ranges. It
// simulates the steps, running each loop twice, and tracks which buffer each part of the arena
// holds. It also tracks which parts of the state have changed, since a failed call must leave them
// intact.
#include <map>
#include <set>

#include "base/error.hpp"
#include "plan/boundary.hpp"
#include "plan/overlap.hpp"
#include "plan/row_accesses.hpp"

namespace etch::importer {

namespace {

class Replay {
 public:
  explicit Replay(const Plan& plan) : plan_(plan) {}

  void run() {
    each_variable(Variable::Kind::input, [&](int buffer) { claim(buffer); });
    std::vector<std::pair<std::size_t, bool>> open;  // each block's start, and whether to replay it
    for (std::size_t index = 0; index < plan_.steps.size(); ++index) {
      play(index);
      play_boundary(plan_.steps[index]);
      const Control* control = plan_.steps[index].root().as<Control>();
      if (control == nullptr || control->kind == Control::Kind::begin_else) continue;
      if (control->kind == Control::Kind::begin_chain) play_rows(index);
      if (control->kind != Control::Kind::end) {
        open.emplace_back(index, control->repeats() && replayed_.insert(index).second);
      } else if (std::exchange(open.back().second, false)) {
        index = open.back().first;
      } else {
        if (overwriter_ >= 0 && open.back().first == chain_) claim(std::exchange(overwriter_, -1));
        open.pop_back();
      }
    }
    each_variable(Variable::Kind::output, [&](int buffer) {
      if (first_writer_.contains(buffer)) expect(buffer);
      if (is_tracked(buffer) && !copied_.contains(buffer)) fail(buffer, "is not copied out");
    });
  }

 private:
  [[nodiscard]] bool is_tracked(int buffer) const {
    return plan_.buffers[buffer].space == Buffer::Space::arena && plan_.buffers[buffer].bytes > 0;
  }
  [[nodiscard]] std::int64_t begin(int buffer) const { return plan_.buffers[buffer].offset; }
  [[nodiscard]] std::int64_t end(int buffer) const {
    return begin(buffer) + plan_.buffers[buffer].bytes;
  }
  [[nodiscard]] bool is_variable(int buffer, Variable::Kind kind) const {
    const Value* value = plan_.buffers[buffer].value;
    return value != nullptr && importer::is_variable(value, kind);
  }

  void each_variable(Variable::Kind kind, const std::function<void(int)>& visit) const {
    for (int buffer = 0; buffer < std::ssize(plan_.buffers); ++buffer) {
      if (is_variable(buffer, kind)) visit(buffer);
    }
  }

  [[noreturn]] void fail(int buffer, std::string_view fault) const {
    const Value* value = plan_.buffers[buffer].value;
    throw std::logic_error(fmt::format("the memory plan is wrong: {:?} {}",
                                       value != nullptr ? value->name : "scratch", fault));
  }

  [[nodiscard]] bool overlap(int a, int b) const {
    return is_tracked(a) && is_tracked(b) && a != b && begin(a) < end(b) && begin(b) < end(a);
  }

  // Simulates a chain row by row. Each row that is read from a ring must still be in it. A result
  // may overlap an input of the chain only if it overwrites rows after their last use.
  void play_rows(std::size_t chain) {
    chain_ = chain;
    std::map<std::pair<int, std::int64_t>, std::int64_t> positions;  // by ring and slot
    std::map<int, std::int64_t> first_written;                       // by ring
    std::int64_t reached = 0;
    simulate_chain(plan_, static_cast<int>(chain), [&](const RowAccess& access) {
      const Buffer& buffer = plan_.buffers[access.buffer];
      if (access.ring_rows > 0) {
        const auto slot =
            positions.try_emplace({access.buffer, access.position % access.ring_rows}, -1).first;
        if (access.writes) first_written.try_emplace(access.buffer, access.position);
        if (access.writes) slot->second = access.position;
        // A ring in the state starts the call holding the rows just before the first that is added.
        const std::int64_t age = first_written.contains(access.buffer)
                                     ? first_written[access.buffer] - access.position
                                     : 0;
        const bool is_kept = buffer.space == Buffer::Space::state && slot->second < 0 && age > 0 &&
                             age <= access.ring_rows;
        if (slot->second != access.position && !is_kept)
          fail(access.buffer, "lacks a row that is read");
      } else if (access.writes && buffer.overwrites >= 0 &&
                 buffer.first == static_cast<int>(chain)) {
        overwriter_ = access.buffer;
        reached = std::max(reached, buffer.offset + access.end_byte);
      } else if (overwriter_ >= 0 && overlap(overwriter_, access.buffer) &&
                 (access.writes || buffer.offset + access.first_byte < reached)) {
        fail(access.buffer, "is overtaken by the rows of a result");
      }
    });
  }

  void expect(int buffer) const {
    if (buffer == overwriter_) return;
    const auto found = holders_.find(begin(buffer));
    if (is_tracked(buffer) && (found == holders_.end() || found->second != buffer))
      fail(buffer, "is overwritten while it is needed");
  }

  void claim(int buffer) {
    if (!is_tracked(buffer) || buffer == overwriter_) return;
    if (overwriter_ >= 0 && overlap(overwriter_, buffer))
      fail(overwriter_, "is overwritten in its chain");
    if (end(buffer) > plan_.arena_bytes) fail(buffer, "lies outside the arena");
    for (auto next = holders_.lower_bound(end(buffer));
         next != holders_.begin() && end(std::prev(next)->second) > begin(buffer);) {
      holders_.erase(std::prev(next));
    }
    holders_[begin(buffer)] = buffer;
  }

  void play(std::size_t index) {
    const Step& step = plan_.steps[index];
    // A variable that a loop fills may legitimately be read unwritten, if the loop never ran.
    for (const Access& read : step.reads) {
      if (first_writer_.contains(read.buffer) || !is_variable(read.buffer, Variable::Kind::mutated))
        expect(read.buffer);
    }
    std::vector<int> written = step.writes;
    if (step.scratch >= 0) written.push_back(step.scratch);
    for (const int buffer : written) {
      // Any later write may be a partial one, which relies on the earlier ones.
      if (first_writer_.try_emplace(buffer, index).first->second != index) expect(buffer);
      for (const Access& read : step.reads) {
        const bool overlaps = buffer != overwriter_ && overlap(buffer, read.buffer);
        const bool in_place =
            overlaps && buffer == written.front() && overlap_is_harmless(plan_, step, read.buffer);
        if (overlaps && !in_place) fail(buffer, "overlaps an operand");
      }
      claim(buffer);
    }
    for (const int buffer : written) expect(buffer);
  }

  void play_boundary(const Step& step) {
    const Node& node = step.root();
    const bool copies = node.as<CopyPort>() != nullptr;
    for (const Access& read : step.reads) {
      if (copies) copied_.insert(read.buffer);
      if (is_tracked(read.buffer) && is_variable(read.buffer, Variable::Kind::input) &&
          !copied_.contains(read.buffer))
        fail(read.buffer, "is read before it is copied in");
    }
    for (const int buffer : step.writes) copied_.erase(buffer);
    if (node.as<EntryCheck>() != nullptr && (!copied_.empty() || !first_writer_.empty()))
      throw std::logic_error("the plan is wrong: it checks its arguments after it has used them");

    if (const auto* save = node.as<Save>();
        save != nullptr && !changed_.contains(save->original.tensor))
      saved_.insert(save->original.tensor);
    for (const Value* variable : changed_) {
      if (node.operation->can_fail() && !saved_.contains(variable))
        fail(plan_[variable].buffer, "has changed by the time that the call may fail");
    }
    for (const auto& [variable, is_provisional] : writes_to_state(plan_, node)) {
      if (!is_provisional || !provisional_.insert(&step).second) changed_.insert(variable);
    }
  }

  const Plan& plan_;
  std::map<std::int64_t, int> holders_;  // by offset; they never overlap
  std::map<int, std::size_t> first_writer_;
  std::set<std::size_t> replayed_;
  std::set<int> copied_;  // inputs that have been copied in, and outputs that have been copied out
  std::set<const Step*> provisional_;  // steps that have already made a provisional write
  std::set<const Value*> changed_;
  std::set<const Value*> saved_;
  std::size_t chain_ = 0;
  int overwriter_ = -1;  // the result that overwrites an input of the open chain, or -1
};

}  // namespace

void verify(const Plan& plan) { Replay(plan).run(); }

}  // namespace etch::importer
