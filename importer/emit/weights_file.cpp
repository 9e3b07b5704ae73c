// Lays out a weights file: a header, the ports' scales, scalars, and then the aligned arrays.
#include "emit/weights_file.hpp"

#include <ranges>

#include "base/error.hpp"
#include "emit/fingerprint.hpp"
#include "etch/ops/weights_file.hpp"

namespace etch::importer {
namespace {

constexpr std::int64_t port_bytes = sizeof(float) + sizeof(std::int32_t);

std::vector<Interface::Tensor> scaled_ports(const Interface& model) {
  std::vector<Interface::Tensor> ports = model.tensors;
  if (model.by_rows) ports.push_back(*model.by_rows);
  std::erase_if(ports, [](const Interface::Tensor& port) { return !port.scale; });
  return ports;
}

std::int64_t file_alignment(const Interface& model) {
  return std::max<std::int64_t>(model.settings.target.backend->alignment, 8);
}

template <class T>
std::string_view bytes_of(const T& value) {
  return {static_cast<const char*>(static_cast<const void*>(&value)), sizeof value};
}

std::string scaling_signature(const Interface& model, const Interface::Tensor& port) {
  return fmt::format("etch_scaling {}_{}_scaling(const void* weights)", model.options.name,
                     port.identifier);
}

}  // namespace

std::string check_weights_signature(const Interface& model) {
  return fmt::format("etch_result {}_check_weights(const void* weights, size_t bytes)",
                     model.options.name);
}

std::int64_t first_number(const Interface& model) {
  return std::int64_t{sizeof(weights_header_fields)} + port_bytes * std::ssize(scaled_ports(model));
}

std::string start_of_weights_file(const Interface& model) {
  std::string text(sizeof(weights_header_fields), '\0');
  for (const Interface::Tensor& port : scaled_ports(model)) {
    text += bytes_of(port.scale->scale);
    text += bytes_of(static_cast<std::int32_t>(port.scale->zero_point));
  }
  return text;
}

Contents finished_weights_file(Contents file, std::uint64_t fingerprint) {
  weights_header_fields header{.bytes = file.size(), .fingerprint = fingerprint};
  file.text.replace(0, sizeof header, bytes_of(header));
  std::size_t unchecked = offsetof(weights_header_fields, bytes);
  for (const std::string_view piece : file.pieces()) {
    const std::string_view checked = piece.substr(std::exchange(unchecked, 0));
    header.checksum = crc32(header.checksum, checked.data(), checked.size());
  }
  file.text.replace(0, sizeof header, bytes_of(header));
  return file;
}

Files emit_weights_file(const Interface& model, const Weights::Numbers& numbers,
                        std::span<const Weights::Array> arrays,
                        std::span<const Weights::Object> objects) {
  static const std::string padding(1024, '\0');
  Contents file{start_of_weights_file(model) + numbers.bytes};
  std::int64_t size = std::ssize(file.text);
  std::vector<std::string> places;
  for (const Weights::Array& array : arrays) {
    const std::int64_t offset = round_up(size, alignment_of(array.value, model.settings.target));
    file.borrowed.push_back(std::string_view(padding).substr(0, offset - size));
    file.borrowed.push_back(contents_of(array.value));
    places.push_back(fmt::format("etch::at<{}>(file, {})", cpp_type(array.value->type), offset));
    size = offset + array.value->bytes();
  }

  std::string declarations;
  FileLayout layout{{}, numbers.offsets};
  for (const auto& [name, type, parts, values] : objects) {
    const auto data = parts | std::views::transform([&](std::size_t part) { return places[part]; });
    const std::string object = fmt::format("{}{{{}}}", type, fmt::join(data, ", "));
    for (const Value* value : values) layout.arrays[value] = object;
    declarations +=
        '\n' + lay_out(fmt::format("static inline auto {}(const void* file) {{\n  return {};\n}}",
                                   name, object),
                       0);
  }
  const std::uint64_t fingerprint = fingerprint_of(model, layout);
  Files files;
  files[weights_file_name(model)] = finished_weights_file(std::move(file), fingerprint);
  files[model.options.name + "_weights.hpp"] = weights_header(
      model, fmt::format("\nconstexpr etch::weights_format format{{{}, {}, {:#x}}};\n{}", size,
                         file_alignment(model), fingerprint, declarations));
  return files;
}

std::string declare_weights_functions(const Interface& model, const Contents& file) {
  std::string text =
      fmt::format(R"(
/* `weights` points at a copy of {0}, or of any file that etch has made for the same code. */
#define {1}_BYTES {2}
#define {1}_ALIGNMENT {3}
#define {1}_FINGERPRINT {5:#x}u
/* Check a file once, before the model reads it. `bytes` is how much there is at `weights`. */
{4})",
                  weights_file_name(model), model.macro("weights"), file.size(),
                  file_alignment(model), lay_out(check_weights_signature(model) + ';', 0),
                  value_at<weights_header_fields>(file.text.data(), 0).fingerprint);
  const std::vector<Interface::Tensor> ports = scaled_ports(model);
  if (ports.empty()) return text;
  text += R"(
#ifndef ETCH_C_SCALING
#define ETCH_C_SCALING
/* real = scale * (stored - zero_point) */
typedef struct etch_scaling {
  float scale;
  int32_t zero_point;
} etch_scaling;
#endif
)";
  for (const Interface::Tensor& port : ports)
    text += lay_out(scaling_signature(model, port) + ';', 0);
  return text;
}

std::string define_weights_functions(const Interface& model) {
  return fmt::format(R"({} {{
  const etch::result outcome = etch::check_weights(weights, bytes, {}::weights::format);
  return {{static_cast<int>(outcome.code), outcome.where}};
}})",
                     check_weights_signature(model), model.options.name) +
         define_scaling_functions(model);
}

std::string define_scaling_functions(const Interface& model) {
  const std::string_view reader = model.settings.language == Language::c
                                      ? "*(const etch_scaling*)etch_in_file"
                                      : "etch::value_at<etch_scaling>";
  std::string text;
  std::int64_t offset = sizeof(weights_header_fields);
  for (const Interface::Tensor& port : scaled_ports(model)) {
    text += fmt::format("\n\n{} {{\n  return {}(weights, {});\n}}", scaling_signature(model, port),
                        reader, std::exchange(offset, offset + port_bytes));
  }
  return text;
}

}  // namespace etch::importer
