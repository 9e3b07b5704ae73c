"""What the node tests leave out: old opsets, rare attributes, constants and bounded extents.

The host's vectors are used, under AddressSanitizer.
"""

import numpy as np
import pytest
from cases import (
    STRICT_BUILD,
    Bounded,
    Fixed,
    assert_outcome,
    case,
    floats,
    ints,
    needs_peer,
    peer_outputs,
)
from conformance.batches import run_cases
from support import ETCH, needs_cortex_m, noise

IMAGE = noise(2, 3, 5, 7)
VARYING_IMAGE = Bounded(IMAGE, {2: "height", 3: "width"})
MATRIX = noise(4, 5)
VARYING_MATRIX = Bounded(MATRIX, {0: "rows", 1: "columns"})


def resizing():
    def resize(name, image, scales=None, sizes=None, mapping="half_pixel", **more):
        operands = [image, None, scales] + ([sizes] if sizes else [])
        return case(
            f"resize_{name}", "Resize", *operands, coordinate_transformation_mode=mapping, **more
        )

    yield resize("repeats_bounded", VARYING_IMAGE, floats(1, 1, 2, 3))
    yield resize("linear_bounded", VARYING_IMAGE, floats(1, 1, 1.7, 0.5), mode="linear")
    yield resize(
        "to_sizes_bounded",
        VARYING_IMAGE,
        sizes=ints(2, 3, 9, 4),
        mode="cubic",
        mapping="align_corners",
    )
    yield resize(
        "thirds",
        noise(1, 1, 9, 30),
        floats(1, 1, 1 / 3, 0.7),
        mapping="asymmetric",
        nearest_mode="floor",
    )
    yield resize("channels_last", noise(1, 4, 5, 19), floats(1, 2, 1.5, 1), mode="linear")
    yield resize("bytes", (IMAGE * 30).astype(np.int8), floats(1, 1, 1.4, 2))
    yield resize("constant", Fixed(IMAGE), sizes=ints(2, 3, 8, 3), mode="linear")
    yield case("upsample_7", "Upsample", IMAGE, opset=7, scales=[1.0, 1.0, 2.5, 2.0])
    yield case("resize_10_shrinks", "Resize", IMAGE, floats(1, 1, 0.6, 0.6), opset=10)


def transposed_convolutions():
    def transposed(name, image, *shape, **more):
        bias = Fixed(noise(shape[1] * more.get("group", 1)))
        return case(
            f"transposed_{name}", "ConvTranspose", image, Fixed(noise(*shape)), bias, **more
        )

    line = Bounded(noise(1, 4, 6), {2: "length"})
    yield transposed("bounded_line", line, 4, 3, 8, strides=[4], pads=[2, 2])
    yield transposed(
        "bounded_image", VARYING_IMAGE, 3, 2, 3, 3, strides=[2, 2], auto_pad="SAME_LOWER"
    )
    yield transposed(
        "grouped",
        noise(2, 4, 3, 4),
        4,
        3,
        2,
        3,
        group=2,
        strides=[3, 2],
        dilations=[2, 3],
        pads=[1, 5, 0, 1],
        output_padding=[2, 1],
    )
    yield transposed("gaps", noise(1, 2, 4), 2, 2, 2, strides=[5], pads=[7, 0])
    yield transposed("wide_pads", noise(1, 2, 9), 2, 2, 2, dilations=[2], pads=[4, 3])


def recurrent_layers():
    def layer(name, op, units, *, ways=1, steps=5, lengths=None, **more):
        gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
        operands = [
            Bounded(noise(steps, 3, 6), {0: "steps"}),
            Fixed(noise(ways, gates * units, 6) / 2),
            Fixed(noise(ways, gates * units, units, seed=1) / 3),
            Fixed(noise(ways, 2 * gates * units)),
            lengths and np.array(lengths, np.int32),
            noise(ways, 3, units, seed=2),
        ]
        if op == "LSTM":
            operands += [noise(ways, 3, units, seed=3), Fixed(noise(ways, 3 * units))]
        if ways == 2:
            more["direction"] = "bidirectional"
        return case(
            name, op, *operands, outputs=3 if op == "LSTM" else 2, hidden_size=units, **more
        )

    yield layer("lstm_lengths", "LSTM", 19, ways=2, lengths=[5, 2, 3], clip=0.8)
    yield layer(
        "lstm_coupled",
        "LSTM",
        32,
        input_forget=1,
        activations=["HardSigmoid", "Softsign", "Relu"],
        activation_alpha=[0.3],
        activation_beta=[0.4],
    )
    yield layer("gru_reset_first", "GRU", 20, ways=2, lengths=[1, 5, 4])
    yield layer("gru_linear_first", "GRU", 3, direction="reverse", linear_before_reset=1)
    yield layer("rnn_two_activations", "RNN", 5, ways=2, activations=["Relu", "Tanh"])


def indexing():
    def block(*axes):
        return Fixed(np.stack(np.meshgrid(*axes, indexing="ij"), -1))

    yield case(
        "scatter_block", "ScatterND", IMAGE, block([1], [2, 0], [0, 2, -1]), noise(1, 2, 3, 7)
    )
    yield case(
        "scatter_block_sum",
        "ScatterND",
        MATRIX,
        block([1, 3], [4, 3]),
        noise(2, 2),
        reduction="add",
    )
    yield case("scatter_uneven", "ScatterND", MATRIX, block([0, 1, 3]), noise(3, 5))
    yield case("scatter_repeated", "ScatterND", MATRIX, block([2, 2]), noise(2, 5), reduction="mul")
    yield case(
        "scatter_constants", "ScatterND", Fixed(MATRIX), block([3, 0, 1]), Fixed(noise(3, 5))
    )
    tuples = Bounded(np.array([[0, -1], [3, 2]]), {0: "count"})
    yield case(
        "scatter_bounded", "ScatterND", VARYING_MATRIX, tuples, Bounded(noise(2), {0: "count"})
    )
    yield case("gather_bounded", "GatherND", VARYING_MATRIX, tuples)
    corner = np.array([[1, -4, 0], [3, 3, 2]], np.int32)
    yield case("elements_bounded", "GatherElements", VARYING_MATRIX, corner)
    yield case("elements_constant", "GatherElements", Fixed(MATRIX), Fixed(corner), axis=1)
    yield case("sum_bounded", "CumSum", VARYING_MATRIX, Fixed(-1), exclusive=1, reverse=1)
    yield case("sum_constant", "CumSum", Fixed(MATRIX), Fixed(1), reverse=1)
    yield case("triangle_bounded", "Trilu", VARYING_MATRIX, np.int64(-1), upper=0)
    yield case("eye_bounded", "EyeLike", VARYING_MATRIX, k=1)
    yield case("one_hot_of_nan", "OneHot", np.float32([np.nan, np.inf, 1]), floats(2), floats(0, 1))
    yield case(
        "one_hot_bounded",
        "OneHot",
        Bounded(np.array([0, -1, 4, -5]), {0: "n"}),
        Fixed(4),
        floats(2, 3),
        axis=0,
    )
    yield case(
        "reverse_bounded",
        "ReverseSequence",
        VARYING_MATRIX,
        Bounded(np.array([4, 1, 2, 3, 4]), {0: "columns"}),
    )


def signals():
    signal = Bounded(noise(2, 150, 1), {1: "samples"})
    yield case("stft_power_of_two", "STFT", signal, Fixed(9), Fixed(noise(64)))
    yield case("stft_mixed_radix", "STFT", signal, Fixed(20), None, Fixed(30), onesided=0)
    yield case("dft_bounded_odd", "DFT", Bounded(noise(3, 21, 1), {1: "samples"}), onesided=1)
    yield case("dft_inverse_padded", "DFT", noise(2, 9, 3, 2), Fixed(16), Fixed(1), inverse=1)


def sampling():
    grid = Bounded(noise(2, 4, 3, 2) * 2, {1: "rows"})
    for mode, padding in (("linear", "reflection"), ("cubic", "zeros"), ("nearest", "border")):
        yield case(
            f"grid_{mode}", "GridSample", VARYING_IMAGE, grid, mode=mode, padding_mode=padding
        )
    yield case("affine_one_image", "AffineGrid", noise(1, 2, 3), ints(1, 1, 7, 4), opset=20)
    volume = ints(2, 1, 2, 3, 4)
    yield case("affine_volume", "AffineGrid", noise(2, 3, 4), volume, opset=20, align_corners=1)
    boxes = np.array([[0, 0, 12, 8], [3, 2.2, 7.4, 5], [-4, 6, 30, 6.5]], np.float32)
    items = Bounded(np.array([1, 0, 1]), {0: "regions"})
    bins = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    yield case(
        "align_bounded",
        "RoiAlign",
        VARYING_IMAGE,
        Bounded(boxes, {0: "regions"}),
        items,
        opset=16,
        **bins,
    )
    regions = np.column_stack([items.value.astype(np.float32), boxes])
    yield case(
        "pool_regions",
        "MaxRoiPool",
        IMAGE,
        regions,
        opset=16,
        pooled_shape=[2, 3],
        spatial_scale=0.5,
    )


def layers():
    window = {"kernel_shape": [2, 3], "strides": [2, 2], "pads": [1, 0, 0, 1], "ceil_mode": 1}
    yield case("indices_bounded", "MaxPool", VARYING_IMAGE, outputs=2, storage_order=1, **window)
    yield case("global_lp_pool", "GlobalLpPool", VARYING_IMAGE, opset=16, p=3)
    yield case("response_bounded", "LRN", VARYING_IMAGE, size=3, alpha=0.5)
    yield case(
        "groups_bounded",
        "GroupNormalization",
        Bounded(noise(2, 6, 5), {2: "n"}),
        noise(6),
        noise(6, seed=1),
        num_groups=2,
    )
    yield case("determinants", "Det", noise(3, 5, 5))
    yield case(
        "einsum_chain",
        "Einsum",
        noise(2, 3, 4),
        VARYING_MATRIX,
        noise(2, 6),
        equation="bij,jk,bl->kib",
    )
    yield case(
        "einsum_broadcast", "Einsum", noise(2, 1, 3, 4), noise(1, 5, 4, 2), equation="...ij,...jk"
    )
    yield case(
        "einsum_trace", "Einsum", Bounded(noise(4, 2, 4), {0: "n", 2: "n"}), equation="iji->j"
    )
    yield case("determinant_nan", "Det", np.float32([[0, np.nan], [0, 1]]))
    yield case("quantise_nothing", "QuantizeLinear", noise(0), Fixed(noise(0)), axis=0, opset=21)


def attention():
    query = Bounded(noise(1, 4, 3, 8), {2: "length"})
    keys = [Bounded(noise(1, 2, 3, 8, seed=seed), {2: "length"}) for seed in (1, 2)]
    yield case("attention_bounded", "Attention", query, *keys, opset=23, is_causal=1)
    query, cache = noise(2, 4, 2, 8), [noise(2, 2, 5, 8, seed=seed) for seed in (1, 2)]
    lengths = [None, None, None, np.int64([5, 3])]
    yield case("attention_outer_cache", "Attention", query, *cache, *lengths, opset=24, is_causal=1)
    mask = np.array([[0, 0, 0, 0, 0], [0, 1, 1, 0, 1]], bool)
    yield case("attention_masked_row", "Attention", query, *cache, mask, opset=23)


FAMILIES = (
    resizing,
    transposed_convolutions,
    recurrent_layers,
    indexing,
    signals,
    sampling,
    layers,
    attention,
)
CASES = [each for family in FAMILIES for each in family()]


@pytest.fixture(scope="module")
def wanted(tmp_path_factory):
    return peer_outputs(CASES, tmp_path_factory.mktemp("peer"))


@pytest.fixture(scope="module")
def outcomes():
    return dict(run_cases(ETCH, CASES, [*STRICT_BUILD, "--flag=-fsanitize=address"]))


@needs_peer
@pytest.mark.parametrize("name", [each.name for each in CASES])
def test_agrees_with_onnx_runtime(name, wanted, outcomes):
    assert_outcome(outcomes[name], wanted[name])


@needs_peer
@needs_cortex_m
def test_each_library_loop_runs_on_a_32_bit_core(wanted):
    names = """resize_linear_bounded lstm_lengths gru_reset_first scatter_bounded elements_bounded
        sum_bounded stft_mixed_radix grid_cubic align_bounded pool_regions indices_bounded
        determinants""".split()
    chosen = [each for each in CASES if each.name in names]
    assert len(chosen) == len(names)
    for name, outcome in run_cases(ETCH, chosen, [*STRICT_BUILD, "--target=cortex-m4"]):
        assert_outcome(outcome, wanted[name])
