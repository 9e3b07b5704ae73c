"""Bad indices stop the model with a status, and bad attributes are refused."""

import numpy as np
import pytest
from cases import Bounded, case, floats, ints
from onnx import helper
from support import failure, model_from, noise, refusal

# One program, which etch builds once and caches, meets each fault in turn.
INDEXING = model_from(
    """faults (float[1, 2, 3, 4] x, int64[2, 2] a, int64[1, 1, 1, 2] b, int64[1, 4] c,
               int64[1, 2, 3, 4] d, int64[1] e, int64[1] f, int64[1] g, int32[2] h, float[1, 4] i)
         => (ya, yb, yc, yd, ye, yf, yg, yh) {
        [tuples] ya = GatherND(x, a)
        [elements] yb = GatherElements<axis = 2>(x, b)
        [scatter_tuples] yc = ScatterND(x, c, one)
        [scatter_elements] yd = ScatterElements<axis = 3>(x, d, x)
        [reverse] ye = ReverseSequence<batch_axis = 0, time_axis = 1>(x, e)
        [cache] yf = TensorScatter(x, x, f)
        [regions] yg = RoiAlign(x, i, g)
        steps = Squeeze(x)
        turned = Transpose<perm = [1, 0, 2]>(steps)
        [recurrent] yh = RNN<hidden_size = 1>(turned, w, r, "", h)
    }""",
    opset=24,
    one=noise(1),
    w=noise(1, 1, 4),
    r=noise(1, 1, 1),
)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("a", 2, "out of range: tuples"),
        ("a", -(2**63), "out of range: tuples"),
        ("b", 3, "out of range: elements"),
        ("c", 2**32, "out of range: scatter_tuples"),
        ("d", -5, "out of range: scatter_elements"),
        ("e", 3, "out of range: reverse"),
        ("e", -1, "out of range: reverse"),
        ("f", 1, "out of range: cache"),
        ("f", -1, "out of range: cache"),
        ("g", 1, "out of range: regions"),
        ("i", np.nan, "does not allow: regions"),
        ("h", 4, "does not allow: recurrent"),
    ],
)
def test_bad_value_gives_a_status(name, value, message, tmp_path):
    inputs = {}
    for declared in INDEXING.graph.input:
        tensor = declared.type.tensor_type
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        inputs[declared.name] = np.zeros([axis.dim_value for axis in tensor.shape.dim], dtype)
    inputs[name].flat[-1] = value
    options = ["--target=portable", "--flag=-O0", "--flag=-fsanitize=address,undefined"]
    options.append("--flag=-fno-sanitize-recover=all")
    assert message in failure(INDEXING, tmp_path, inputs, *options)


IMAGE = noise(1, 2, 4, 4)
REFUSED = [
    case("--const x2=VALUE", "Resize", IMAGE, None, noise(4)),
    case("must be positive", "Resize", IMAGE, None, floats(1, 1, 0, 1)),
    case(
        "antialias needs a fixed scale",
        "Resize",
        Bounded(IMAGE, {3: "n"}),
        None,
        None,
        ints(1, 2, 4, 3),
        mode="linear",
        antialias=1,
    ),
    case("leave nothing", "ConvTranspose", IMAGE, noise(2, 1, 1, 1), pads=[3, 0, 1, 0]),
    case("out of range", "ScatterND", IMAGE, ints(0, 2), noise(4, 4)),
    case("names 5 axes", "GatherND", IMAGE, np.zeros(5, np.int64)),
    case(
        "recurrent activations",
        "RNN",
        noise(1, 1, 1),
        noise(1, 1, 1),
        noise(1, 1, 1),
        hidden_size=1,
        activations=["Swish"],
    ),
    case("W has the shape", "GRU", noise(1, 1, 2), noise(1, 3, 1), noise(1, 3, 1), hidden_size=1),
    case("has the extents 2 and 4", "Einsum", IMAGE, equation="aiib"),
    case("must be among the inputs", "Einsum", IMAGE, equation="abcd->e"),
    case("the signal only 4", "STFT", noise(1, 4, 1), ints(1), noise(8)),
]


@pytest.mark.parametrize("refused", REFUSED, ids=lambda each: each.name)
def test_refusal_states_the_rule(refused, tmp_path):
    bounds = [f"--max={name}={bound}" for name, bound in refused.bounds.items()]
    assert refused.name in refusal(refused.model, tmp_path, *bounds)
