// Serial input and output with deadlines, on Linux.
#include "runner/serial_port.hpp"

// Linux's termios2 takes any baud rate, whereas the C library's termios takes only standard ones.
#include <asm/termbits.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstring>

#include "base/error.hpp"

namespace etch::importer {

namespace {

[[noreturn]] void refuse_as_busy(const std::string& device) {
  refuse("the port {} is busy: close the serial monitor or the other program that has it open",
         device);
}

}  // namespace

SerialPort::SerialPort(std::string device, int baud)
    : device_(std::move(device)),
      descriptor_(open(device_.c_str(), O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)) {
  if (descriptor_ < 0 && errno == EBUSY) refuse_as_busy(device_);
  if (descriptor_ < 0) {
    refuse("cannot open the port {}: {}{}", device_, std::strerror(errno),
           errno == EACCES ? "; most systems ask that you are in the group dialout" : "");
  }
  try {
    configure(baud);
  } catch (...) {
    close(descriptor_);
    throw;
  }
}

SerialPort::~SerialPort() {
  // Or closing would wait for a device that has stopped taking bytes.
  ioctl(descriptor_, TCFLSH, TCOFLUSH);
  close(descriptor_);
}

void SerialPort::configure(int baud) const {
  termios2 line{};
  if (ioctl(descriptor_, TCGETS2, &line) != 0) refuse("{} is not a serial port", device_);
  // Terminal programs claim a port in one of these two ways.
  int is_exclusive = 0;
  ioctl(descriptor_, TIOCGEXCL, &is_exclusive);
  if (is_exclusive != 0 || flock(descriptor_, LOCK_EX | LOCK_NB) != 0) refuse_as_busy(device_);
  line.c_iflag = line.c_oflag = line.c_lflag = 0;
  line.c_cflag = CS8 | CREAD | CLOCAL | BOTHER;
  line.c_ispeed = line.c_ospeed = baud;
  line.c_cc[VMIN] = 1;
  line.c_cc[VTIME] = 0;
  if (ioctl(descriptor_, TCSETS2, &line) != 0)
    refuse("cannot set the port {} to {} baud: {}", device_, baud, std::strerror(errno));
}

void SerialPort::write(std::string_view bytes, Clock::time_point deadline) const {
  while (!bytes.empty() && wait_for(POLLOUT, deadline)) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EAGAIN) refuse_as_gone();
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

std::string SerialPort::read(Clock::time_point deadline) const {
  char bytes[4096];
  while (wait_for(POLLIN, deadline)) {
    const ssize_t count = ::read(descriptor_, bytes, sizeof bytes);
    if (count > 0) return {bytes, static_cast<std::size_t>(count)};
    if (count == 0 || errno != EAGAIN) refuse_as_gone();
  }
  return {};
}

bool SerialPort::wait_for(short event, Clock::time_point deadline) const {
  for (pollfd watched{descriptor_, event, 0}; Clock::now() < deadline;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (poll(&watched, 1, std::max(static_cast<int>(left.count()), 0)) > 0) return true;
  }
  return false;
}

void SerialPort::refuse_as_gone() const {
  refuse("the port {} has gone away: the board was unplugged, or was reset with its USB device",
         device_);
}

}  // namespace etch::importer
