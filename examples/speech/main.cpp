// usage: speak WAV [NOISE DURATION_NOISE] < IDS
// Speaks each line of phoneme ids with the compiled voice. Every buffer is static.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "voice.hpp"

namespace {

constexpr std::uint32_t sample_rate = 22050;
constexpr etch::index_t most_ids = etch::shape_of<voice::input_t>::capacity;

voice::model model;
std::int64_t ids[most_ids];
float samples[etch::shape_of<voice::output_t>::capacity];

// The number of ids on the next line, though only those that fit are stored; -1 at the end.
etch::index_t read_sentence() {
  etch::index_t count = 0;
  long long id = 0;
  char next = ' ';
  while (next != '\n' && std::scanf("%lld%c", &id, &next) >= 1) {
    if (count < most_ids) ids[count] = id;
    ++count;
  }
  return count > 0 ? count : -1;
}

void put(std::FILE* file, std::uint32_t value, int bytes) {
  for (; bytes > 0; --bytes, value >>= 8U) std::fputc(static_cast<int>(value & 0xFFU), file);
}

// 16-bit PCM, one channel.
void put_header(std::FILE* file, std::uint32_t sample_count) {
  std::fputs("RIFF", file);
  put(file, 36 + 2 * sample_count, 4);
  std::fputs("WAVEfmt ", file);
  put(file, 16, 4);
  put(file, 1, 2);
  put(file, 1, 2);
  put(file, sample_rate, 4);
  put(file, 2 * sample_rate, 4);
  put(file, 2, 2);
  put(file, 16, 2);
  std::fputs("data", file);
  put(file, 2 * sample_count, 4);
}

// Gives the number of samples, or -1 after a message.
etch::index_t speak(const std::int64_t id_count, const float (&scales)[3]) {
  if (id_count > most_ids) {
    std::fprintf(stderr, "a sentence has more than %td phoneme ids\n", most_ids);
    return -1;
  }
  voice::output_t sound(samples);
  const auto start = std::chrono::steady_clock::now();
  const etch::result outcome =
      model.run(voice::input_t(ids, id_count), voice::input_lengths_t(&id_count),
                voice::scales_t(scales), sound);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  if (!outcome.ok()) {
    std::fprintf(stderr, "%s: %s\n", etch::describe(outcome.code), outcome.where);
    return -1;
  }
  std::printf("%td ids: %td samples, %.2f s of speech in %.2f s\n", etch::index_t{id_count},
              sound.size(), static_cast<double>(sound.size()) / sample_rate, taken.count());
  return sound.size();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 && argc != 4) {
    std::fputs("usage: speak WAV [NOISE DURATION_NOISE] < IDS\n", stderr);
    return 2;
  }
  // The noise in the sound, the pace, and the noise in the durations; the voice's own by default.
  const float scales[] = {argc == 4 ? std::strtof(argv[2], nullptr) : 0.667F, 1,
                          argc == 4 ? std::strtof(argv[3], nullptr) : 0.333F};
  std::FILE* const file = std::fopen(argv[1], "wb");
  if (file == nullptr) {
    std::perror(argv[1]);
    return 1;
  }
  put_header(file, 0);
  model.seed(1);

  std::uint32_t total = 0;
  bool spoke_all = true;
  for (etch::index_t id_count = 0; (id_count = read_sentence()) >= 0;) {
    const etch::index_t count = speak(id_count, scales);
    spoke_all = spoke_all && count >= 0;
    for (etch::index_t at = 0; at < count; ++at, ++total) {
      const float level = std::clamp(samples[at], -1.0F, 1.0F) * 32767;
      put(file, static_cast<std::uint16_t>(static_cast<std::int16_t>(level)), 2);
    }
  }
  const bool rewound = std::fseek(file, 0, SEEK_SET) == 0;
  if (rewound) put_header(file, total);
  if (!rewound || std::ferror(file) != 0 || std::fclose(file) != 0) {
    std::perror(argv[1]);
    return 1;
  }
  return spoke_all ? 0 : 1;
}
