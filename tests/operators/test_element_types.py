"""Types other than float, and empty tensors, against ONNX's reference evaluator."""

import numpy as np
import pytest
from cases import STRICT_BUILD, Fixed, assert_outcome, case, floats, ints
from conformance.batches import run_cases
from onnx.reference import ReferenceEvaluator
from support import ETCH, noise


def doubles(*shape):
    return noise(*shape).astype(np.float64)


def whole(dtype, *shape):
    return (noise(*shape) * 4).astype(dtype)


IMAGE = doubles(1, 2, 3, 4)
CASES = [
    case(
        "lstm_double",
        "LSTM",
        doubles(3, 2, 4),
        doubles(1, 20, 4),
        doubles(1, 20, 5),
        outputs=2,
        hidden_size=5,
    ),
    case("crop_int32", "CenterCropPad", doubles(4, 5), Fixed(np.int32([3])), axes=[-2]),
    case("dft_double", "DFT", doubles(2, 10, 1)),
    case("dft_to_odd_real", "DFT", noise(2, 4, 2), Fixed(7), inverse=1, onesided=1),
    case("grid_double", "GridSample", IMAGE, doubles(1, 3, 3, 2), mode="cubic"),
    case("resize_double", "Resize", IMAGE, None, floats(1, 1, 2, 0.5), mode="linear", antialias=1),
    case("resize_half", "Resize", IMAGE.astype(np.float16), None, None, ints(1, 2, 4, 7)),
    case("resize_int64", "Resize", whole(np.int64, 3, 4), None, None, ints(5, 3)),
    case("determinant_double", "Det", doubles(4, 4)),
    case("einsum_int8", "Einsum", whole(np.int8, 2, 3), whole(np.int8, 3, 4), equation="ij,jk"),
    case("einsum_empty", "Einsum", noise(2, 0), noise(0, 3), equation="ij,jk"),
    case(
        "scatter_half",
        "ScatterND",
        noise(3, 2).astype(np.float16),
        np.array([[2], [2]]),
        noise(2, 2).astype(np.float16),
        reduction="max",
    ),
    case("gather_bool", "GatherElements", noise(2, 3) > 0, np.array([[1, 0, 1]])),
    case("triangle_bool", "Trilu", noise(3, 3) > 0),
    case("columns_int16", "Col2Im", whole(np.int16, 1, 4, 6), ints(3, 4), ints(2, 2)),
    case("sum_empty", "CumSum", noise(2, 0), Fixed(1)),
]


@pytest.fixture(scope="module")
def outcomes():
    return dict(run_cases(ETCH, CASES, [*STRICT_BUILD, "--target=portable"]))


@pytest.mark.parametrize("each", CASES, ids=lambda each: each.name)
def test_agrees_with_the_reference(each, outcomes):
    assert_outcome(outcomes[each.name], ReferenceEvaluator(each.model).run(None, each.inputs))
