"""Steps that work element by element."""

import numpy as np
from onnx import TensorProto

from random_graphs.draft import Draft, Step


def unary(d: Draft, x: str) -> str:
    others = "Sigmoid Tanh Neg Abs HardSwish LeakyRelu Erf Clip Identity Elu Softplus"
    op = d.random.choice(["Relu"] * 3 + others.split())
    return d.add(op, x, *([d.floats(-0.5), d.floats(1.5)] if op == "Clip" else []))


def binary(d: Draft, x: str) -> str:
    operands = [x, d.partner(x)]
    d.random.shuffle(operands)
    return d.add(d.pick("Add", "Add", "Sub", "Mul", "Mul", "Max", "Min"), *operands)


def gated(d: Draft, x: str) -> str:
    gate = d.add(d.pick("Sigmoid", "Tanh", "HardSigmoid"), x)
    return d.add("Mul", x, d.add("Add", gate, d.partner(x)) if d.chance(0.5) else gate)


def quotient(d: Draft, x: str) -> str:
    return d.add("Div", x, d.add("Add", d.add("Abs", d.partner(x)), d.floats(1)))


def in_double(d: Draft, x: str) -> str:
    wide = [d.add("Cast", each, to=TensorProto.DOUBLE) for each in (x, d.partner(x))]
    return d.add("Cast", d.add(d.pick("Add", "Sub", "Max"), *wide), to=TensorProto.FLOAT)


def above(d: Draft, x: str) -> str:
    d.keep_clear(d.value(x) - 0.3, x)
    return d.add("Greater", x, d.floats(0.3))


def select(d: Draft, x: str) -> str:
    if d.chance(0.3):
        return d.add("Cast", above(d, x), to=TensorProto.FLOAT)
    return d.add("Where", above(d, x), d.partner(x), x)


def in_integers(d: Draft, x: str) -> str:
    whole = np.round(d.value(x))
    d.keep_clear((d.value(x) - whole)[whole != 0], x)
    dtype, code = d.pick((np.int32, TensorProto.INT32), (np.int64, TensorProto.INT64))
    factors = d.numbers.integers(-9, 9, d.shape(x)[-1:])
    y = d.add(d.pick("Add", "Mul"), d.add("Cast", x, to=code), d.constant(factors, dtype))
    y = d.add(d.pick("Div", "Mod"), y, d.constant(d.pick(-3, 2, 5), dtype))
    if d.chance(0.3):
        d.graph.outputs.append(y)
    return d.add("Cast", y, to=TensorProto.FLOAT)


SMOOTH: list[Step] = [*[unary, binary] * 5, gated, quotient, in_double]
JUMPING: list[Step] = [select, in_integers]
