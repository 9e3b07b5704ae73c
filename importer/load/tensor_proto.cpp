#include "load/tensor_proto.hpp"

#include <charconv>
#include <cstring>
#include <fstream>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "load/load.hpp"
#include "load/npy.hpp"

namespace etch::importer {

namespace {

std::uint64_t parse_count(const std::string& text) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) {
    refuse("{:?} is not a byte count of external data", text);
  }
  return value;
}

Constant read_external(const onnx::TensorProto& proto, DType type, const Integers& shape,
                       const fs::path& folder) {
  const auto wanted = static_cast<std::uint64_t>(checked_count(shape) * size_of(type));
  std::string location;
  std::uint64_t offset = 0;
  std::uint64_t length = wanted;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parse_count(entry.value());
    if (entry.key() == "length") length = parse_count(entry.value());
  }
  // Links are resolved first, so that a model cannot have any other file of the user's compiled in.
  std::error_code error;
  const fs::path root = fs::weakly_canonical(fs::absolute(folder / "."));
  const fs::path file = fs::weakly_canonical(root / location, error);
  const fs::path inside = file.lexically_relative(root);
  if (location.find('\0') != std::string::npos || inside.empty() || *inside.begin() == "..") {
    refuse(
        "its data is said to be in {:?}, which is outside the model's folder; external data is "
        "read only from there, so copy the file beside the model",
        location);
  }
  const std::uintmax_t size = fs::file_size(file, error);
  if (error) {
    refuse("its data is in the file {:?}, which belongs beside the model: {}", location,
           error.message());
  }
  if (length != wanted)
    refuse("it needs {} bytes, but {:?} is said to hold {}", wanted, location, length);
  if (offset > size || length > size - offset) {
    refuse("it needs {} bytes from offset {} of {:?}, which has only {}; the file is truncated",
           length, offset, location, size);
  }
  Constant result(type, shape);
  std::ifstream stream(file, std::ios::binary);
  stream.seekg(static_cast<std::streamoff>(offset));
  if (!stream.read(result.writable<char>().data(), static_cast<std::streamsize>(length))) {
    refuse("cannot read {:?}: {}", location, std::strerror(errno));
  }
  return result;
}

template <class T>
const auto& typed_field(const onnx::TensorProto& proto) {
  if constexpr (std::is_same_v<T, float>) {
    return proto.float_data();
  } else if constexpr (std::is_same_v<T, double>) {
    return proto.double_data();
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    return proto.int64_data();
  } else if constexpr (std::is_unsigned_v<T> && sizeof(T) >= 4) {
    return proto.uint64_data();
  } else {
    return proto.int32_data();
  }
}

Constant decode_stored(const onnx::TensorProto& proto, const fs::path& folder) {
  const DType type = type_from_onnx(proto.data_type());
  const Integers shape(proto.dims().begin(), proto.dims().end());
  const std::int64_t count = checked_count(shape);
  if (proto.data_location() == onnx::TensorProto::EXTERNAL)
    return read_external(proto, type, shape, folder);
  if (!proto.raw_data().empty()) {
    if (std::ssize(proto.raw_data()) != count * size_of(type)) {
      refuse("{}{} takes {} bytes, but the file holds {}", type, shape, count * size_of(type),
             proto.raw_data().size());
    }
    Constant result(type, shape);
    std::ranges::copy(proto.raw_data(), result.writable<char>().begin());
    return result;
  }
  return with_type(type, [&]<class T>(T) {
    const auto& field = typed_field<T>(proto);
    if (field.size() != count) {
      refuse("{}{} has {} elements, but the file holds {}", type, shape, count, field.size());
    }
    Constant result(type, shape);
    std::ranges::transform(field, result.writable<T>().begin(), [](auto stored) {
      if constexpr (is_half<T>) {
        return T::from_bits(static_cast<std::uint16_t>(stored));
      } else {
        return static_cast<T>(stored);
      }
    });
    return result;
  });
}

}  // namespace

Constant decode(const onnx::TensorProto& proto, const fs::path& folder) {
  Constant result = decode_stored(proto, folder);
  if (result.type() == DType::boolean) {
    for (char& flag : result.writable<char>()) flag = flag != 0 ? 1 : 0;
  }
  return result;
}

Constant decode(const onnx::SparseTensorProto& proto, const fs::path& folder) {
  const Constant values = decode(proto.values(), folder);
  const Integers indices = decode(proto.indices(), folder).integers();
  const Integers shape(proto.dims().begin(), proto.dims().end());
  const std::int64_t width = size_of(values.type());
  if (checked_count(shape) * width > limits::folded_bytes) {
    refuse("a sparse tensor of shape {} is past the limit of {} bytes", shape,
           limits::folded_bytes);
  }
  Constant result(values.type(), shape);
  const Integers extents = std::ssize(indices) == values.count() ? Integers{result.count()} : shape;
  if (std::ssize(indices) != values.count() * std::ssize(extents)) {
    refuse("a sparse tensor has {} values but {} indices", values.count(), indices.size());
  }
  auto index = indices.begin();
  for (std::int64_t value = 0; value < values.count(); ++value) {
    std::int64_t position = 0;
    for (const std::int64_t extent : extents) {
      if (*index < 0 || *index >= extent)
        refuse("a sparse tensor has the index {}, out of range", *index);
      position = position * extent + *index++;
    }
    std::memcpy(&result.writable<char>()[position * width], &values.bytes()[value * width], width);
  }
  return result;
}

Constant parse_tensor(std::string_view bytes, const fs::path& folder) {
  if (is_npy(bytes)) return parse_npy(bytes);
  if (bytes.starts_with("PK"))
    refuse("it is a zip archive, such as .npz; save one array with numpy.save");
  onnx::TensorProto proto;
  if (!proto.ParseFromString(bytes) || proto.data_type() == 0) {
    refuse("it is neither a .npy file nor a serialised TensorProto");
  }
  return decode(proto, folder);
}

Constant load_tensor(const fs::path& path) {
  const std::string bytes = read_file(path);
  try {
    return parse_tensor(bytes, path.parent_path());
  } catch (const Refusal& refusal) {
    refuse("{}: {}", path.string(), refusal.what());
  }
}

}  // namespace etch::importer
