"""If, Loop and Scan on run-time data, and the sequences that are resolved at import."""

import numpy as np
import pytest
from support import (
    UNDER_ASAN,
    assert_outputs,
    check,
    failure,
    inspect,
    model_from,
    noise,
    refusal,
    run,
)

NUMBERS = {"zero": 0, "one": 1, "front": [0], "second": [1], "end": [2**62], "yes": True}


def test_branches(tmp_path):
    model = model_from(
        """g (bool outer, bool inner, float[n, 2] x, int64 row) => (
            float[n, 2] same, float[a, b] resized, float[c] shaped, float[2] guarded) {
          same, resized, size = If(outer) <
            then_branch = t () => (p, q, r) {
              p = Tanh(x)
              q = Concat<axis = 0>(x, p)
              r = Size(x)
            },
            else_branch = e () => (p, q, r) {
              p = Identity(x)
              q = If(inner) <
                then_branch = tt () => (u) { u = Transpose(x) },
                else_branch = te () => (u) { positive = Relu(x)  at = NonZero(positive)
                                             u = Cast<to = 1>(at) }>
              r = Identity(one)
            }>
          listed = Unsqueeze(size, front)
          shaped = ConstantOfShape(listed)
          guarded = If(inner) <then_branch = t () => (u) { u = Gather(x, row) },
                               else_branch = e () => (u) { u = Identity(fallback) }>
        }""",
        fallback=np.float32([7, 8]),
        **NUMBERS,
    )
    # The row is out of range wherever its branch is not to run.
    for outer, inner, n in [(1, 1, 5), (1, 0, 0), (0, 1, 1), (0, 0, 5), (0, 0, 0), (0, 1, 5)]:
        inputs = {"outer": np.array(bool(outer)), "inner": np.array(bool(inner)), "x": noise(n, 2)}
        inputs["row"] = np.array(n - 1 if inner else 99)
        check(model, tmp_path, inputs, "--max", "n=5", *UNDER_ASAN)


def test_branches_share_memory(tmp_path):
    branch = "{} () => (y) {{ a = MatMul(x, x)  b = Softmax(a)  y = {}<keepdims = 0>(b) }}"
    model = model_from(f"""g (bool c, float[64, 64] x) => (float y) {{
      y = If(c) <then_branch = {branch.format("t", "ReduceMax")},
                 else_branch = {branch.format("e", "ReduceMin")}> }}""")
    one_branch = inspect(model, tmp_path, "--const", "c=1")["arena_bytes"]
    assert inspect(model, tmp_path)["arena_bytes"] < one_branch + 256


LOOPS = """
g (int64 count, bool go, float[n] x) => (
    float[a] grown, float[b] shrunk, float[n] odd, float[n] even, float[c, n] trace,
    float[d] doubled, float[n] nested, int64[n, e] found) {
  negative = Neg(x)
  grown, shrunk, odd, even, kept, trace = Loop(count, go, x, x, x, negative, half) <
    body = b (int64 i, bool c, g, s, p, q, k) => (more, g2, s2, p2, q2, k, t) {
      number = Cast<to = 1>(i)
      listed = Unsqueeze(number, front)
      g2 = Concat<axis = 0>(g, listed)
      s2 = Slice(s, second, end)
      p2 = Mul(q, k)
      q2 = Identity(p)
      t = Add(p, number)
      more = Less(i, nine)
    }>
  doubled = Loop(count, "", x) <body = b (int64 i, bool c, v) => (c, w) {
      w = Concat<axis = 0>(v, v) }>
  size = Size(x)
  nested, found = Loop(size, yes, x) <body = b (int64 i, bool c, v) => (c, w, f) {
      w = Loop(i, "", v) <body = inner (int64 j, bool d, u) => (d, z) {
        element = Gather(x, j)
        z = Add(u, element)
      }>
      nonzero = NonZero(x)
      f = Squeeze(nonzero, front)
    }>
}"""


def loops_of(count, go, x):
    rounds = min(max(count, 0), 10) if go else 0
    odd, even, trace = x, -x, np.zeros((rounds, len(x)), np.float32)
    for i in range(rounds):
        trace[i] = odd + i
        odd, even = even / 2, odd
    grown = np.append(x, np.arange(rounds, dtype=np.float32))
    nested = x + np.float32(sum(x[:i].sum() for i in range(len(x))))
    found = np.tile(np.flatnonzero(x), (len(x), 1))
    return [grown, x[rounds:], odd, even, trace, np.tile(x, 2 ** max(count, 0)), nested, found]


@pytest.mark.parametrize("plan", [[], ["--reuse-inputs", "--io-in-arena", "--threads", "2"]])
def test_loops(tmp_path, plan):
    model = model_from(LOOPS, half=np.float32(0.5), nine=9, **NUMBERS)
    options = ["--max", "n=4", "--max", "16", *plan, *UNDER_ASAN]
    for count, go, n in [
        (0, 1, 4),
        (-3, 1, 1),
        (2, 0, 4),
        (1, 1, 1),
        (2, 1, 4),
        (4, 1, 1),
        (20, 1, 0),
    ]:
        x = noise(n) * (np.arange(n) != 2)
        inputs = {"count": np.array(count), "go": np.array(bool(go)), "x": x}
        assert_outputs(model, run(model, tmp_path, inputs, *options), loops_of(count, go, x))

    past_bound = {"count": np.array(5), "go": np.array(True), "x": noise(1)}
    assert "doubled:0 must be from 0 to 16" in failure(model, tmp_path, past_bound, *options)


COUNTDOWN = """g (float x) => (float[k] trace) {
  y, trace = Loop(forever, yes, x) <body = b (int64 i, bool c, v) => (more, w, w) {
    w = Sub(v, step)
    more = Greater(w, step)
  }>
}"""


def test_a_loop_without_a_bound_takes_the_capacity(tmp_path):
    model = model_from(COUNTDOWN, forever=2**63 - 1, step=np.float32(1), **NUMBERS)
    assert '"y" (Loop)' in (message := refusal(model, tmp_path)) and "--max N" in message
    [trace] = run(model, tmp_path, {"x": np.float32(4)}, "--max", "3", *UNDER_ASAN)
    assert trace.tolist() == [3, 2, 1]
    past_bound = failure(model, tmp_path, {"x": np.float32(5)}, "--max", "3", *UNDER_ASAN)
    assert "y iteration must be from 0 to 2" in past_bound


def test_a_scan_output_keeps_one_shape(tmp_path):
    model = model_from(
        """g (float[2, 3] x) => (found) {
          found = Scan(x) <num_scan_inputs = 1, body = b (row) => (at) { at = NonZero(row) }>
        }"""
    )
    [found] = run(model, tmp_path, {"x": np.float32([[0, 1, 1], [1, 0, 1]])}, *UNDER_ASAN)
    assert found.tolist() == [[[1, 2]], [[0, 2]]]
    uneven = {"x": np.float32([[0, 1, 0], [1, 0, 1]])}
    assert "one shape in every round" in failure(model, tmp_path, uneven, *UNDER_ASAN)


def test_scan_in_every_direction(tmp_path):
    model = model_from(
        """g (float[3] start, float[n, 3] x, float[3, n] y) => (
            float[3] last, float[n, 3] sums, float[3, n] reversed) {
          last, sums, reversed = Scan(start, x, y) <
            num_scan_inputs = 2, scan_input_axes = [0, -1], scan_input_directions = [0, 1],
            scan_output_axes = [0, 1], scan_output_directions = [0, 1],
            body = b (state, p, q) => (next, next, product) {
              product = Mul(p, q)
              next = Add(state, product)
            }>
        }"""
    )
    for n in (0, 1, 6):
        start, x, y = noise(3), noise(n, 3), noise(3, n)
        results = run(
            model, tmp_path, {"start": start, "x": x, "y": y}, "--max", "n=6", *UNDER_ASAN
        )
        products = x * y.T[::-1]
        wanted = [start + products.sum(0), start + products.cumsum(0), products[::-1].T]
        assert_outputs(model, results, wanted)


def test_sequences_and_optionals(tmp_path):
    model = model_from(
        """g (float[5, 2] x, int64 at) => (
            float[a, 2] joined, float[2] picked, int64 length, float[5, 2] gathered, bool has) {
          parts = SplitToSequence(x, two)
          fewer = SequenceErase(parts, one)
          more = SequenceInsert(fewer, x, zero)
          mapped = SequenceMap(more) <body = b (item) => (result) { result = Neg(item) }>
          joined = ConcatFromSequence<axis = 0>(mapped)
          rows = SplitToSequence<keepdims = 0>(x)
          picked = SequenceAt(rows, at)
          length = SequenceLength(rows)
          empty = SequenceEmpty()
          filled = Loop(length, yes, empty) <body = b (int64 i, bool c, s) => (c, t) {
            row = SequenceAt(rows, i)
            changed = Exp(row)
            t = SequenceInsert(s, changed)
          }>
          wrapped = Optional(filled)
          has = OptionalHasElement(wrapped)
          unwrapped = OptionalGetElement(wrapped)
          gathered = ConcatFromSequence<axis = 0, new_axis = 1>(unwrapped)
        }""",
        two=2,
        **NUMBERS,
    )
    x = noise(5, 2)
    wanted = [-np.concatenate([x, x[:2], x[4:]]), x[-2], 5, np.exp(x), True]
    assert_outputs(model, run(model, tmp_path, {"x": x, "at": np.array(-2)}), wanted)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (
            """y = If(c) <then_branch = t () => (u) { u = Identity(x) },
                          else_branch = e () => (u) { u = Unsqueeze(x, front) }>""",
            ["one type and rank", "--const c=VALUE"],
        ),
        (
            'y = Loop(one, "", x) <body = b (i, d, v) => (d, w) { w = Unsqueeze(v, front) }>',
            ["one type and rank"],
        ),
        (
            'y = Loop("", c, x) <body = b (i, d, v) => (d, w) { w = Concat<axis = 0>(v, v) }>',
            ["(Loop)", "--max N"],
        ),
        ('y = Loop("", "", x) <body = b (i, d, v) => (d, w) { w = Neg(v) }>', ["never ends"]),
        ("y = SequenceConstruct(x)", ["not a tensor"]),
        ("s = SequenceConstruct(x)  y = Neg(s)", ["has to be a tensor"]),
        ("s = SequenceConstruct(x)  y = SequenceAt(s, one)", ["out of range"]),
    ],
)
def test_refusals(tmp_path, body, words):
    model = model_from(f"g (bool c, float[2] x) => (y) {{ {body} }}", **NUMBERS)
    message = refusal(model, tmp_path)
    assert all(word in message for word in words), message


def test_a_carried_value_that_only_the_first_round_leaves_alone(tmp_path):
    model = model_from(
        """g (float[1] a) => (float[] grown, int64[] sizes, float[] history) {
          grown, sizes, history = Loop(rounds, , empty, front, a) <
            body = b (i, go, p, q, r) => (go, next_p, next_q, next_r) {
              next_p = Concat<axis = 0>(p, a)
              size = Shape(p)
              next_q = Add(q, size)
              next_r = Concat<axis = 0>(r, p) }> }""",
        rounds=4,
        empty=noise(0),
        **NUMBERS,
    )
    results = run(model, tmp_path, {"a": np.float32([7])}, "--max=16", "--flag=-O0")
    assert_outputs(model, results, [np.float32([7] * 4), [6], np.float32([7] * 7)])


def test_what_a_loop_reads_from_outside_lasts_through_every_round(tmp_path):
    model = model_from(
        """g (float[4,4] x, int64 rounds) => (float[] y) {
        outer = Softmax(x)
        y = Loop<body = b (int64 i, bool go, float[4,4] a) => (bool again, float[4,4] next) {
            again = Identity(go)  p = MatMul(a, outer)
            q = MatMul(p, p)  r = MatMul(q, p)  s = MatMul(r, q)  next = Softmax(s)
        }>(rounds, yes, x) }""",
        yes=np.bool_(True),
    )
    inputs = {"x": noise(4, 4), "rounds": np.array(3)}
    check(model, tmp_path, inputs, "--target=portable", "--flag=-O0")
