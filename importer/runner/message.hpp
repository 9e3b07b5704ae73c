// The host's side of the messages in harness/protocol.h.
#pragma once

#include <optional>
#include <string>

#include "runner/harness/protocol.h"

namespace etch::importer {

struct Message {
  probe_kind kind;
  std::uint32_t part = 0;
  std::uint64_t bytes = 0;  // of the payload, or that a `get` asks for
  std::string payload = {};
  std::uint32_t offset = 0;
  std::uint32_t ticket = 0;
};

// Payloads have no CRC where nothing can damage them.
enum class Medium { file, serial_line };

std::string encode(const Message& message, Medium medium);

// Finds the messages in bytes that arrive a few at a time.
class MessageReader {
 public:
  explicit MessageReader(Medium medium, std::string bytes = {})
      : medium_(medium), bytes_(std::move(bytes)) {}

  void add(std::string_view bytes);
  // The next one that is whole and undamaged.
  std::optional<Message> next();
  // How many more bytes there have to be before `next` can give another.
  [[nodiscard]] std::size_t missing() const { return needed_ - (bytes_.size() - next_); }
  [[nodiscard]] bool is_within_payload() const { return needed_ > sizeof(probe_header); }
  // Gives up on a message whose end has not come.
  void skip_rest();

  // The last bytes that were skipped: boot text, a fault handler's report, or line noise.
  std::string noise;

 private:
  void skip(std::size_t count);

  Medium medium_;
  std::string bytes_;
  std::size_t next_ = 0;
  std::size_t needed_ = sizeof(probe_header);
};

}  // namespace etch::importer
