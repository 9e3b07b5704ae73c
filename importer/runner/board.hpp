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
  // Waits for the firmware to answer, since some boards reset when their port is opened.
  explicit Board(BoardOptions options);

  [[nodiscard]] const BoardOptions& options() const { return options_; }
  // The value of this option when the firmware's model was compiled, or an empty string.
  [[nodiscard]] std::string compiled_with(std::string_view option) const;

  // Refuses firmware that holds another model. --timeout overrides `call_seconds`.
  void expect(const Identity& wanted, double call_seconds);
  // Sends a request of any size, in blocks, and returns the reply. Refuses if the line fails.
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
  double line_seconds_;      // the time allowed for a message to cross the line
  double last_seconds_ = 0;  // how long the last exchange took, or 0 if it ran the model
  SerialPort::Clock::time_point last_heard_;
  Identity held_;
  double call_seconds_ = 0;
};

}  // namespace etch::importer
