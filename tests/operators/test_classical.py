"""The operators of ai.onnx.ml against ONNX Runtime, with their rare attributes."""

import itertools

import numpy as np
import pytest
from cases import STRICT_BUILD, Bounded, Fixed, assert_outcome, ints, needs_peer, peer_outputs
from conformance.batches import run_cases
from domains import ml_case
from onnx import numpy_helper
from support import ETCH, failure, needs_cortex_m, noise, refusal

MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
EDGES = [-np.inf, -1.5, -1e-45, -0.0, 0.0, 1e-45, 0.1, np.inf]
ROWS = noise(9, 4)


def tensor(values, dtype):
    return numpy_helper.from_array(np.array(values, dtype))


def listed(branches, leaves, prefix):
    """Branches are (tree, id, mode, feature, threshold, if true, if false, missing is true), and
    leaves (tree, id, {target: weight})."""
    nodes = sorted([*branches, *((tree, at, "LEAF", 0, 0.0, 0, 0, 0) for tree, at, _ in leaves)])
    names = "treeids nodeids modes featureids values truenodeids falsenodeids".split()
    names.append("missing_value_tracks_true")
    votes = [(tree, at, *vote) for tree, at, own in leaves for vote in own.items()]
    return {f"nodes_{name}": [node[at] for node in nodes] for at, name in enumerate(names)} | {
        f"{prefix}_{name}": [vote[at] for vote in votes]
        for at, name in enumerate(["treeids", "nodeids", "ids", "weights"])
    }


def forest(prefix, votes, trees=3):
    """Trees of depth 2 over ROWS. `votes` makes a leaf from its number and a weight near 0."""
    cuts, weights = noise(trees, 3).tolist(), noise(trees, 7).tolist()
    branches = [
        (tree, at, "BRANCH_LEQ", (tree + at) % 4, cuts[tree][at] / 3, 2 * at + 1, 2 * at + 2, 0)
        for tree in range(trees)
        for at in range(3)
    ]
    leaves = [(t, at, votes(t + at, weights[t][at])) for t in range(trees) for at in range(3, 7)]
    return listed(branches, leaves, prefix)


def comparisons(dtype):
    """A stump for each mode, threshold and side for NaN, on values at and beside the thresholds."""
    edges = np.array(EDGES, dtype)
    beside = [np.nextafter(edges, dtype(side)) for side in (-np.inf, np.inf)]
    x = np.concatenate([edges, *beside, np.array([np.nan, -np.nan], dtype)])[:, None]
    stumps = list(enumerate(itertools.product(MODES, [*edges.tolist(), np.nan], (0, 1))))
    branches = [(t, 0, f"BRANCH_{mode}", 0, cut, 1, 2, side) for t, (mode, cut, side) in stumps]
    leaves = [(t, at, {t: float(at)}) for t, _ in stumps for at in (1, 2)]
    attributes = listed(branches, leaves, "target")
    if dtype == np.float64:
        attributes["nodes_values_as_tensor"] = tensor(attributes.pop("nodes_values"), dtype)
    name = f"comparisons_{dtype.__name__}"
    return ml_case(name, "TreeEnsembleRegressor", x, n_targets=len(stumps), **attributes)


def regressor(name, x=ROWS, **attributes):
    attributes = forest("target", lambda at, weight: {at % 3: weight}) | attributes
    return ml_case(name, "TreeEnsembleRegressor", x, **({"n_targets": 4} | attributes))


def tree_regressors():
    yield comparisons(np.float32)
    yield comparisons(np.float64)
    for aggregate in ("SUM", "AVERAGE", "MIN", "MAX"):
        yield regressor(f"trees_{aggregate}", aggregate_function=aggregate)
    full = forest("target", lambda at, weight: {0: weight, 1: float(at)})
    yield regressor("trees_base", n_targets=2, base_values=[1.0, 2.0], **full)
    yield regressor("trees_bounded", Bounded(ROWS, {0: "rows"}), post_transform="SOFTMAX_ZERO")
    lone = forest("target", lambda _, weight: {0: 0.15 + weight / 30})
    for transform in ("LOGISTIC", "PROBIT"):
        yield regressor(f"trees_lone_{transform}", n_targets=1, post_transform=transform, **lone)
    shared = [(0, at, "BRANCH_LEQ", at, 0.0, 3, at + 1 if at < 2 else 4, 0) for at in range(3)]
    shared = listed(shared, [(0, 3, {0: 1.0}), (0, 4, {0: 2.0})], "target")
    yield regressor("trees_shared_child", **shared)


def tree_classifiers():
    def classifier(name, votes, labels=(0, 1), **more):
        attributes = forest("class", votes) | {"classlabels_int64s": labels} | more
        return ml_case(name, "TreeEnsembleClassifier", ROWS, outputs=2, **attributes)

    kinds = {
        "shares": lambda _, weight: {0: abs(weight) / 5},
        "margins": lambda _, weight: {0: weight},
        "second": lambda _, weight: {1: weight},
        "both": lambda _, weight: {0: weight, 1: 0.3 - weight},
        "either": lambda at, weight: {int(at % 4 == 0): weight},
    }
    for (kind, votes), bases, transform in itertools.product(kinds.items(), range(3), (0, 2)):
        if kind == "either" and bases:
            continue  # refused
        more = {"base_values": [0.1, -0.2][:bases]} if bases else {}
        name = f"binary_{kind}_{bases}_{transform}"
        yield classifier(name, votes, post_transform=TRANSFORMS[transform], **more)
    yield classifier("binary_labels", kinds["margins"], (7, -3), post_transform="SOFTMAX")
    yield classifier("unvoted_class", lambda at, weight: {at % 4: -abs(weight)}, (5, 6, 8, 9))
    more = {"base_values": [0.1, 0.2, 0.3], "post_transform": "SOFTMAX"}
    yield classifier("boosted", lambda at, weight: {at % 3: weight}, (2, 1, 0), **more)


def indexed_trees():
    for dtype, aggregate in ((np.float32, 1), (np.float64, 2)):
        yield ml_case(
            f"sets_{dtype.__name__}",
            "TreeEnsemble",
            np.array([[1, 0], [2, 5], [3, -1], [np.nan, 0], [-0.0, np.nan], [7, 4]], dtype),
            version=5,
            n_targets=2,
            aggregate_function=aggregate,
            tree_roots=[0, 2],
            nodes_modes=tensor([6, 3, 6], np.uint8),
            nodes_featureids=[0, 1, 1],
            nodes_splits=tensor([0, 0, 0], dtype),
            nodes_truenodeids=[1, 0, 3],
            nodes_trueleafs=[0, 1, 1],
            nodes_falsenodeids=[2, 1, 4],
            nodes_falseleafs=[1, 1, 1],
            nodes_missing_value_tracks_true=[1, 0, 0],
            membership_values=tensor([0, 2, 3, np.nan, 4, 5, np.nan], dtype),
            leaf_targetids=[0, 1, 0, 1, 0],
            leaf_weights=tensor([1, 2, 4, 8, 16], dtype),
        )


def numbers(count, seed=0):
    return noise(count, seed=seed).tolist()


def linear_models():
    for scores, transform in itertools.product((1, 3), TRANSFORMS):
        terms = {"coefficients": numbers(4 * scores), "intercepts": numbers(scores)}
        terms["post_transform"] = transform
        name, labels = f"linear_{scores}_{transform}", [4, 2, 9][: max(scores, 2)]
        yield ml_case(name, "LinearClassifier", ROWS, outputs=2, classlabels_ints=labels, **terms)
        yield ml_case(f"{name}_regressor", "LinearRegressor", ROWS, targets=scores, **terms)


def machines():
    def classifier(name, counts, platt, x=ROWS, **more):
        classes, total = len(counts), sum(counts)
        pairs = classes * (classes - 1) // 2
        if platt:
            more |= {"prob_a": numbers(pairs, 1), "prob_b": numbers(pairs, 2)}
        more |= {"support_vectors": numbers(4 * total), "vectors_per_class": counts}
        more |= {"coefficients": numbers(total * (classes - 1)), "rho": numbers(pairs, 3)}
        more |= {"classlabels_ints": list(range(classes, 0, -1)), "kernel_params": [0.2, 0.5, 3.0]}
        return ml_case(name, "SVMClassifier", x, outputs=2, **more)

    for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID"):
        terms = {"support_vectors": numbers(20), "coefficients": numbers(5), "rho": [0.1]}
        terms |= {"kernel_type": kernel, "kernel_params": [0.3, -0.5, 5.0], "n_supports": 5}
        yield ml_case(f"svr_{kernel}", "SVMRegressor", ROWS, one_class=kernel == "RBF", **terms)
    yield classifier("svc_two", [2, 3], False, kernel_type="RBF")
    yield classifier("svc_two_logistic", [2, 3], False, post_transform="LOGISTIC")
    yield classifier("svc_two_platt", [2, 3], True, kernel_type="POLY")
    yield classifier("svc_four", [2, 1, 3, 2], False, kernel_type="SIGMOID")
    rows = Bounded(ROWS, {0: "rows"})
    yield classifier("svc_four_platt", [2, 1, 3, 2], True, rows, kernel_type="RBF")
    plain = {"kernel_params": [0.0, 0.0, 0.0], "rho": [0.2]}
    yield ml_case("svr_plain", "SVMRegressor", ROWS, coefficients=numbers(4), n_supports=0, **plain)
    for classes in (2, 3):
        terms = {"coefficients": numbers(4 * classes), "classlabels_ints": list(range(classes))}
        yield ml_case(f"svc_plain_{classes}", "SVMClassifier", ROWS, outputs=2, **terms, **plain)


def features():
    whole = np.round(ROWS * 2).astype(np.int64)
    holed = np.where(ROWS > 0.5, np.float32(np.nan), np.round(ROWS))
    yield ml_case("scale", "Scaler", whole, offset=numbers(4), scale=numbers(4, 1))
    yield ml_case("scale_all", "Scaler", ROWS.astype(np.float64), offset=[1.0], scale=[3.0])
    for norm in ("MAX", "L1", "L2"):
        yield ml_case(f"norm_{norm}", "Normalizer", np.vstack([ROWS, 0 * ROWS[:1]]), norm=norm)
    yield ml_case("binarize", "Binarizer", np.round(ROWS), threshold=1.0)
    terms = {"imputed_value_floats": numbers(4), "replaced_value_float": np.nan}
    yield ml_case("impute", "Imputer", holed, **terms)
    yield ml_case("impute_ints", "Imputer", whole, imputed_value_int64s=[9], replaced_value_int64=1)
    yield ml_case("one_hot", "OneHotEncoder", ROWS * 2, cats_int64s=[1, -1, 0])
    missing = np.float32([np.nan, np.inf, -np.inf, 1e30, -0.5, 1])
    yield ml_case("one_hot_missing", "OneHotEncoder", missing, cats_int64s=[1, 0])
    yield ml_case("one_hot_all", "OneHotEncoder", whole % 2, cats_int64s=[1, 0], zeros=0)
    terms = {"keys_int64s": [2, -1], "values_floats": [0.5, 4.0], "default_float": 7.0}
    yield ml_case("encode", "LabelEncoder", whole, **terms)
    yield ml_case(
        "encode_nan", "LabelEncoder", holed, keys_floats=[0, np.nan], values_int64s=[3, 4]
    )
    terms = {"keys_tensor": tensor([0, 1], np.int64), "values_tensor": tensor([5, 6], np.float64)}
    yield ml_case(
        "encode_tensor", "LabelEncoder", whole, default_tensor=tensor([2], float), **terms
    )
    yield ml_case("extract", "ArrayFeatureExtractor", ROWS, ints(3, 0, 3))
    yield ml_case("extract_list", "ArrayFeatureExtractor", Fixed(noise(5)), whole % 5)
    yield ml_case("vectorize", "FeatureVectorizer", whole, whole + 1, inputdimensions=[3, 6])


FAMILIES = (tree_regressors, tree_classifiers, indexed_trees, linear_models, machines, features)
CASES = {each.name: each for family in FAMILIES for each in family()}


@pytest.fixture(scope="module")
def wanted(tmp_path_factory):
    return peer_outputs(CASES.values(), tmp_path_factory.mktemp("peer"))


@pytest.fixture(scope="module")
def outcomes():
    return dict(run_cases(ETCH, CASES.values(), [*STRICT_BUILD, "--target=portable"]))


@needs_peer
@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnx_runtime(name, wanted, outcomes):
    assert_outcome(outcomes[name], wanted[name])


@needs_peer
@needs_cortex_m
def test_comparisons_are_exact_with_no_fpu_and_fast_math(wanted):
    chosen = [CASES[name] for name in ("comparisons_float32", "comparisons_float64", "trees_MIN")]
    for name, outcome in run_cases(ETCH, chosen, ["--target=cortex-m0", "--flag=-ffast-math"]):
        assert_outcome(outcome, wanted[name])


def test_unknown_category_gives_a_status(tmp_path):
    each = CASES["one_hot_all"]
    inputs = {"x0": each.inputs["x0"] * 2}
    assert "out of range" in failure(
        each.model, tmp_path, inputs, "--target=portable", "--flag=-O0"
    )


def stump(if_true=1, feature=0, target=0, trees=1):
    branches = [(tree, 0, "BRANCH_LT", feature, 0.0, if_true, 1, 0) for tree in range(trees)]
    return listed(branches, [(tree, 1, {target: 1.0}) for tree in range(trees)], "target")


REFUSED = [
    regressor("tree 0 has a cycle through node 0", **stump(if_true=0)),
    regressor("tree 0 refers to node 5, which it lacks", **stump(if_true=5)),
    regressor("reads feature 4, but there are 4", **stump(feature=4)),
    regressor("votes for target 4, but there are 4", **stump(target=4)),
    regressor("more trees than the limit of 65536", **stump(trees=65537)),
    regressor("nodes_featureids has 1 entries", nodes_featureids=[0]),
    regressor("base_values has 2 entries, but needs 4", base_values=[1.0, 2.0]),
    ml_case(
        "base_values have no meaning",
        "TreeEnsembleClassifier",
        ROWS,
        outputs=2,
        classlabels_int64s=[0, 1],
        base_values=[0.5],
        **forest("class", lambda at, weight: {at % 2: weight}),
    ),
    ml_case("coefficients has 3 values", "LinearRegressor", ROWS, coefficients=numbers(3)),
    ml_case("cats_strings needs a tensor of strings", "OneHotEncoder", ROWS, cats_strings=["a"]),
]


@pytest.mark.parametrize("refused", REFUSED, ids=lambda each: each.name)
def test_refusal_states_the_rule(refused, tmp_path):
    assert refused.name in refusal(refused.model, tmp_path)
