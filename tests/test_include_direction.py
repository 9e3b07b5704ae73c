"""Each folder includes only itself and the folders before it."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
LAYERS = {
    "include/etch": ("etch/", ["core", "simd", "expr", "kernels", "ops", "interop"]),
    "importer": (
        "",
        [
            "base",
            "load",
            "graph",
            "cost",
            "lower",
            "ops",
            "rewrite",
            "plan",
            "schedule",
            "emit",
            "runner",
            "package",
            "cli",
        ],
    ),
}


@pytest.mark.parametrize("tree", LAYERS)
def test_includes_point_one_way(tree):
    prefix, layers = LAYERS[tree]
    assert {folder.name for folder in (ROOT / tree).iterdir() if folder.is_dir()} == set(layers)
    backward = [
        f"{file.relative_to(ROOT)} includes {included}/"
        for position, layer in enumerate(layers)
        for file in (ROOT / tree / layer).rglob("*.?pp")
        for included in re.findall(rf'#include "{prefix}(\w+)/', file.read_text())
        if included in layers[position + 1 :]
    ]
    assert backward == []


def test_protobuf_stops_at_load():
    users = {
        file.parent.name
        for file in (ROOT / "importer").rglob("*.?pp")
        if "<onnx/" in file.read_text()
    }
    assert users == {"load"}
