// The whole library, but for the opt-in headers in interop/.
#pragma once

// These come first, so that a broken rule's message is not buried under a long chain of includes.
#include "etch/core/tensor.hpp"
#include "etch/expr/map.hpp"
#include "etch/expr/views.hpp"
// The rest.
#include "etch/expr/assign.hpp"
#include "etch/expr/operators.hpp"
#include "etch/expr/reductions.hpp"
#include "etch/ops/channel_norm.hpp"
#include "etch/ops/concat.hpp"
#include "etch/ops/conv.hpp"
#include "etch/ops/gather.hpp"
#include "etch/ops/matmul.hpp"
#include "etch/ops/norm.hpp"
#include "etch/ops/pad.hpp"
#include "etch/ops/planned.hpp"
#include "etch/ops/pool.hpp"
#include "etch/ops/quantised/conv.hpp"
#include "etch/ops/quantised/convert.hpp"
#include "etch/ops/quantised/elementwise.hpp"
#include "etch/ops/quantised/pool.hpp"
#include "etch/ops/softmax.hpp"
