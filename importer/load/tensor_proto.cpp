// Decodes TensorProto: raw or typed data, external files, and sparse tensors.
#include "load/tensor_proto.hpp"

#include <cstring>
#include <fstream>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/numbers.hpp"
#include "load/packed_elements.hpp"

namespace etch::importer {

namespace {

std::uint64_t parse_count(const std::string& text) {
  if (const auto count = parse_number<std::uint64_t>(text)) return *count;
  refuse("{:?} is not a byte count of external data", text);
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

std::int64_t bytes_in_file(DType type, const Integers& shape) {
  return ceil_div(checked_count(shape) * bits_of(type), 8);
}

Constant decode_inline(const onnx::TensorProto& proto, DType type, const Integers& shape) {
  const std::int64_t count = checked_count(shape);
  if (!proto.raw_data().empty()) {
    if (std::ssize(proto.raw_data()) != bytes_in_file(type, shape)) {
      refuse("{}{} takes {} bytes, but the file holds {}", type, shape, bytes_in_file(type, shape),
             proto.raw_data().size());
    }
    Constant result(type, shape);
    std::ranges::copy(proto.raw_data(), result.writable<char>().begin());
    return result;
  }
  return with_type(type, [&]<class T>(T) {
    const auto& field = typed_field<T>(proto);
    if (field.size() != (is_storage<T> ? bytes_in_file(type, shape) : count)) {
      refuse("{}{} has {} elements, but the file holds {}", type, shape, count, field.size());
    }
    Constant result(type, shape);
    std::ranges::transform(field, result.writable<T>().begin(), [](auto stored) {
      if constexpr (is_half<T> || is_storage<T>) {
        return T::from_bits(static_cast<std::uint16_t>(stored));
      } else {
        return static_cast<T>(stored);
      }
    });
    return result;
  });
}

}  // namespace

void TensorDecoder::charge(std::int64_t elements, std::string_view cause) {
  const std::int64_t most = limits::folded_elements(stored_elements_);
  if (unstored_elements_ + elements > most)
    refuse("{} expand past the limit of {} elements", cause, most);
  unstored_elements_ += elements;
}

Constant TensorDecoder::read_external(const onnx::TensorProto& proto, DType type,
                                      const Integers& shape) {
  const auto wanted = static_cast<std::uint64_t>(bytes_in_file(type, shape));
  std::string location;
  std::uint64_t offset = 0;
  std::uint64_t length = wanted;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parse_count(entry.value());
    if (entry.key() == "length") length = parse_count(entry.value());
  }
  // Resolve links before checking the path, so that a model cannot read files outside its folder.
  std::error_code error;
  const fs::path root = fs::weakly_canonical(fs::absolute(folder_ / "."));
  const fs::path file = fs::weakly_canonical(root / location, error);
  const auto is_inside = [&](const fs::path& path) {
    const fs::path relative = path.lexically_relative(root);
    return !relative.empty() && *relative.begin() != "..";
  };
  const fs::path link = root / location;
  const bool is_stored = !store_.empty() && file.parent_path() == store_ &&
                         is_inside(fs::weakly_canonical(link.parent_path(), error)) &&
                         fs::is_symlink(link, error);
  if (location.find('\0') != std::string::npos || !(is_inside(file) || is_stored)) {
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
  std::ifstream stream(file, std::ios::binary);
  try {
    std::string start(std::min<std::uintmax_t>(size, 64), '\0');
    if (stream.read(start.data(), std::ssize(start))) refuse_lfs_pointer(start);
  } catch (const Refusal& refusal) {
    refuse("its data is in {:?}, but {}", location, refusal.what());
  }
  if (length != wanted)
    refuse("it needs {} bytes, but {:?} is said to hold {}", wanted, location, length);
  if (offset > size || length > size - offset) {
    refuse("it needs {} bytes from offset {} of {:?}, which has only {}; the file is truncated",
           length, offset, location, size);
  }
  external_files_.insert(location);
  bytes_read_[file] += length;
  if (bytes_read_[file] > size)
    charge(checked_count(shape), "tensors that read the same external data");
  Constant result(type, shape);
  stream.seekg(static_cast<std::streamoff>(offset));
  if (!stream.read(result.writable<char>().data(), static_cast<std::streamsize>(length))) {
    refuse("cannot read {:?}: {}", location, std::strerror(errno));
  }
  return result;
}

Constant TensorDecoder::decode(const onnx::TensorProto& proto) {
  const DType type = type_from_onnx(proto.data_type());
  const Integers shape(proto.dims().begin(), proto.dims().end());
  const std::int64_t charged = unstored_elements_;
  Constant result = proto.data_location() == onnx::TensorProto::EXTERNAL
                        ? read_external(proto, type, shape)
                        : decode_inline(proto, type, shape);
  if (charged == unstored_elements_) stored_elements_ += result.count();
  unpack_elements(result);
  return result;
}

Constant TensorDecoder::decode(const onnx::SparseTensorProto& proto) {
  const Constant values = decode(proto.values());
  const Integers indices = decode(proto.indices()).integers();
  const Integers shape(proto.dims().begin(), proto.dims().end());
  const std::int64_t width = size_of(values.type());
  charge(checked_count(shape), "sparse tensors");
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

}  // namespace etch::importer
