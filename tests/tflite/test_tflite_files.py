"""How the command, CMake and Python take a TensorFlow Lite file, and which files are refused."""

import json
import re
import subprocess

import numpy as np
import pytest
from support import BUILD, CORTEX_M, ETCH, ROOT, etch, noise
from tflite_support import needs_oracle, write_files

pytestmark = needs_oracle
QUICK = ["--target=portable", "--flag=-O0"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tflite")
    write_files("tflite_samples.py", folder)
    return folder


def report(file, *options):
    return json.loads(etch("inspect", file, "--json", *options).stdout)


def run(file, folder, x, *options):
    np.save(folder / "x.npy", x)
    etch("run", file, folder / "x.npy", "-o", folder / "out", *QUICK, *options)
    return [np.load(each) for each in sorted((folder / "out").glob("output_*.npy"))]


def test_ports_keep_their_names_layouts_and_scales(files):
    fields = report(files / "wake.tflite")
    (x,), (y,) = fields["inputs"], fields["outputs"]
    assert (x["name"], x["dtype"], x["shape"]) == ("features", "int8", [1, 1, 2, 4])
    assert (x["scale"], x["zero_point"]) == (pytest.approx(5 / 255), -26)
    assert (y["name"], y["shape"]) == ("scores", [1, 3])


def test_a_streaming_model_runs_in_integers_on_rings(files):
    fields = report(files / "wake.tflite", "--target=cortex-m4")
    assert not any(layer["through_float"] for layer in fields["layers"])
    graph = etch("inspect", files / "wake.tflite", "--graph=rewrite").stdout
    assert "float" not in graph and "concat" not in graph
    assert graph.count("kept_ring") == 2


@pytest.mark.parametrize("target", ["portable", pytest.param("cortex-m4", marks=CORTEX_M)])
def test_verify_makes_successive_calls(files, target):
    etch(
        "verify",
        files / "wake.tflite",
        "--data",
        files / "wake.npz",
        "--steps=2",
        "--target",
        target,
    )


def test_a_part_of_the_model_keeps_only_its_own_variables(files):
    whole, front = (report(files / "wake.tflite", *cut) for cut in ([], ["--outputs=first"]))
    back = report(files / "wake.tflite", "--inputs=first")
    assert [port["name"] for port in front["inputs"] + front["outputs"]] == ["features", "first"]
    assert [port["name"] for port in back["inputs"] + back["outputs"]] == ["first", "scores"]
    assert front["outputs"][0]["shape"] == back["inputs"][0]["shape"] == [1, 1, 2, 4]
    assert front["outputs"][0]["scale"] == back["inputs"][0]["scale"]
    assert all(0 < part["state_bytes"] < whole["state_bytes"] for part in (front, back))


def test_python_keeps_the_state_and_resets_it(files, monkeypatch):
    monkeypatch.setenv("ETCH_COMMAND", str(ETCH))
    import etch as package

    data = np.load(files / "wake.npz")
    with package.compile(files / "wake.tflite", target="portable", flag="-O0") as model:
        for _ in range(2):
            got = np.stack([model.run({"features": each})[0] for each in data["features"]])
            assert np.abs(got.astype(int) - data["scores"]).max() <= 2
            model.reset()


def test_the_manuals_port_of_a_program(files, tmp_path):
    """Its CMake lines and its C++ are built as they stand."""
    page = (ROOT / "docs/importing.md").read_text()
    section = page.split("## From TensorFlow Lite Micro")[1].split("\n### ")[0]
    (cmake,), (program,) = (
        re.findall(f"```{kind}\n(.*?)```", section, re.DOTALL) for kind in ("cmake", "cpp")
    )
    data = np.load(files / "wake.npz")
    frames = ",".join(map(str, data["features"].ravel()))
    (tmp_path / "wake.tflite").write_bytes((files / "wake.tflite").read_bytes())
    (tmp_path / "main.cpp").write_text(
        f"""{program}
        #include <cstdio>
        int main() {{
          const int8_t frames[] = {{{frames}}};
          for (int at = 0; at < 32; at += 8) std::printf("%f ", score_of(frames + at));
        }}"""
    )
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.21)\nproject(firmware C CXX ASM)\n"
        f"add_executable(firmware main.cpp)\n{cmake.replace('cortex-m4', 'portable')}"
    )
    tools, package = BUILD / "env/bin", etch("--cmake-dir").stdout.strip()
    options = [
        f"-Detch_DIR={package}",
        f"-DETCH_COMMAND={ETCH}",
        f"-DCMAKE_CXX_COMPILER={tools}/g++",
    ]
    subprocess.run(
        [tools / "cmake", "-S.", "-Bbuild", "-GNinja", *options], cwd=tmp_path, check=True
    )
    subprocess.run([tools / "cmake", "--build", "build"], cwd=tmp_path, check=True)
    printed = [
        float(word) for word in subprocess.check_output([tmp_path / "build/firmware"]).split()
    ]
    (port,) = report(files / "wake.tflite")["outputs"]
    wanted = port["scale"] * (data["scores"][:, 0, 0].astype(int) - port["zero_point"])
    np.testing.assert_allclose(printed, wanted, atol=2.01 * port["scale"])


def test_a_custom_operator_is_named_and_can_be_supplied(files, tmp_path):
    model, x = files / "custom.tflite", noise(2, 3)
    assert '--custom "tflite.Gain=FILE.hpp"' in etch("inspect", model, status=1).stderr
    assert report(model, "--outputs=sizes")["outputs"][0]["shape"] == [2, 3]
    (tmp_path / "gain.hpp").write_text(
        """template <class Y, class X, class Attributes>
        etch::status custom_tflite_gain(Y y, X x, const Attributes& given, void*) {
          etch::assign(y, x * given.gain + static_cast<float>(given.offset));
          return given.unit[1] == 'B' && given.custom_options.size() > 20
                     ? etch::status::ok : etch::status::invalid_value;
        }"""
    )
    (y,) = run(model, tmp_path, x, f"--custom=tflite.Gain={tmp_path}/gain.hpp")
    np.testing.assert_allclose(y, np.abs(x) * 2.5 + 3, rtol=1e-6)


def test_names_that_are_missing_or_repeated(files, tmp_path):
    x = noise(3)
    np.testing.assert_array_equal(
        run(files / "repeated_names.tflite", tmp_path, x), [np.abs(x), x, -2 * x]
    )


def test_weights_that_lie_after_the_tables(files, tmp_path):
    x = noise(4)
    np.testing.assert_array_equal(
        run(files / "late.tflite", tmp_path, x)[0], x + np.float32([1, 2, 3, 4])
    )


REFUSED = {
    "vela": ["Vela", "ethos-u", "file that it was compiled from"],
    # A custom operator is never taken for ONNX's of the same name.
    "unknown": ['"tflite.Sin"', '"tflite.MATRIX_DIAG"'],
    "projected_lstm": ["UNIDIRECTIONAL_SEQUENCE_LSTM", "projection"],
    "short_weights": ["short_weights:0", "20 bytes", "holds 16"],
    "calls_itself": ["calls itself"],
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusal_names_its_cause(name, files):
    message = etch("inspect", files / f"{name}.tflite", status=1).stderr
    assert [word for word in REFUSED[name] if word not in message] == []


def test_a_file_that_is_cut_short(files, tmp_path):
    whole = (files / "wake.tflite").read_bytes()
    for length in range(8, len(whole) - 8, len(whole) // 20):
        (tmp_path / "cut.tflite").write_bytes(whole[:length])
        message = etch("inspect", tmp_path / "cut.tflite", status=1).stderr
        assert "cut.tflite" in message and "truncated or damaged" in message
