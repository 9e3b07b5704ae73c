// Encodes messages, and finds undamaged ones in a stream of bytes.
#include "runner/message.hpp"

#include <algorithm>
#include <utility>

namespace etch::importer {

namespace {

constexpr std::size_t kept_noise = 200;

std::uint32_t check_of(std::string_view payload, Medium medium) {
  return medium == Medium::file ? 0 : probe_crc(0, payload.data(), payload.size());
}

}  // namespace

std::string encode(const Message& message, Medium medium) {
  probe_header header{{probe_magic[0], probe_magic[1], probe_magic[2]},
                      static_cast<std::uint8_t>(message.kind),
                      message.ticket,
                      message.part,
                      message.offset,
                      message.bytes,
                      check_of(message.payload, medium),
                      0};
  header.header_check = probe_crc(0, &header, offsetof(probe_header, header_check));
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) + message.payload;
}

void MessageReader::add(std::string_view bytes) {
  bytes_.erase(0, std::exchange(next_, 0));
  bytes_ += bytes;
}

std::optional<Message> MessageReader::next() {
  for (;; skip(1)) {
    const std::string_view rest = std::string_view(bytes_).substr(next_);
    probe_header header{};
    needed_ = sizeof header;
    if (rest.copy(reinterpret_cast<char*>(&header), sizeof header) < sizeof header) return {};
    if (!std::ranges::equal(header.magic, probe_magic) || header.kind > probe_refused ||
        probe_crc(0, &header, sizeof header) != PROBE_CRC_RESIDUE)
      continue;
    if (header.kind == probe_put || header.kind >= probe_done) needed_ += header.bytes;
    if (rest.size() < needed_) return {};
    const std::string_view payload = rest.substr(sizeof header, needed_ - sizeof header);
    if (check_of(payload, medium_) != header.payload_check) continue;
    next_ += std::exchange(needed_, sizeof header);
    return Message{static_cast<probe_kind>(header.kind),
                   header.part,
                   header.bytes,
                   std::string(payload),
                   header.offset,
                   header.ticket};
  }
}

void MessageReader::skip_rest() {
  skip(bytes_.size() - next_);
  needed_ = sizeof(probe_header);
}

void MessageReader::skip(std::size_t count) {
  noise.append(bytes_, std::exchange(next_, next_ + count), count);
  noise.erase(0, std::max(noise.size(), kept_noise) - kept_noise);
}

}  // namespace etch::importer
