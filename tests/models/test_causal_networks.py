"""--stream follows causal work in the spellings that exporters give it."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from support import (
    assert_outputs,
    assert_same,
    etch,
    inspect,
    model_from,
    noise,
    refusal,
    run,
    saved,
)

STREAM = "--stream=x=2"
QUICKLY = ["--language=c", "--flag=-O0", "--verify-passes"]


def streams_rightly(build, tmp_path, *options, channels=4, exported=40, length=67):
    """The model of one length, on a stream of another, gives what the model of that one does."""
    inputs = {"x": noise(1, channels, length)}
    wanted = ReferenceEvaluator(build(length)).run(None, inputs)
    model = build(exported)
    assert_outputs(model, run(model, tmp_path, inputs, STREAM, *QUICKLY, *options), wanted)


def graph(length, nodes, outputs="float[] y", **weights):
    return model_from(f"g (float[1,4,{length}] x) => ({outputs}) {{ {nodes} }}", **weights)


def padded(length, mode, before, after):
    return graph(
        length,
        f"""p = Pad<mode="{mode}">(x, pads)  image = Unsqueeze(p, two)
        y = Conv<dilations=[1,2]>(image, w)""",
        pads=np.array([0, 0, before, 0, 0, after]),
        two=np.array([2]),
        w=noise(3, 4, 1, 3),
    )


@pytest.mark.parametrize(
    "mode, before, after, delay",
    [("constant", 4, 0, 0), ("edge", 4, 0, 0), ("reflect", 4, 0, 4), ("reflect", 1, 5, 3)],
)
def test_padding_costs_only_the_delay_that_the_model_has(tmp_path, mode, before, after, delay):
    assert inspect(padded("t", mode, before, after), tmp_path, STREAM)["delay"] == delay
    streams_rightly(lambda n: padded(n, mode, before, after), tmp_path, "--chunk=3", exported="t")


def padded_twice(length):
    return graph(
        length,
        """p = Pad<mode="reflect">(x, first)  q = Pad(p, second)  image = Unsqueeze(q, two)
        y = Conv(image, w)""",
        first=np.array([0, 0, 1, 0, 0, 2]),
        second=np.array([0, 0, 2, 0, 0, 3]),
        two=np.array([2]),
        w=noise(3, 4, 1, 3),
    )


def test_a_window_takes_over_only_the_nearer_of_two_paddings(tmp_path):
    streams_rightly(padded_twice, tmp_path, "--chunk=3", exported="t")


def resynthesis(frames):
    """Frames of 4 at a hop of 2, over the sum of their windows, which the exporter has folded."""
    window = np.float32([0.5, 1, 2, 0.25])
    places = (np.arange(frames)[:, None] * 2 + np.arange(4)).ravel()
    return graph(
        frames,
        """rows = Transpose<perm=[0,2,1]>(x)  flat = Reshape(rows, all)
        sum = ScatterND<reduction="add">(zeros, places, flat)  y = Div(sum, weights)
        folded = Col2Im<strides=[1,2]>(x, image, block)""",
        "float[] y, float[] folded",
        all=np.array([-1]),
        zeros=np.zeros(2 * frames + 2, np.float32),
        places=places[:, None],
        weights=np.float32(np.bincount(places, np.tile(window, frames))),
        image=np.array([1, 2 * frames + 2]),
        block=np.array([1, 4]),
    )


@pytest.mark.parametrize("options", [[], ["--chunk=4", "--schedule=chained"]])
def test_overlap_add_divides_by_the_windows_at_both_ends(tmp_path, options):
    streams_rightly(resynthesis, tmp_path, *options)


def attention(length, back=5, ahead=1):
    later = np.arange(length) - np.arange(length)[:, None]
    return graph(
        length,
        """rows = Transpose<perm=[0,2,1]>(x)  scores = MatMul(rows, x)  biased = Add(scores, mask)
        weights = Softmax(biased)  y = MatMul(weights, rows)""",
        mask=np.float32(np.where((later >= -back) & (later <= ahead), later / 4, -1e9)),
    )


def test_attention_within_a_band(tmp_path):
    assert inspect(attention(40), tmp_path, STREAM)["delay"] == 1
    streams_rightly(attention, tmp_path, "--chunk=2")


def test_attention_to_all_the_past_is_refused(tmp_path):
    assert "is_causal=True" in refusal(attention(40, back=40, ahead=0), tmp_path, STREAM)


def test_gathered_windows_and_a_running_mean(tmp_path):
    def build(length):
        return graph(
            length,
            "y = Gather<axis=2>(x, places)  sums = CumSum(x, two)  mean = Div(sums, count)",
            "float[] y, float[] mean",
            places=np.arange(0, length - 4, 2)[:, None] + np.arange(0, 5, 2),
            two=np.array(2),
            count=np.arange(1, length + 1, dtype=np.float32) * 4,
        )

    streams_rightly(build, tmp_path)


def test_a_two_way_layer_across_frequency_takes_one_frame_in_a_call(tmp_path):
    def build(length):
        return graph(
            length,
            """halves = Reshape(x, split)  bins = Transpose<perm=[1,0,2]>(halves)
            batch = Reshape(bins, merged)
            each = GRU<hidden_size=3, direction="bidirectional">(batch, w, r)
            y = Reshape(each, apart)""",
            split=np.array([2, 2, -1]),
            merged=np.array([2, -1, 1]),
            apart=np.array([2, 2, 2, -1, 3]),
            w=noise(2, 9, 1),
            r=noise(2, 9, 3),
        )

    short, long = (inspect(build(length), tmp_path, STREAM) for length in (10, 100))
    assert short["multiply_accumulates"] == long["multiply_accumulates"]
    # ONNX's evaluator has no two-way GRU, so the reference is the whole clip in one call.
    inputs = {"x": noise(1, 4, 21)}
    wanted = run(build(21), tmp_path, inputs, *QUICKLY)
    assert_outputs(build(21), run(build("t"), tmp_path, inputs, STREAM, *QUICKLY), wanted)


def counted_loop(length, squash):
    """As Keras 3 exports a GRU: with a counter and a condition of its own."""
    return graph(
        length,
        f"""shape = Shape(x)  steps = Gather(shape, two)
        end, last, y = Loop(steps, yes, zero, first) <body =
          b (int64 round, bool going, int64 at, float[1,3] h)
              => (bool more, int64 after, float[1,3] next, float[1,3] out) {{
            row = Gather<axis=2>(x, at)  after = Add(at, one)  more = Less(after, steps)
            a = MatMul(row, w)  b = Gemm(h, r, bias)
            az, ar, an = Split<axis=1, num_outputs=3>(a)
            bz, br, bn = Split<axis=1, num_outputs=3>(b)
            sz = Add(az, bz)  z = Sigmoid(sz)  sr = Add(ar, br)  reset = Sigmoid(sr)
            gated = Mul(reset, bn)  sn = Add(an, gated)  n = {squash}(sn)
            kept = Mul(z, h)  rest = Sub(unit, z)  new = Mul(rest, n)  next = Add(kept, new)
            out = Identity(next) }}>""",
        "float[] y, float[] last",
        **{name: np.array(number) for name, number in dict(zero=0, one=1, two=2, yes=True).items()},
        unit=np.float32(1),
        first=noise(1, 3),
        w=noise(4, 9),
        r=noise(3, 9),
        bias=noise(9),
    )


@pytest.mark.parametrize("squash, is_gru", [("Tanh", True), ("Softsign", False)])
def test_a_loop_over_time(tmp_path, squash, is_gru):
    path = saved(counted_loop("t", squash), tmp_path)
    assert ("= gru(" in etch("inspect", path, STREAM, "--graph=rewrite").stdout) == is_gru
    inputs = {"x": noise(1, 4, 23)}
    model = counted_loop("t", squash)
    steps, last = ReferenceEvaluator(model).run(None, inputs)
    got = run(model, tmp_path, inputs, STREAM, *QUICKLY, "--chunk=4")
    assert_outputs(model, got, [steps.reshape(23, 1, 3), last])


@pytest.mark.parametrize(
    "nodes, words",
    [
        ("y = InstanceNormalization(x, scale, scale)", "cumulative layer norm"),
        ('y = Pad<mode="wrap">(x, pads)', "circular"),
        (
            "t = Transpose<perm=[2,0,1]>(x) "
            'y = RNN<hidden_size=4, direction="bidirectional">(t, w, w)',
            "bidirectional=True",
        ),
        ("y = Add(x, fade)", "neither counts the steps nor repeats"),
    ],
)
def test_a_refusal_names_the_setting(tmp_path, nodes, words):
    weights = {"scale": noise(4), "pads": np.array([0, 0, 2, 0, 0, 0]), "w": noise(2, 4, 4)}
    model = graph(12, nodes, fade=np.linspace(0, 1, 12, dtype=np.float32), **weights)
    assert words in refusal(model, tmp_path, STREAM)


def test_stacked_caches_are_held_once(tmp_path):
    layers = "".join(
        f"""old{at} = Gather(caches, at{at})  all{at} = Concat<axis=2>(old{at}, x{at})
        x{at + 1} = Conv(all{at}, w)  kept{at} = Slice(all{at}, one, end, two)
        new{at} = Unsqueeze(kept{at}, front) """
        for at in range(3)
    )
    model = model_from(
        f"""g (float[1,8,1] x0, float[3,1,8,15] caches)
        => (float[1,8,1] x3, float[3,1,8,15] next) {{
        {layers} next = Concat<axis=0>(new0, new1, new2) }}""",
        w=noise(8, 8, 16) / 8,
        **{f"at{at}": np.array(at) for at in range(3)},
        **{name: np.array([at]) for name, at in dict(front=0, one=1, two=2, end=16).items()},
    )
    assert inspect(model, tmp_path, "--state=caches=next")["ram_bytes"] < 2 * 3 * 8 * 15 * 4
    frames, caches, wanted = noise(20, 1, 8, 1), np.zeros((3, 1, 8, 15), np.float32), []
    for frame in frames:
        result, caches = ReferenceEvaluator(model).run(None, {"x0": frame, "caches": caches})
        wanted.append(result)
    got = run(model, tmp_path, {"x0": frames}, "--state=caches=next", *QUICKLY)
    assert_same(got[0], np.array(wanted))
