// The whole library, but for the opt-in headers in interop/.
#pragma once

#include "etch/core/tensor.hpp"
#include "etch/expr/assign.hpp"
#include "etch/expr/operators.hpp"
#include "etch/expr/reductions.hpp"
#include "etch/expr/views.hpp"
#include "etch/ops/conv.hpp"
#include "etch/ops/gather.hpp"
#include "etch/ops/matmul.hpp"
#include "etch/ops/norm.hpp"
#include "etch/ops/pool.hpp"
#include "etch/ops/quantised/conv.hpp"
#include "etch/ops/quantised/convert.hpp"
#include "etch/ops/quantised/elementwise.hpp"
#include "etch/ops/quantised/pool.hpp"
#include "etch/ops/softmax.hpp"
