"""Small files that stand for huge models end quickly, and within a cap on memory."""

import resource
import subprocess

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import ETCH, check, model_from, noise

MEMORY_CAP = 1 << 30


def capped(model, folder, seconds=1):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

    path = folder / "model.onnx"
    path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    command = [ETCH, "compile", path, "-o", folder / "out"]
    return subprocess.run(command, preexec_fn=cap, capture_output=True, text=True, check=False)


def one_node(node, shape="2", **weights):
    return model_from(f"g (float[{shape}] x, bool c) => (float[] y) {{ {node} }}", **weights)


def chain(ops, count, shape="2", ending="y = Identity(t)", **weights):
    """`ops` lead from `a` to `b`, and are repeated. `ending` reads `t`."""
    steps = [ops.replace("$a", f"t{at}").replace("$b", f"t{at + 1}") for at in range(count)]
    body = f"t0 = Identity(x)  {'  '.join(steps)}  t = Identity(t{count})  {ending}"
    return one_node(body, shape, **weights)


def doubling_functions(depth=30):
    header = '<domain: "l", opset_import: ["": 18, "l": 1]>'
    bodies = [
        f"{header} F{at} (a) => (c) {{ b = l.F{at + 1}(a)  c = l.F{at + 1}(b) }}"
        for at in range(depth)
    ]
    last = f"{header} F{depth} (a) => (c) {{ c = Neg(a) }}"
    return model_from(f"g (float[2] x) => (float[] y) {{ y = l.F0(x) }} {' '.join(bodies)} {last}")


def field(number, payload):
    """A length-delimited field, by hand: Python's protobuf has a limit on nesting of its own."""
    length, size = b"", len(payload)
    while size >= 128:
        length, size = length + bytes([size % 128 + 128]), size // 128
    return bytes([number * 8 + 2]) + length + bytes([size]) + payload


def nested_ifs(depth):
    def shell(name):
        return helper.make_graph([], "g", [], [helper.make_empty_tensor_value_info(name)])

    graph = shell("x").SerializeToString()
    for level in range(depth):
        name = "y" if level == depth - 1 else f"r{level}"
        then = onnx.AttributeProto(name="then_branch", type=onnx.AttributeProto.GRAPH)
        node = helper.make_node("If", ["c"], [name], else_branch=shell("x")).SerializeToString()
        node += field(5, then.SerializeToString() + field(6, graph))
        graph = shell(name).SerializeToString() + field(1, node)
    outer = model_from("g (float[2] x, bool c) => () {}")
    return outer.SerializeToString() + field(7, graph)


def nested_loops(depth=25):
    """Each passes a value on as it is, and so has its body lowered twice."""
    body = "r0 = Neg(x)"
    for at in range(1, depth + 1):
        body = f"""k{at}, r{at} = Loop(two, , x, x) <body = b (
            int64 i{at}, bool c{at}, float[2] p{at}, float[2] q{at}
          ) => (bool c{at}, float[2] p{at}, float[2] r{at - 1}) {{ {body} }}>"""
    return one_node(f"{body}  y = Identity(r{depth})", two=2)


def unrolled_loop(rounds, length):
    steps = "  ".join(f"t{at + 1} = Neg(t{at})" for at in range(length))
    return one_node(
        f"""none = SequenceEmpty()
        last, all = Loop(rounds, , x, none) <body = b (i, go, t0, s) => (go, t{length}, more) {{
          {steps}  more = SequenceInsert(s, t{length}) }}>
        y = ConcatFromSequence<axis=0>(all)""",
        rounds=rounds,
    )


def many_nodes():
    model = one_node("y = Neg(x)").SerializeToString()
    return model + field(
        7, field(1, helper.make_node("Neg", ["x"], []).SerializeToString()) * 300_000
    )


def many_sparse_tensors(count=100):
    model = one_node(f"y = Concat<axis=0>({', '.join(f's{at}' for at in range(count))})")
    for at in range(count):
        values = numpy_helper.from_array(np.ones(1, np.float32), f"s{at}")
        indices = numpy_helper.from_array(np.array([0]))
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [1 << 24]))
    return model


REFUSED = {
    "rank": (lambda: one_node("y = Unsqueeze(x, a)", a=np.arange(8)), "limit is 8"),
    "long shape": (
        lambda: model_from("g (int64[4095] s) => (float[] y) { y = ConstantOfShape(s) }"),
        "limit is 8 axes",
    ),
    "elements": (
        lambda: one_node("y = ConstantOfShape(s)", s=[1 << 20] * 3),
        "limit of 2147483647",
    ),
    "nodes": (many_nodes, "limit is 250000"),
    "functions": (doubling_functions, "limit of 250000 nodes"),
    "subgraphs": (lambda: nested_ifs(33), "more than 32 deep"),
    "far too many subgraphs": (lambda: nested_ifs(2000), "limit of 32 deep"),
    "loops": (nested_loops, "settling the shapes"),
    "unrolled loops": (lambda: unrolled_loop(4096, 100), "limit of 250000 nodes"),
    "sparse": (many_sparse_tensors, "sparse tensors expand past the limit"),
    "sequence": (
        lambda: one_node("s = SplitToSequence(x)  y = ConcatFromSequence<axis=0>(s)", "900000"),
        "at most 4096",
    ),
    "table": (lambda: one_node('y = Pad<mode="wrap">(x, p)', p=[0, 1 << 30]), "pass the limit"),
    "packing": (
        lambda: one_node(
            "r = Range(a, b, d)  w = Unsqueeze(r, e)  y = MatMul(x, w)",
            f"1,{1 << 23}",
            a=np.float32(0),
            b=np.float32(1 << 23),
            d=np.float32(1),
            e=[1],
        ),
        "pass the limit",
    ),
    "states": (
        lambda: one_node(
            "a, y = Scan<num_scan_inputs=-9223372036854775808, body=b (p, q) => (p, q) {}>(x, x)"
        ),
        "scan inputs do not suit",
    ),
    "window": (lambda: one_node("y = LRN<size=1000000>(x)", "1,1000000,1"), "limit is 4096"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_model_past_a_limit_is_refused(name, tmp_path):
    make, words = REFUSED[name]
    done = capped(make(), tmp_path)
    assert done.returncode == 1 and words in done.stderr, done


def test_tensors_cannot_read_one_file_over_and_over(tmp_path):
    (tmp_path / "w.bin").write_bytes(bytes(4 << 20))
    model = one_node("y = Identity(w999)")
    for at in range(1000):
        tensor = model.graph.initializer.add(
            name=f"w{at}", data_type=TensorProto.FLOAT, dims=[1 << 20]
        )
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="w.bin")
    assert "the same external data" in capped(model, tmp_path).stderr


BYTES = {"s": np.float32(0.1), "z": np.int8(0)}
TO_BYTES = "q = QuantizeLinear(t, s, z)  y = DequantizeLinear(q, s, z)"
COMPILED = {
    "subgraphs": lambda: nested_ifs(32),
    "unrolled loop": lambda: unrolled_loop(500, 40),
    "huge range": lambda: one_node("y = Range(a, b, d)", a=0, b=1 << 30, d=1),
    "huge broadcast": lambda: one_node("f = ConstantOfShape(s)  y = Exp(f)", s=[1 << 30]),
    "huge product": lambda: one_node(
        "w = ConstantOfShape(s)  y = MatMul(x, w)", "1,1", s=[1, 1 << 30]
    ),
    "huge window": lambda: model_from(
        """g (float[1,4,4000000] x, float[4,1,4000000] w) => (float[] y) {
        a = Relu(x)  b = Conv<group=4, pads=[3999999,0]>(a, w)  y = Softmax<axis=1>(b) }"""
    ),
    "long name": lambda: one_node(f'["{"*/" * 500_000}"] y = Relu(x)'),
    "doubling constant": lambda: model_from(
        "g () => (float[] t30) { "
        + "  ".join(f"t{at + 1} = Concat<axis=0>(t{at}, t{at})" for at in range(30))
        + " }",
        t0=np.float32([1]),
    ),
    "clamps": lambda: chain("$b = Relu($a)", 30_000, ending=TO_BYTES, **BYTES),
    "diamonds": lambda: chain(
        "l$b = Relu($a)  j$b = Concat<axis=0>(l$b, $a)  $b = Slice(j$b, f, e)",
        60, ending=TO_BYTES, f=[1], e=[3], **BYTES,
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", COMPILED)
def test_a_model_within_the_limits_is_compiled(name, tmp_path):
    done = capped(COMPILED[name](), tmp_path, seconds=30)
    assert done.returncode == 0, done


def test_long_chains_of_views_stay_within_the_compilers_limits(tmp_path):
    model = chain("r$b = Slice($a, one, end)  $b = Transpose(r$b)", 40, "45,45", one=[1], end=[99])
    joined = chain("$b = Concat<axis=0>($a, x)", 80)
    for each, x in ((model, noise(45, 45)), (joined, noise(2))):
        check(each, tmp_path, {"x": x, "c": np.array(True)}, "--flag=-O0", "--target=portable")
        assert capped(each, tmp_path).returncode == 0
        lines = (tmp_path / "out/model.cpp").read_text().split(";")
        assert max(line.count("(") for line in lines) < 75
