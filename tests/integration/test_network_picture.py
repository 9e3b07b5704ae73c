"""The picture of the network on `inspect`'s page."""

import re

from support import etch, model_from, noise, saved

TEXT = """g (float[1,64] x) => (float[1,64] y) {
    narrow = MatMul(x, down)  wide = MatMul(narrow, up)  odds = Softmax(wide)  y = Add(odds, x) }"""


def test_each_layer_lies_below_what_it_reads_and_has_its_nodes_name(tmp_path):
    model = model_from(TEXT, down=noise(64, 8), up=noise(8, 64))
    names = ["encoder/<down>", "decoder/up", "softmax", "skip"]
    for node, name in zip(model.graph.node, names, strict=True):
        node.name = name
    etch("inspect", saved(model, tmp_path), "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    picture, table = page.split('id="network"')[1].split("</svg>")[0], page.split('id="layers"')[1]
    shown = [name.replace("<", "&#60;").replace(">", "&#62;") for name in names]
    labels = re.findall(r'<text x="\d+" y="(\d+)">([^<]*)', picture)[::2]
    assert [label for _, label in labels] == ["x", *shown, "y"]
    heights = [int(height) for height, _ in labels]
    assert heights == sorted(set(heights))
    # Five lines join neighbours, and one goes round them from the input to the sum.
    lines = re.findall(r'class="edge" d="([^"]*)', picture)
    assert (len(lines), sum("V" in line for line in lines)) == (6, 1)
    assert all(f">{name}<" in table for name in shown)
    cycles = re.findall(r'</meter><td class="number">([\d,]+)', table)
    assert len(cycles) == 4 and "0" not in cycles
