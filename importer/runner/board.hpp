// The user's board, whose firmware serves a model over a serial line that may lose or damage bytes.
#pragma once

#include "emit/probe.hpp"
#include "runner/message.hpp"
#include "runner/serial_port.hpp"

namespace etch::importer {

struct BoardOptions {
  std::string port;
  int baud = 115200;
  std::optional<double> timeout;  // the seconds that one call may take
};

// How long a slow core may take over one call of the model.
double seconds_for_call(const Interface& model);

class Board {
 public:
  // Waits for the firmware to answer, since some boards start again when their port is opened.
  explicit Board(BoardOptions options);

  [[nodiscard]] const BoardOptions& options() const { return options_; }
  // The word after this option among those that the firmware's model was compiled with, if any.
  [[nodiscard]] std::string compiled_with(std::string_view option) const;

  // Refuses firmware that holds another model. --timeout overrides `call_seconds`.
  void expect(const Identity& wanted, double call_seconds);
  // Gives the reply to a request of any size, or refuses and says what went wrong on the line.
  Message exchange(const Message& request);

 private:
  Message exchange_block(Message request);
  std::optional<Message> await_reply(SerialPort::Clock::duration patience);
  [[noreturn]] void give_up(probe_kind kind, double seconds) const;
  [[nodiscard]] std::string what_was_heard() const;

  BoardOptions options_;
  SerialPort port_;
  MessageReader reader_{Medium::serial_line};
  std::uint32_t ticket_;
  double line_seconds_;      // that a message may take to cross
  double last_seconds_ = 0;  // that the last exchange took, unless it was a call
  SerialPort::Clock::time_point last_heard_;
  Identity held_;
  double call_seconds_ = 0;
};

}  // namespace etch::importer
