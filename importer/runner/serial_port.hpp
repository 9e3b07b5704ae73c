// A serial port, opened exclusively, with 8 data bits, no parity and no flow control.
#pragma once

#include <chrono>
#include <string>

namespace etch::importer {

class SerialPort {
 public:
  using Clock = std::chrono::steady_clock;

  SerialPort(std::string device, int baud);
  SerialPort(const SerialPort&) = delete;
  SerialPort& operator=(const SerialPort&) = delete;
  ~SerialPort();

  // What the port has not taken by the deadline is dropped, as a line may drop it.
  void write(std::string_view bytes, Clock::time_point deadline) const;
  // Gives some bytes as soon as there are any, or none at the deadline.
  [[nodiscard]] std::string read(Clock::time_point deadline) const;

 private:
  void configure(int baud) const;
  [[nodiscard]] bool wait_for(short event, Clock::time_point deadline) const;
  [[noreturn]] void refuse_as_gone() const;

  std::string device_;
  int descriptor_;
};

}  // namespace etch::importer
