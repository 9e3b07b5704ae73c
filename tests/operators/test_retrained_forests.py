"""--reserve-nodes: firmware takes a retrained forest as a file of weights."""

import numpy as np
import onnx
import pytest
from support import check, etch, refusal, saved

ROOM = ["--weights-at-run-time", "--reserve-nodes=40", "--reserve-trees=4"]


def forest(depths, features):
    """Each tree is a ladder: a branch's first child is a leaf, and its second the next branch."""
    random = np.random.default_rng(depths)
    nodes = [(tree, at) for tree, depth in enumerate(depths) for at in range(2 * depth + 1)]
    branches = [at % 2 == 0 and at < 2 * depths[tree] for tree, at in nodes]
    leaves = [node for node, branch in zip(nodes, branches, strict=True) if not branch]
    ensemble = onnx.helper.make_node(
        "TreeEnsembleRegressor",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=1,
        aggregate_function="AVERAGE",
        nodes_treeids=[tree for tree, _ in nodes],
        nodes_nodeids=[at for _, at in nodes],
        nodes_modes=["BRANCH_LEQ" if branch else "LEAF" for branch in branches],
        nodes_featureids=random.integers(0, features, len(nodes)),
        nodes_values=random.normal(-0.5, 1, len(nodes)),
        nodes_truenodeids=[at + 1 for _, at in nodes],
        nodes_falsenodeids=[at + 2 for _, at in nodes],
        nodes_missing_value_tracks_true=[0] * len(nodes),
        target_treeids=[tree for tree, _ in leaves],
        target_nodeids=[at for _, at in leaves],
        target_ids=[0] * len(leaves),
        target_weights=random.normal(size=len(leaves)),
    )
    header = '<ir_version: 10, opset_import: ["": 18, "ai.onnx.ml": 3]>'
    model = onnx.parser.parse_model(header + "g (float[20,9] x) => (float[20,1] y) {}")
    model.graph.node.append(ensemble)
    return model


@pytest.mark.parametrize("language", ["c", "c++"])
def test_forests_that_fit_the_room_share_their_code(tmp_path, language):
    options = [*ROOM, f"--language={language}"]
    models = [forest([1, 3], features=2), forest([5, 4, 5, 4], features=9)]
    sources, files = [], []
    for model in models:
        etch("compile", saved(model, tmp_path), "-o", tmp_path / "net", "--name=net", *options)
        code = sorted((tmp_path / "net").glob("net*.[ch]*"))
        sources.append([path.read_text() for path in code])
        files.append((tmp_path / "net/net.weights").read_bytes())
    assert sources[0] == sources[1] and files[0] != files[1]
    x = np.float32(np.random.default_rng(0).normal(size=(20, 9)))
    check(models[0], tmp_path, {"x": x}, *options, "--flag=-O0")


def test_a_forest_that_outgrows_its_room_is_refused(tmp_path):
    assert "need room for 41 nodes" in refusal(forest([20], 3), tmp_path, *ROOM)
    assert "there are 5 trees" in refusal(forest([1] * 5, 3), tmp_path, *ROOM)
