"""Steps from outside the default domain: classical models, and ONNX Runtime's fused operators."""

from typing import Any

import numpy as np

from random_graphs.draft import Draft, Step, require

ML = "ai.onnx.ml"
RUNTIME = "com.microsoft"


def as_rows(d: Draft, x: str) -> str:
    require(d.shape(x))
    return x if len(d.shape(x)) == 2 else d.add("Flatten", x, axis=len(d.shape(x)) - 1)


def width(d: Draft, x: str) -> int:
    """The extent of the last axis, which these operators need to be fixed."""
    require(d.shape(x) and not d.graph.bounds)
    return d.shape(x)[-1]


def numbers(d: Draft, count: int, scale: float = 1) -> list[float]:
    return [float(each) * scale for each in d.noise([count])]


def scaler(d: Draft, x: str) -> str:
    count = d.pick(1, width(d, x))
    terms = {"offset": numbers(d, count), "scale": numbers(d, count)}
    return d.add("Scaler", as_rows(d, x), domain=ML, **terms)


def linear(d: Draft, x: str) -> str:
    features, targets = width(d, x), d.pick(1, 2, 5)
    terms = {"coefficients": numbers(d, features * targets, features**-0.5)}
    terms["intercepts"] = numbers(d, targets)
    transform = d.pick("NONE", "LOGISTIC", "SOFTMAX")
    rows = as_rows(d, x)
    return d.add(
        "LinearRegressor", rows, domain=ML, targets=targets, post_transform=transform, **terms
    )


def machine(d: Draft, x: str) -> str:
    features, count = width(d, x), d.pick(1, 3, 9)
    return d.add(
        "SVMRegressor",
        as_rows(d, x),
        domain=ML,
        kernel_type=d.pick("LINEAR", "RBF", "SIGMOID"),
        kernel_params=[0.5 / features, 0.1, 0.0],
        n_supports=count,
        support_vectors=numbers(d, count * features),
        coefficients=numbers(d, count),
        rho=[0.5],
    )


def forest(d: Draft, x: str, count: int, targets: int) -> dict[str, Any]:
    """The attributes of a TreeEnsembleRegressor over the rows of x."""
    features = width(d, x)
    nodes: list[tuple[Any, ...]] = []
    votes: list[tuple[Any, ...]] = []
    for tree in range(count):
        branches = d.pick(0, 1, 2, 6)
        for at in range(branches):
            feature, cut = d.random.randrange(features), numbers(d, 1)[0]
            d.keep_clear(d.value(x)[:, feature] - cut, x)
            mode = "BRANCH_" + d.pick("LEQ", "LT", "GTE", "GT")
            nodes.append((tree, at, mode, feature, cut, 2 * at + 1, 2 * at + 2))
        for at in range(branches, 2 * branches + 1):
            nodes.append((tree, at, "LEAF", 0, 0.0, 0, 0))
            votes.append((tree, at, d.random.randrange(targets), numbers(d, 1)[0]))
    names = "treeids nodeids modes featureids values truenodeids falsenodeids"
    terms: dict[str, Any] = {"n_targets": targets}
    for at, name in enumerate(names.split()):
        terms[f"nodes_{name}"] = [node[at] for node in nodes]
    for at, name in enumerate(("treeids", "nodeids", "ids", "weights")):
        terms[f"target_{name}"] = [vote[at] for vote in votes]
    return terms


def trees(d: Draft, x: str) -> str:
    x = as_rows(d, x)
    terms = forest(d, x, d.pick(1, 4), d.pick(1, 3))
    aggregate = d.pick("SUM", "AVERAGE", "MIN", "MAX")
    return d.add("TreeEnsembleRegressor", x, domain=ML, aggregate_function=aggregate, **terms)


def categories(d: Draft, x: str) -> str:
    """Its input is a new one, with missing values, since the cast to a category jumps."""
    values = d.noise([*d.shape(x)[:2]]) * np.float32(2)
    gaps = d.numbers.choice([np.nan, np.inf, -np.inf], values.shape)
    given = d.new_input(
        np.where(d.numbers.random(values.shape) < 0.3, gaps, values).astype(np.float32)
    )
    if d.chance(0.5):
        return d.add("OneHot", given, d.floats([d.pick(1, 3)]), d.floats([0, 1]))
    return d.add("OneHotEncoder", given, domain=ML, cats_int64s=d.random.sample(range(-2, 3), 3))


def gelu(d: Draft, x: str) -> str:
    if d.chance(0.5):
        return d.add(d.pick("Gelu", "FastGelu", "QuickGelu"), x, domain=RUNTIME)
    return d.add(d.pick("BiasGelu", "FastGelu"), x, d.weight([width(d, x)]), domain=RUNTIME)


def fused_product(d: Draft, x: str) -> str:
    depth = width(d, x)
    weights = d.weight([d.pick(1, 4, 7), depth], depth**-0.5)
    if d.chance(0.5):
        return d.add("FusedMatMul", x, weights, domain=RUNTIME, transB=1, alpha=0.5)
    activation = d.pick("Relu", "Tanh", "Sigmoid")
    rows = as_rows(d, x)
    return d.add("FusedGemm", rows, weights, domain=RUNTIME, transB=1, activation=activation)


def skip_norm(d: Draft, x: str) -> str:
    size = width(d, x)
    op = d.pick("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
    operands = [x, d.add("Tanh", x), d.weight([size]), d.weight([size])]
    return d.add(op, *operands, domain=RUNTIME, epsilon=0.1)


def attention(d: Draft, x: str) -> str:
    size, heads = width(d, x), d.pick(1, 2, 3)
    require(len(d.shape(x)) == 3)
    columns = 3 * heads * d.pick(1, 4)
    terms = d.weight([size, columns], size**-0.5), d.weight([columns])
    causal = d.pick(0, 1)
    x = d.add("Tanh", x)  # large scores would make the softmax ill-conditioned
    return d.add("Attention", x, *terms, domain=RUNTIME, num_heads=heads, unidirectional=causal)


def cross_attention(d: Draft, x: str) -> str:
    """There may be fewer keys than queries, or more, and some of them may be from the past."""
    size = width(d, x)
    require(len(d.shape(x)) == 3)
    heads, batch = d.pick(*(each for each in (1, 2, 3) if size % each == 0)), d.shape(x)[0]
    keys = [batch, d.pick(1, 2, d.shape(x)[1], d.shape(x)[1] + 3), size]
    operands = [d.add("Tanh", x), d.weight(keys), d.weight(keys)]
    if d.chance(0.3):
        past = [batch, heads, d.pick(1, 4), size // heads]
        operands += ["", "", "", d.weight(past), d.weight(past)]
    terms = {"domain": RUNTIME, "num_heads": heads, "unidirectional": d.pick(0, 1, 1)}
    return d.graph.add_many("MultiHeadAttention", operands, 3 if operands[3:] else 1, **terms)[0]


def rotary(d: Draft, x: str) -> str:
    """Turns all of each head, or only its first features."""
    size = width(d, x)
    require(len(d.shape(x)) == 3 and size >= 2)
    heads = d.pick(1, 2) if size % 4 == 0 else 1
    pairs = d.random.randint(1, size // heads // 2)
    angles = d.noise([d.shape(x)[1] + 5, pairs])
    positions = d.given(d.numbers.integers(0, len(angles), d.shape(x)[:2]))
    terms = {"num_heads": heads, "rotary_embedding_dim": 2 * pairs, "interleaved": d.pick(0, 1)}
    caches = d.floats(np.cos(angles)), d.floats(np.sin(angles))
    return d.add("RotaryEmbedding", x, positions, *caches, domain=RUNTIME, **terms)


def dynamic_range(d: Draft, x: str) -> str:
    """The scale and the bytes of a tensor that may be all zeros, or all of one sign."""
    noise = d.noise(d.shape(x))
    given = d.new_input(np.asarray(d.pick(noise, 0 * noise, np.abs(noise), -np.abs(noise))))
    stored, scale, zero = d.graph.add_many("DynamicQuantizeLinear", [given], 3)
    d.graph.outputs.append(scale)
    return d.add("Add", x, d.add("DequantizeLinear", stored, scale, zero))


def dynamic_lstm(d: Draft, _: str) -> str:
    """Small, and on a new input, since a float that rounded otherwise would move a byte. Weights
    have 7 bits, past which ONNX Runtime's x86 kernels may saturate."""
    steps, batch, depth, units = d.pick(1, 2, 4), d.pick(1, 2, 3), d.pick(1, 5), d.pick(1, 3, 5)
    way = d.pick("forward", "reverse", "bidirectional")
    ways = 2 if way == "bidirectional" else 1
    x = d.new_input(d.noise([steps, batch, depth]) * d.noise([batch, 1]))
    shapes = ([ways, rows, 4 * units] for rows in (depth, units))
    matrices = [d.constant(d.numbers.integers(-64, 64, shape), np.int8) for shape in shapes]
    lengths = ""
    if d.graph.inputs[x][1] == 1 and d.chance(0.5):  # a batch takes no lengths
        lengths = d.constant([d.random.randint(1, steps)], np.int32)
    terms = [d.floats([0.01] * ways), d.constant([0] * ways, np.int8)] * 2
    operands = [x, *matrices, d.weight([ways, 8 * units], 0.3), lengths, "", "", "", *terms]
    return d.add("DynamicQuantizeLSTM", *operands, domain=RUNTIME, direction=way, hidden_size=units)


def narrow_product(d: Draft, x: str) -> str:
    depth, columns = width(d, x), d.pick(1, 5)
    blocks = -(-depth // 16)
    packed = d.constant(d.numbers.integers(0, 256, [columns, blocks, 8]), np.uint8)
    scales = d.floats(d.noise([columns, blocks]) / 20)
    return d.add(
        "MatMulNBits", x, packed, scales, domain=RUNTIME, K=depth, N=columns, bits=4, block_size=16
    )


def codebook_product(d: Draft, x: str) -> str:
    depth, columns, block = width(d, x), d.pick(1, 5), d.pick(16, 64)
    packed = d.constant(d.numbers.integers(0, 256, (depth * columns + 1) // 2), np.uint8)
    scales = d.floats(d.noise([-(-depth * columns // block)]) / 2)
    terms = {"K": depth, "N": columns, "block_size": block, "quant_type": d.pick(0, 1)}
    return d.add("MatMulBnb4", x, packed, scales, domain=RUNTIME, **terms)


def narrow_lookup(d: Draft, _: str) -> str:
    rows, blocks, bits = d.pick(1, 7), d.pick(1, 3), d.pick(2, 4, 8)
    table = d.constant(d.numbers.integers(0, 256, [rows, 2 * bits * blocks]), np.uint8)
    wanted = d.new_input(d.numbers.integers(-rows, rows, d.pick([3], [2, 2])))
    scales = d.floats(d.noise([rows, blocks]) / 2**bits)
    terms = {"bits": bits, "block_size": 16}
    return d.add("GatherBlockQuantized", table, wanted, scales, domain=RUNTIME, **terms)


def distances(d: Draft, x: str) -> str:
    rows = as_rows(d, x)
    points = d.weight([d.pick(1, 6), width(d, rows)])
    return d.add("CDist", rows, points, domain=RUNTIME, metric=d.pick("euclidean", "sqeuclidean"))


STEPS: list[Step] = [
    scaler,
    linear,
    machine,
    trees,
    categories,
    gelu,
    fused_product,
    skip_norm,
    attention,
    cross_attention,
    rotary,
    dynamic_range,
    dynamic_lstm,
    narrow_product,
    codebook_product,
    narrow_lookup,
    distances,
]
