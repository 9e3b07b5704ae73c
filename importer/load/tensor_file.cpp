// Detects a tensor file's format, and parses it.
#include "load/tensor_file.hpp"

#include "base/error.hpp"
#include "load/npy.hpp"
#include "load/npz.hpp"
#include "load/tensor_proto.hpp"

namespace etch::importer {

NamedTensor parse_tensor(std::string_view bytes, const fs::path& folder) {
  if (is_npy(bytes)) return {"", parse_npy(bytes)};
  refuse_lfs_pointer(bytes);
  if (is_npz(bytes)) {
    std::vector<NamedTensor> arrays = parse_npz(bytes);
    if (arrays.size() > 1) refuse("it holds {} arrays, where one is needed", arrays.size());
    return std::move(arrays.front());
  }
  onnx::TensorProto proto;
  if (!proto.ParseFromString(bytes) || proto.data_type() == 0) {
    refuse("it is neither a .npy file nor a serialised TensorProto");
  }
  return {proto.name(), TensorDecoder(folder).decode(proto)};
}

namespace {

template <class Parse>
auto parse_file(const fs::path& path, Parse parse) {
  const std::string bytes = read_file(path);
  try {
    return parse(bytes);
  } catch (const Refusal& refusal) {
    refuse("{}: {}", path.string(), refusal.what());
  }
}

}  // namespace

NamedTensor load_tensor(const fs::path& path) {
  return parse_file(
      path, [&](std::string_view bytes) { return parse_tensor(bytes, path.parent_path()); });
}

TensorFile load_tensors(const fs::path& path) {
  return parse_file(path, [&](std::string_view bytes) -> TensorFile {
    if (is_npz(bytes)) return {true, parse_npz(bytes)};
    return {false, {parse_tensor(bytes, path.parent_path())}};
  });
}

}  // namespace etch::importer
