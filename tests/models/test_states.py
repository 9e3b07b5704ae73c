"""--state is updated where it lies, and gives what passing it in and out would."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from support import assert_same, etch, failure, inspect, model_from, noise, run


def check_calls(model, folder, steps, states, *options):
    """`states` are the initial values. The model's last outputs are their next ones."""
    reference = ReferenceEvaluator(model)
    pairs = [f"--state={name}=next_{name}" for name in states]
    wanted = []
    for step in steps:
        y, *rest = reference.run(None, {"x": step, **states})
        wanted.append(y)
        states = dict(zip(states, rest, strict=True))
    [got] = run(model, folder, {"x": steps}, *pairs, *options, "--flag=-O0")
    assert_same(got, np.stack(wanted))
    return etch("inspect", folder / "model.onnx", *pairs, *options, "--graph=plan").stdout


def cached_convolution(added, first="both = Concat<axis=2>(c, x)", last="next_c = Identity(kept)"):
    return model_from(
        f"""g (float[1,4,{added}] x, float[1,4,8] c) => (float[] y, float[] next_c) {{ {first}
        a = Conv<dilations=[4]>(both, w)  m = ReduceMax(both, two)  y = Add(a, m)
        kept = Slice(both, start, end, two)  {last} }}""",
        opset=19,
        w=noise(4, 4, 3),
        start=np.array([added]),
        end=np.array([99]),
        two=np.array([2]),
        s=np.float32(0.03),
        z=np.int8(7),
    )


@pytest.mark.parametrize("added", [1, 3])
def test_a_sliding_cache_becomes_a_ring(tmp_path, added):
    zeros = {"c": np.zeros((1, 4, 8), np.float32)}
    plan = check_calls(cached_convolution(added), tmp_path, noise(25, 1, 4, added), zeros)
    assert "kept_ring" in plan and "assembled" not in plan


def test_a_layer_writes_its_result_straight_into_a_ring(tmp_path):
    model = cached_convolution(1, "latest = Neg(x)  both = Concat<axis=2>(c, latest)")
    zeros = {"c": np.zeros((1, 4, 8), np.float32)}
    assert "kept_ring" in check_calls(model, tmp_path, noise(12, 1, 4, 1), zeros)


def test_a_quantised_state_that_is_read_in_place_keeps_its_scale(tmp_path):
    model = model_from(
        """g (float[5] x, int8[5] c) => (float[] y, int8[] next_c) {
        old = DequantizeLinear(c, s, z)  y = Add(old, x)  next_c = QuantizeLinear(x, s, z) }""",
        opset=19,
        s=np.float32(0.03),
        z=np.int8(0),
    )
    check_calls(model, tmp_path, noise(3, 5), {"c": np.zeros(5, np.int8)}, "--verify-passes")


def test_a_float_state_that_is_only_quantised_is_kept_as_bytes(tmp_path):
    model = model_from(
        """g (float[1,4,2] x, float[1,4,64] c) => (float[] y, float[] next_c) {
        old = QuantizeLinear(c, s, z)  new = QuantizeLinear(x, s, z)
        both = Concat<axis=2>(old, new)  y = DequantizeLinear(both, s, z)
        kept = Slice(both, two, end, two)  next_c = DequantizeLinear(kept, s, z) }""",
        opset=19,
        end=np.array([99]),
        two=np.array([2]),
        s=np.float32(0.03),
        z=np.int8(7),
    )
    check_calls(model, tmp_path, noise(40, 1, 4, 2), {"c": np.zeros((1, 4, 64), np.float32)})
    assert inspect(model, tmp_path, "--state=c=next_c")["state_bytes"] < 4 * 64 * 2


def test_states_that_read_each_other_or_move_are_copied_first(tmp_path):
    model = model_from("""g (float[3,3] x, float[3,3] a, float[3,3] b, float[3,3] c)
        => (float[] y, float[] next_a, float[] next_b, float[] next_c) {
        y = Sum(a, b, c)  next_a = Add(b, x)  next_b = Sub(a, x)
        turned = Transpose(c)  next_c = Add(turned, x) }""")
    check_calls(model, tmp_path, noise(4, 3, 3), dict.fromkeys("abc", np.zeros((3, 3), np.float32)))


def test_a_growing_cache_is_appended_to_up_to_its_bound(tmp_path):
    model = model_from(
        """g (float[2,1,4] x, float[2,past,4] c) => (float[] y, float[] next_c) {
        next_c = Concat<axis=1>(c, x)  keys = Transpose<perm=[0,2,1]>(next_c)
        scores = MatMul(x, keys)  shares = Softmax(scores)  y = MatMul(shares, next_c) }"""
    )
    empty = {"c": np.zeros((2, 0, 4), np.float32)}
    plan = check_calls(model, tmp_path, noise(6, 2, 1, 4), empty, "--max=past=5")
    assert "assembled" not in plan
    message = failure(
        model, tmp_path, {"x": noise(7, 2, 1, 4)}, "--state=c=next_c", "--max=past=5", "--flag=-O0"
    )
    assert "call 7" in message and "past must be" in message


@pytest.mark.parametrize(
    "view",
    [
        "a, b = Split<axis=0, num_outputs=2>(h)  seen = Concat<axis=0>(b, a)",
        "wider = Pad(h, pads, z)  seen = Slice(wider, one, end)",
        "rows = Expand(h, shape)  both = Reshape(rows, flat)  seen = Slice(both, four, end)",
    ],
    ids=["Split", "Pad", "Expand"],
)
def test_a_quantised_state_behind_views_starts_at_its_zero_point(tmp_path, view):
    model = model_from(
        f"""g (float[4] x, int8[4] h) => (float[] y, int8[] next_h) {{
        {view}  real = DequantizeLinear(seen, s, z)
        y = Add(real, x)  next_h = QuantizeLinear(y, s, z) }}""",
        opset=19,
        s=np.float32(0.25),
        z=np.int8(-100),
        pads=np.array([1, 0]),
        one=np.array([1]),
        end=np.array([9]),
        four=np.array([4]),
        flat=np.array([8]),
        shape=np.array([2, 4]),
    )
    check_calls(model, tmp_path, noise(3, 4), {"h": np.full(4, -100, np.int8)}, "--language=c")
