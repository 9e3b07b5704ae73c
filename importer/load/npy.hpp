// NumPy's .npy format: versions 1 to 3, either byte order, C or Fortran order.
#pragma once

#include "base/constant.hpp"

namespace etch::importer {

bool is_npy(std::string_view bytes);
Constant parse_npy(std::string_view bytes);
// NumPy has no bfloat16, so that is written as float, which holds it exactly.
std::string to_npy(const Constant& tensor);

}  // namespace etch::importer
