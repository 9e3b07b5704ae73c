// int8 filters in Winograd's form, which takes fewer multiplications and more flash.
#pragma once

#include "etch/kernels/quantised/winograd.hpp"
#include "etch/ops/products/int8.hpp"
