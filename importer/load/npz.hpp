// NumPy's .npz format: a zip archive of .npy files, compressed or not.
#pragma once

#include "load/tensor_file.hpp"

namespace etch::importer {

bool is_npz(std::string_view bytes);
// The arrays that were saved without names have none. They come last, in the order in which NumPy
// was given them, wherever the archive has them.
std::vector<NamedTensor> parse_npz(std::string_view bytes);

}  // namespace etch::importer
