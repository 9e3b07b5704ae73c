// Turns calls into the requests of harness/protocol.h, and their replies into outputs and costs.
#include "runner/execute.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "base/progress.hpp"
#include "etch/core/status.hpp"
#include "runner/board.hpp"
#include "runner/build.hpp"
#include "runner/process.hpp"

namespace etch::importer {

namespace {

constexpr std::uint64_t number_bytes = sizeof(std::int64_t);

Message put(std::uint32_t part, std::span<const std::byte> bytes) {
  return {
      probe_put, part, bytes.size(), {reinterpret_cast<const char*>(bytes.data()), bytes.size()}};
}

Integers numbers_in(const Message& reply) {
  Integers numbers(reply.payload.size() / number_bytes);
  reply.payload.copy(reinterpret_cast<char*>(numbers.data()), numbers.size() * number_bytes);
  return numbers;
}

// The requests of a run, and what their replies say. They are the same for a program and a board.
class Conversation {
 public:
  Conversation(const Interface& model, std::span<const Inputs> calls,
               std::optional<std::int64_t> length)
      : model_(model), calls_(calls), length_(length) {}

  [[nodiscard]] std::size_t call_count() const { return calls_.size(); }
  [[nodiscard]] bool measures() const { return model_.options.probes && !calls_.empty(); }

  [[nodiscard]] std::vector<Message> requests(std::size_t call) const {
    const Graph& graph = model_.graph;
    const bool is_measured = measures() && call + 1 == calls_.size();
    std::vector<Message> all;
    if (call == 0) all.push_back({probe_hello});
    all.push_back({probe_clear});
    if (graph.stream || !graph.given_sizes.empty()) {
      const Integers arguments =
          call_arguments(model_, calls_[call], missing_steps(graph, call, length_));
      all.push_back(put(probe_arguments_part, std::as_bytes(std::span(arguments))));
    }
    std::uint32_t part = probe_first_tensor_part;
    for (const Port& input : graph.inputs)
      all.push_back(put(part++, calls_[call].at(input.name).bytes()));
    all.push_back({is_measured ? probe_measure : probe_call});
    if (const int count = extent_count(model_); count > 0)
      all.push_back({probe_get, probe_extents_part, count * number_bytes});
    // Measuring makes further calls, which change the outputs, so fetch only the costs.
    if (is_measured) {
      all.push_back({probe_get, probe_costs_part,
                     (probe_first_step_cost + model_.plan.steps.size()) * number_bytes});
      return all;
    }
    for (const Port& output : graph.outputs)
      all.push_back({probe_get, part++, static_cast<std::uint64_t>(output.value->bytes())});
    return all;
  }

  // Processes one reply. They must come in the order of their requests, whose payloads are not
  // needed.
  void hear(const Message& request, const Message& reply, Execution& result) {
    if (request.kind == probe_call || request.kind == probe_measure) {
      result.calls.emplace_back();
      if (const auto code = static_cast<status>(reply.part); code != status::ok) {
        refuse("the model returned an error{}: {}: {}",
               calls_.size() > 1
                   ? fmt::format(" in call {} of {}", result.calls.size(), calls_.size())
                   : "",
               describe(code), reply.payload);
      }
    }
    if (request.kind != probe_get) return;
    if (reply.payload.size() != request.bytes) refuse("the model's program gave a wrong reply");
    if (request.part == probe_extents_part) {
      extents_ = numbers_in(reply);
    } else if (request.part == probe_costs_part) {
      take_costs(numbers_in(reply), result);
    } else {
      take_output(reply, result.calls.back());
    }
  }

 private:
  void take_output(const Message& reply, Outputs& outputs) {
    const Value& value = *model_.graph.outputs[outputs.size()].value;
    Integers shape = to_integers(bounds_of(value.declared()));
    if (!value.is_static()) {
      std::copy_n(extents_.begin(), value.rank(), shape.begin());
      extents_.erase(extents_.begin(), extents_.begin() + value.rank());
    }
    Constant& output = outputs.emplace_back(value.type, shape);
    reply.payload.copy(output.writable<char>().data(), output.bytes().size());
  }

  static void take_costs(const Integers& costs, Execution& result) {
    result.cost = costs[probe_call_cost];
    result.stack_bytes = costs[probe_stack_cost];
    result.stack_may_be_more =
        costs[probe_stack_watched] > 0 && result.stack_bytes >= costs[probe_stack_watched];
    result.step_costs.assign(costs.begin() + probe_first_step_cost, costs.end());
  }

  const Interface& model_;
  std::span<const Inputs> calls_;
  std::optional<std::int64_t> length_;
  Integers extents_;  // of the outputs that are still to come
};

std::int64_t cost_of_steps(const Execution& result) {
  return std::reduce(result.step_costs.begin(), result.step_costs.end());
}

Execution execute_on_board(const Interface& model, Conversation conversation, Board& board) {
  board.expect(identity_of(model), seconds_for_call(model));
  Execution result;
  Progress progress("running the model on the board");
  for (std::size_t call = 0; call < conversation.call_count(); ++call) {
    progress.reach(call, conversation.call_count());
    for (const Message& request : conversation.requests(call))
      conversation.hear(request, board.exchange(request), result);
  }
  // The counter wraps during a long call. The steps are timed separately, so their sum gives the
  // wraps.
  constexpr std::int64_t wrap = std::int64_t{1} << 32;
  result.cost += (cost_of_steps(result) - result.cost + wrap / 2) / wrap * wrap;
  return result;
}

// A file needs no retries, so every request is written before the program starts.
std::vector<Message> write_requests(const Conversation& conversation,
                                    const TemporaryFolder& folder) {
  std::vector<Message> written;
  std::string bytes;
  for (std::size_t call = 0; call < conversation.call_count(); ++call) {
    for (Message& request : conversation.requests(call)) {
      request.ticket = static_cast<std::uint32_t>(written.size());
      bytes += encode(request, Medium::file);
      written.push_back({request.kind, request.part, request.bytes});
    }
  }
  write_file(folder.path() / "request.bin", std::move(bytes));
  write_file(folder.path() / "response.bin", {});
  return written;
}

Execution execute_program(const Interface& model, Conversation conversation,
                          const ToolOptions& options) {
  const Toolchain tools = find_toolchain(model.settings, options);
  const TemporaryFolder folder;
  const fs::path program = build_program(model, tools, folder);
  const std::vector<Message> requests = write_requests(conversation, folder);

  Execution result;
  result.counts_instructions = tools.counts_instructions;
  std::optional<Image> image;
  if (conversation.measures() && tools.counts_instructions)
    result.flash_bytes = image.emplace(program).flash_bytes();
  if (image && !tools.timings.empty()) result.why_no_cycles = obstacle_to_tracing(tools, *image);
  const bool traces = image && !tools.timings.empty() && result.why_no_cycles.empty();
  std::vector<std::string> command = tools.emulator;
  command.push_back(program.string());
  if (traces || tools.forgives_misalignment) {
    std::ranges::move(traces ? prepare_trace(*image, options.wait_states, folder)
                             : prepare_alignment_check(tools, folder),
                      std::back_inserter(command));
  }
  const Progress progress("running the model");
  const Finished finished = run_process(command, folder);
  if (!finished.succeeded)
    refuse("the model's program failed ({})\n{}", finished.how, finished.output);

  MessageReader replies(Medium::file, read_file(folder.path() / "response.bin"));
  for (const Message& request : requests) {
    const std::optional<Message> reply = replies.next();
    if (!reply || reply->kind != probe_done)
      refuse("the model's program stopped before it had written its results");
    conversation.hear(request, *reply, result);
  }
  // The counter wraps during a long call. If it has, the sum of the steps is the better figure.
  if (result.counts_instructions && cost_of_steps(result) > result.cost + result.cost / 8)
    result.cost = cost_of_steps(result);
  if (traces) result.cycles = estimate_cycles(program, *image, tools, options.wait_states, folder);
  return result;
}

}  // namespace

Execution execute(const Interface& model, std::span<const Inputs> calls, const ToolOptions& options,
                  std::optional<std::int64_t> length) {
  const Conversation conversation(model, calls, length);
  return options.board ? execute_on_board(model, conversation, *options.board)
                       : execute_program(model, conversation, options);
}

std::int64_t missing_steps(const Graph& graph, std::size_t call,
                           std::optional<std::int64_t> length) {
  if (!length) return 0;
  const std::int64_t chunk = graph.stream->chunk;
  return std::clamp<std::int64_t>(static_cast<std::int64_t>(call + 1) * chunk - *length, 0, chunk);
}

}  // namespace etch::importer
