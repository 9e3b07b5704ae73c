"""Steps with work that the importer can leave out: zero weights, small powers, elements that are
cropped, and trees that are exported one by one."""

from typing import Any

import numpy as np
from onnx import TensorProto

from random_graphs import domains, elementwise, layers, movement
from random_graphs.draft import Draft, Step, require


def pruned_weights(d: Draft, shape: list[int], axis: int) -> str:
    """Of any density, with filters that have no weight at all among them."""
    density = d.pick(0.01, 0.05, 0.15, 0.3, 0.5)
    scale = max(density * np.prod(shape) / shape[axis], 1) ** -0.5
    return d.floats(d.noise(shape) * scale * (d.numbers.random(shape) < density))


def enough_filters(d: Draft, depth: int) -> int:
    """Smaller layers stay dense."""
    return 1024 // depth + d.pick(1, 2, 7)


def pruned_conv(d: Draft, x: str) -> str:
    options = layers.window(d, x)
    each = [d.shape(x)[1], *options["kernel_shape"]]
    shape = [enough_filters(d, int(np.prod(each))), *each]
    bias = [d.weight(shape[:1])] if d.chance(0.5) else []
    return d.add("Conv", x, pruned_weights(d, shape, 0), *bias, **options)


def pruned_dense(d: Draft, x: str) -> str:
    require(d.shape(x))
    if len(d.shape(x)) > 1 and d.chance(0.3):
        depth = d.shape(x)[-2]
        return d.add("MatMul", pruned_weights(d, [enough_filters(d, depth), depth], 0), x)
    depth = d.shape(x)[-1]
    return d.add("MatMul", x, pruned_weights(d, [depth, enough_filters(d, depth)], 1))


def power(d: Draft, x: str) -> str:
    exponent = d.random.randint(-17, 17) / d.pick(1, 1, 2)
    if exponent > 0 and exponent.is_integer():
        base = d.add("Tanh", x)
    else:
        base = d.add("Add", d.add("Mul", d.add("Sigmoid", x), d.floats(0.4)), d.floats(0.8))
    return d.add("Pow", base, d.floats(exponent))


def squared_root(d: Draft, x: str) -> str:
    if d.chance(0.5):
        root = d.add("ReduceL2", x, d.constant([d.axis(x)]), keepdims=d.pick(0, 1))
    else:
        root = d.add("Sqrt", d.add("Softplus", x))
    root = d.chain(root, [movement.transpose, movement.part], d.pick(0, 1))
    return d.add("Pow", root, d.floats(2)) if d.chance(0.5) else d.add("Mul", root, root)


def cropped_work(d: Draft, x: str) -> str:
    work = [elementwise.unary, elementwise.binary, elementwise.gated]
    y = d.chain(x, [*work, movement.transpose, movement.concat], d.random.randint(1, 4))
    if d.chance(0.7):
        return d.chain(y, [movement.part, movement.part, movement.gather], d.pick(1, 2))
    require(len(d.shape(y)) == 4)
    return d.add("Resize", y, "", d.floats([1, 1, d.pick(1, 0.5), d.pick(0.5, 0.25)]))


def compared_pixels(d: Draft, x: str) -> str:
    """The limit may lie on either side of the range that the pixels' type has, or inside it."""
    dtype: Any = d.pick(np.uint8, np.int8, np.uint16)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    pixels = d.numbers.choice([low, low + 1, high - 1, high], d.shape(x))
    wide = d.add("Cast", d.graph.input(np.asarray(pixels, dtype)), to=TensorProto.INT32)
    if d.chance(0.3):
        low, high = 0, 31
        wide = d.add("BitwiseAnd", wide, d.constant(high, np.int32))
    operands = [wide, d.constant(d.pick(low, high) + d.pick(-1, 0, 1), np.int32)]
    d.random.shuffle(operands)
    test = d.add(d.pick("Less", "Greater", "LessOrEqual", "GreaterOrEqual"), *operands)
    return d.add("Where", test, x, d.partner(x))


def scaled_pixels(d: Draft, x: str) -> str:
    """Two fields of the same integers, each divided by a constant."""
    dtype: Any = d.pick(np.uint8, np.int16, np.uint16)
    pixels = d.numbers.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, d.shape(x), endpoint=True)
    wide = d.add("Cast", d.graph.input(np.asarray(pixels, dtype)), to=TensorProto.INT32)
    for mask in (d.pick(1, 31, 63), d.pick(127, 199)):
        field = d.add("BitwiseAnd", wide, d.constant(mask, np.int32))
        divisor = d.floats(d.pick(mask, -255, 127.5, d.random.uniform(20, 300)))
        x = d.add(
            d.pick("Add", "Mul", "Mul"),
            x,
            d.add("Div", d.add("Cast", field, to=TensorProto.FLOAT), divisor),
        )
    return x


def single_tree(d: Draft, rows: str, targets: int) -> str:
    """On some of the features. With one target, its leaves may be numbers to look up."""
    width = d.shape(rows)[1]
    if d.chance(0.6):
        columns = d.numbers.integers(-width, width, d.pick(1, 2, 5))
        rows = d.add("Gather", rows, d.constant(columns), axis=1)
    terms: dict[str, Any] = domains.forest(d, rows, 1, targets)
    if targets > 1 or d.chance(0.5):
        return d.add("TreeEnsembleRegressor", rows, domain=domains.ML, **terms)
    leaves = terms["target_nodeids"]
    terms["target_weights"] = [float(leaf) for leaf in leaves]
    leaf = d.add("TreeEnsembleRegressor", rows, domain=domains.ML, **terms)
    known = leaves[d.pick(0, 0, 1) :] or leaves
    table = {"keys_int64s": known, "values_floats": domains.numbers(d, len(known))}
    key = d.add("Cast", leaf, to=TensorProto.INT64)
    found = d.add("LabelEncoder", key, domain=domains.ML, default_float=0.5, **table)
    return d.chain(found, [elementwise.unary, elementwise.binary], d.pick(0, 2))


def trees_one_by_one(d: Draft, x: str) -> str:
    domains.width(d, x)
    rows, targets = domains.as_rows(d, x), d.pick(1, 1, 2)
    results = [single_tree(d, rows, targets) for _ in range(d.pick(1, 2, 3))]
    if d.chance(0.5):
        return d.add("Sum", *results)
    axis = d.constant([d.pick(0, 1, 2)])
    parts = [d.add("Unsqueeze", each, axis) for each in results]
    return d.add("Concat", *parts, axis=d.pick(0, 1, 2))


STEPS: list[Step] = [
    pruned_conv,
    pruned_dense,
    power,
    squared_root,
    cropped_work,
    cropped_work,
    compared_pixels,
    scaled_pixels,
    trees_one_by_one,
]
