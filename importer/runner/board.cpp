// The host's side of the serial protocol: stop-and-wait, with sequence numbers (tickets),
// retransmission and exponential back-off.
#include "runner/board.hpp"

#include <algorithm>
#include <random>
#include <sstream>

#include "base/error.hpp"
#include "base/progress.hpp"

namespace etch::importer {

namespace {

using Clock = SerialPort::Clock;

// The largest payload of one message, which is what one damaged byte causes to be sent again.
constexpr std::size_t block_bytes = 512;
// A request is sent again after this long with no reply, plus the time that the line needs.
constexpr double retry_seconds = 0.25;
constexpr double longest_retry_seconds = 2;
constexpr double give_up_seconds = 5;
// Of multiply-accumulates and bytes of results: about what a Cortex-M0 at 32 MHz does in floats.
constexpr double slowest_work_per_second = 250'000;

Clock::duration lasting(double seconds) {
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

bool runs_model(probe_kind kind) { return kind == probe_call || kind == probe_measure; }

bool is_text(std::string_view bytes) {
  return std::ranges::all_of(
      bytes, [](unsigned char each) { return std::isprint(each) != 0 || std::isspace(each) != 0; });
}

// Without the checksum, which tells a reader nothing.
std::string described(const Identity& identity) {
  return identity.text.substr(identity.text.find(' ') + 1);
}

}  // namespace

double seconds_for_call(const Interface& model) {
  double work = 0;
  for (const Step& step : model.plan.steps) {
    const Node& leader = step.leader();
    const std::int64_t bytes = step.result() != nullptr ? step.result()->bytes() : 0;
    work += static_cast<double>(leader.operation->multiply_accumulates(leader) + bytes) *
            static_cast<double>(step.repeats);
  }
  return give_up_seconds + work / slowest_work_per_second;
}

// The first ticket is random, so that a late reply to an earlier run is not mistaken for a new one.
Board::Board(BoardOptions options)
    : options_(std::move(options)),
      port_(options_.port, options_.baud),
      ticket_(std::random_device()()),
      // A byte takes ten bits on the line, and a retry is twice as long as a message.
      line_seconds_(10.0 * 2 * (sizeof(probe_header) + block_bytes) / options_.baud) {
  const Progress progress("waiting for the board");
  const Message reply = exchange({probe_hello});
  held_ = {reply.payload, reply.part};
}

std::string Board::compiled_with(std::string_view option) const {
  std::istringstream words(held_.text);
  std::string word;
  while (words >> word && word != option) {
  }
  return words >> word ? word : "";
}

void Board::expect(const Identity& wanted, double call_seconds) {
  call_seconds_ = options_.timeout.value_or(call_seconds);
  if (held_.text != wanted.text) {
    refuse(
        "the firmware on {} holds another model, or this one with other options\n"
        "  the firmware has: {}\n  this command has: {}\n"
        "Give this command the model and the options that `etch compile --probe` was given, or "
        "compile and flash again.",
        options_.port, described(held_), described(wanted));
  }
  if (held_.weights_check != wanted.weights_check) {
    refuse("the firmware on {} has this model's code, but {}", options_.port,
           held_.weights_check == 0 ? "its file of weights is damaged or is for other code"
                                    : "another file of weights");
  }
}

Message Board::exchange(const Message& request) {
  if (request.kind != probe_put && request.kind != probe_get) {
    const Message reply = exchange_block(request);
    // The board may have been flashed while the port was open.
    if (request.kind == probe_hello && !held_.text.empty())
      expect(std::exchange(held_, {reply.payload, reply.part}), call_seconds_);
    return reply;
  }
  Message whole{probe_done};
  for (std::uint64_t offset = 0; offset < request.bytes; offset += block_bytes) {
    Message block{request.kind, request.part,
                  std::min<std::uint64_t>(block_bytes, request.bytes - offset)};
    block.offset = static_cast<std::uint32_t>(offset);
    if (request.kind == probe_put) block.payload = request.payload.substr(offset, block_bytes);
    whole.payload += exchange_block(std::move(block)).payload;
  }
  whole.bytes = whole.payload.size();
  return whole;
}

Message Board::exchange_block(Message request) {
  request.ticket = ++ticket_;
  reader_.noise.clear();
  // If a byte was lost, the board is still waiting for the end of a message, perhaps an earlier
  // run's. A retry starts with zeros to complete that message. The board ignores them otherwise.
  const std::string padding(
      sizeof(probe_header) + (request.kind == probe_hello ? block_bytes : request.payload.size()),
      '\0');
  const std::string message = encode(request, Medium::serial_line);
  // A measurement is two calls.
  const double limit = request.kind == probe_measure ? 2 * call_seconds_
                       : request.kind == probe_call  ? call_seconds_
                                                     : give_up_seconds + 4 * line_seconds_;
  const Clock::time_point start = last_heard_ = Clock::now();
  // Each wait is longer, so as not to flood a slow line, or keep interrupting a long call.
  for (double wait = retry_seconds;; wait = std::min(2 * wait, longest_retry_seconds)) {
    const Clock::duration patience = lasting(wait + line_seconds_);
    port_.write(wait == retry_seconds ? message : padding + message, Clock::now() + patience);
    const std::optional<Message> reply = await_reply(patience);
    if (reply && reply->kind == probe_done) {
      last_seconds_ = runs_model(request.kind)
                          ? 0
                          : std::chrono::duration<double>(Clock::now() - start).count();
      return *reply;
    }
    if (reply) {
      refuse("the board on {} was reset{}{}", options_.port,
             runs_model(request.kind)
                 ? " during a call, as by a watchdog, a fault or too small a stack"
                 : " in the middle of the run",
             what_was_heard());
    }
    if (wait > retry_seconds && Clock::now() > last_heard_ + lasting(limit)) {
      reader_.skip_rest();
      give_up(request.kind, limit);
    }
    if (reader_.is_within_payload()) reader_.skip_rest();
  }
}

std::optional<Message> Board::await_reply(Clock::duration patience) {
  for (Clock::time_point deadline = Clock::now() + patience;;) {
    while (std::optional<Message> message = reader_.next()) {
      if (message->kind < probe_done) continue;  // the line echoes
      if (message->ticket == ticket_) return message;
      if (message->ticket != ticket_ - 1) continue;
      // A duplicate reply: the last request was resent too soon. So the line is slower than its
      // baud rate, as a radio link or a simulator is. This request is queued behind the copies, so
      // wait longer.
      line_seconds_ = std::max(line_seconds_, std::min(2 * last_seconds_, give_up_seconds));
      last_heard_ = Clock::now();
      deadline = last_heard_ + patience + lasting(line_seconds_);
    }
    const std::string bytes = port_.read(deadline);
    if (bytes.empty()) return {};
    if (reader_.is_within_payload()) deadline = std::max(deadline, Clock::now() + patience);
    reader_.add(bytes);
  }
}

void Board::give_up(probe_kind kind, double seconds) const {
  if (runs_model(kind)) {
    refuse(
        "the board on {} did not finish a call in {:.0f} s{}\nIt has probably faulted: check its "
        "stack, its FPU and the arena's memory. If it is only slow, give --timeout SECONDS.",
        options_.port, seconds, what_was_heard());
  }
  if (!held_.text.empty()) {
    refuse(
        "the board on {} has stopped answering{}\nIf its UART cannot keep up, try a lower baud "
        "rate.",
        options_.port, what_was_heard());
  }
  refuse(
      "no answer from {} at {} baud{}\nCheck that --baud is the firmware's baud rate, and that the "
      "firmware calls the function that `etch compile --probe` adds.",
      options_.port, options_.baud, what_was_heard());
}

std::string Board::what_was_heard() const {
  if (reader_.noise.empty()) return {};
  if (!is_text(reader_.noise)) return "; it sent bytes that are neither a message nor text";
  return fmt::format("; it printed {:?}", reader_.noise);
}

}  // namespace etch::importer
