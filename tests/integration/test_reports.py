"""The summary, the page, the budgets, `verify --layers`, progress, the cache and the help."""

import json
import os
import pty
import re
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from support import ETCH, ROOT, etch, inspect, model_from, needs_cortex_m, noise, refusal, saved

MARKUP = '</title><script>alert("é")</script>&amp;'


def widening():
    """Its peak is the second product: 4,096 bytes of `wide` and 2,048 of `middle`."""
    return model_from(
        """g (float[1, 16] x) => (float[1, 4] y) {
          wide = MatMul(x, first)
          middle = MatMul(wide, second)
          y = MatMul(middle, third)
        }""",
        first=noise(16, 1024),
        second=noise(1024, 512),
        third=noise(512, 4),
    )


def test_inspect_leads_with_the_costs(tmp_path):
    lines = etch("inspect", saved(widening(), tmp_path)).stdout.splitlines()
    assert [line.split()[0] for line in lines[:3]] == ["RAM", "Flash", "Multiply-accumulates"]
    assert lines[2].endswith(f"{16 * 1024 + 1024 * 512 + 512 * 4:,}")
    assert [line.split()[-1] for line in lines[6:9]] == ["middle", "wide", "y"]


def test_the_peak_adds_up_to_the_ram(tmp_path):
    report = inspect(widening(), tmp_path)
    peak = {each["name"]: each["bytes"] for each in report["peak"]}
    assert peak == {"wide": 4096, "middle": 2048, "x": 64, "y": 16}
    assert sum(peak.values()) == report["ram_bytes"]


def test_budgets_hold_to_the_byte_and_name_the_tensors(tmp_path):
    report = inspect(widening(), tmp_path)
    ram, flash = report["ram_bytes"], report["weight_bytes"]
    inspect(widening(), tmp_path, "--max-ram", ram, "--max-flash", flash)
    inspect(widening(), tmp_path, "--max-ram", "7K", "--max-flash", "3M")
    lines = refusal(widening(), tmp_path, "--max-ram", ram - 1).splitlines()
    assert "--max-ram" in lines[0]
    assert [line.split()[-1] for line in lines[1:3]] == ["wide", "middle"]
    lines = refusal(widening(), tmp_path, "--max-flash", flash - 1).splitlines()
    assert "--max-flash" in lines[0]
    assert [line.split()[-1] for line in lines[1:3]] == ["second", "first"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_page_is_self_contained_and_names_stay_text(tmp_path):
    model = widening()
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = MARKUP
    for _ in range(2):
        etch("inspect", saved(model, tmp_path), "--html", tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert MARKUP in page.text
    for tag, attributes in page.elements:
        assert tag != "script" and "src" not in attributes
        assert attributes.get("href", "#").startswith("#")
    assert [each["class"] for tag, each in page.elements if tag == "rect"] == ["peak", "peak"]
    assert sum(tag == "meter" for tag, _ in page.elements) == 3


def test_the_page_replaces_no_other_file(tmp_path):
    path = saved(widening(), tmp_path)
    before = path.read_bytes()
    assert "--html" in etch("inspect", path, "--html", path, status=1).stderr
    assert path.read_bytes() == before


@pytest.fixture
def roots(tmp_path):
    """The words that verify a model whose second of three layers takes square roots."""
    model = model_from(
        """g (float[1, 4] x) => (float[1, 4] y) {
          one = MatMul(x, w)
          product = MatMul(one, w)
          two = Sqrt(product)
          y = MatMul(two, w)
        }""",
        w=np.abs(noise(4, 4)),
    )
    np.save(tmp_path / "input_0.npy", np.abs(noise(1, 4)))
    return ["verify", saved(model, tmp_path), "--data", tmp_path, "--target", "portable"]


def test_verify_finds_the_first_layer_that_departs(roots):
    report = json.loads(etch(*roots, "--layers", "--json").stdout)
    assert [layer["name"] for layer in report["layers"]] == ["one", "two", "y"]

    faulty_compiler = "--flag=-D__builtin_sqrtf=__builtin_fabsf"
    done = etch(*roots, "--layers", "--json", faulty_compiler, status=1)
    assert [layer["passed"] for layer in json.loads(done.stdout)["layers"]] == [True, False]
    assert 'which makes "two"' in done.stderr


def test_a_step_of_a_dequantised_output_is_its_scale(tmp_path):
    text = """g (int8[2,2] x) => (float[4] y) <float scale = {0.25}, int64[1] flat = {4}> {
        real = DequantizeLinear(x, scale)  y = Reshape(real, flat) }"""
    model = saved(model_from(text), tmp_path)
    np.savez(tmp_path / "set.npz", x=np.int8([[1, 2], [3, 4]]), y=np.float32([0.25, 1, 0.75, 1]))
    words = ["verify", model, "--data", tmp_path / "set.npz", "--target=portable", "--flag=-O0"]
    assert "--steps" in etch(*words, "--steps=1", status=1).stderr
    etch(*words, "--steps=2")

    saved(
        model_from(text.replace("Reshape(real, flat)", "Abs(real)").replace("[4]", "[2,2]")),
        tmp_path,
    )
    advice = etch(*words, "--steps=2", status=1).stderr
    assert "--tolerance" in advice and "--steps" not in advice


def test_a_terminal_sees_a_build_and_a_repeated_run_needs_none(tmp_path, monkeypatch):
    compiler = tmp_path / "logging-g++"
    compiler.write_text(
        '#!/bin/sh\necho "$*" >>"$0.log"\ncase "$*" in *"-c model.cpp"*) sleep 1 ;; esac\n'
        'exec g++ "$@"\n'
    )
    compiler.chmod(0o755)
    monkeypatch.setenv("ETCH_CACHE_DIR", str(tmp_path / "cache"))
    model = saved(model_from("g (float[3] x) => (float[3] y) { y = Neg(x) }"), tmp_path)
    words = ["run", model, tmp_path / "x.npy", "-o", tmp_path, "--target", "portable"]
    words += ["--compiler", compiler]

    np.save(tmp_path / "x.npy", noise(3))
    screen, terminal = pty.openpty()
    with (
        subprocess.Popen([ETCH, *words], stderr=terminal) as process,
        open(screen, "rb", 0) as seen,
    ):
        os.close(terminal)
        shown = b""
        with pytest.raises(OSError):  # how a terminal reports that its program has gone
            while True:
                shown += seen.read(4096)
    assert process.returncode == 0
    assert b"\retch: compiling model.cpp (1 of 3)" in shown
    assert shown.endswith(b" \r")

    np.save(tmp_path / "x.npy", noise(3, seed=1))
    assert etch(*words).stderr == ""
    assert (tmp_path / "logging-g++.log").read_text().count("-c model.cpp") == 1
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), -noise(3, seed=1))


@pytest.mark.parametrize("verb", ["inspect", "compile", "run", "verify", "bench", "ops"])
def test_every_verb_has_an_example_and_every_option_is_in_the_manual(verb):
    text = etch(verb, "--help").stdout
    assert f"Example: etch {verb} " in text
    manual = (ROOT / "docs/command.md").read_text()
    assert [word for word in re.findall(r"--[a-z-]+", text) if word not in manual] == []


def test_the_version():
    assert re.fullmatch(r"etch \d+\.\d+\.\d+\n", etch("--version").stdout)


@pytest.mark.parametrize(
    "option",
    [
        "--max-ram=-1",
        "--max-ram=lots",
        "--max-flash=1X",
        '--weights-section=a")',
        "--arena-section=a b",
    ],
)
def test_a_bad_option_is_wrong_usage(tmp_path, option):
    done = etch("compile", "model.onnx", "-o", tmp_path, option, status=2)
    assert option.split("=")[0] in done.stderr


@needs_cortex_m
@pytest.mark.parametrize(
    "model", ["digits/digits.onnx", "quantised/digits_int8.onnx", "camera/red_spot.onnx"]
)
def test_budgets_count_estimates_that_are_safe_and_close(tmp_path, model):
    words = [ROOT / "examples" / model, "--target=cortex-m4", "--schedule=smallest", "--json"]
    told, found = (json.loads(etch(verb, *words).stdout) for verb in ("inspect", "bench"))
    stack, code = told["estimated_stack_bytes"], told["estimated_code_bytes"]
    assert 1 <= code / (found["flash_bytes"] - told["weight_bytes"]) < 2
    assert 0 <= stack - found["stack_bytes"] < 1200

    ram, flash = told["ram_bytes"] + stack, told["weight_bytes"] + code
    compiling = ["compile", *words[:-1], "-o", tmp_path]
    etch(*compiling, f"--max-ram={ram}", f"--max-flash={flash}")
    message = etch(*compiling, f"--max-flash={flash - 1}", status=1)
    assert f"estimated {code:,} of code" in message.stderr

    # The least arena need not come with the least stack, so a byte less may still find a plan.
    def report_under(limit):
        command = [ETCH, "inspect", *words, f"--max-ram={limit}"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return json.loads(done.stdout) if done.returncode == 0 else None

    while tighter := report_under(ram - 1):
        least = tighter["ram_bytes"] + tighter["estimated_stack_bytes"]
        assert least < ram
        ram = least
    message = etch(*compiling, f"--max-ram={ram - 1}", status=1)
    assert f"estimated {stack:,} of stack" in message.stderr
