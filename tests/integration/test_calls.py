""".npz files, successive calls in one start, and the cores that nothing else runs a model on."""

import io
import json
import zipfile

import numpy as np
import pytest
from support import CORTEX_M, RISCV, ROOT, assert_same, etch, model_from, noise, run, saved

QUICK = "--flag=-O0"
STATE = ["--state", "total=next", QUICK]
TOTALS = model_from(
    """g (float[2] total, float[2] x, float[2] gain) => (float[2] y, float[2] next) {
        next = Add(total, x)
        y = Mul(next, gain)
    }"""
)
X, GAIN = noise(5, 2), noise(2)


@pytest.fixture
def command(tmp_path):
    def call(verb, *words, status=0):
        more = ["-o", tmp_path / "out"] if verb == "run" else []
        done = etch(verb, saved(TOTALS, tmp_path), *words, *more, *STATE, status=status)
        return np.load(tmp_path / "out/output_0.npy") if more and status == 0 else done.stderr

    return call


@pytest.mark.parametrize("target", ["host", pytest.param("cortex-m4", marks=CORTEX_M)])
def test_stacked_inputs_are_successive_calls(tmp_path, target):
    (got,) = run(TOTALS, tmp_path, {"x": X, "gain": GAIN}, *STATE, "--target", target)
    assert_same(got, X.cumsum(0) * GAIN)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_arrays_go_by_name_or_else_in_order(tmp_path, command, save):
    save(tmp_path / "named.npz", gain=GAIN, x=X[0])
    save(tmp_path / "unnamed.npz", X, GAIN)
    assert_same(command("run", tmp_path / "named.npz"), X[0] * GAIN)
    assert_same(command("run", tmp_path / "unnamed.npz"), X.cumsum(0) * GAIN)


def zipped(file, members):
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in members:
            np.save(contents := io.BytesIO(), array)
            archive.writestr(name, contents.getvalue())
    return file


def test_unnamed_arrays_go_by_their_numbers_wherever_they_are_stored(tmp_path):
    names = [f"x{at}" for at in range(12)]
    inputs = ", ".join(f"float[1] {name}" for name in names)
    model = model_from(f"g ({inputs}) => (float[] y) {{ y = Concat<axis=0>({', '.join(names)}) }}")
    members = sorted((f"arr_{at}.npy", np.float32([at])) for at in range(12))[::-1]
    file = zipped(tmp_path / "data.npz", [*members, ("__MACOSX/._arr_0.npy", X)])
    etch("run", saved(model, tmp_path), file, "-o", tmp_path / "out", QUICK, "--language=c")
    assert_same(np.load(tmp_path / "out/output_0.npy"), np.arange(12, dtype=np.float32))


def test_damage_to_an_uncompressed_archive_is_found(tmp_path, command):
    np.savez(file := tmp_path / "data.npz", x=X, gain=GAIN)
    whole = file.read_bytes()
    for at in (whole.index(X.tobytes()), whole.index(b"'<f4'") + 1, whole.rindex(b"gain")):
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 2]) + whole[at + 1 :])
        assert "damaged" in command("run", file, status=1)
    twice = zipped(file, [("x.npy", X), ("gain.npy", GAIN), ("x", X)])
    assert 'two arrays called "x"' in command("run", twice, status=1)


def test_verify_takes_inputs_and_outputs_from_one_npz(tmp_path, command):
    file = tmp_path / "data.npz"
    for arrays, words in [
        ({"y": X.cumsum(0) * GAIN}, ""),
        ({"y": X * GAIN}, "the outputs differ"),
        ({}, 'no array for the output "y"'),
        ({"labels": X}, 'an array called "labels"'),
    ]:
        np.savez(file, x=X, gain=GAIN, **arrays)
        assert words in command("verify", "--data", file, status=1 if words else 0)


def test_bad_archives_and_stacks_are_named(tmp_path, command):
    file = tmp_path / "data.npz"
    for arrays, words in [
        ({"x": X, "gain": X[:3]}, "holds 3 calls, but"),
        ({"x": X[:0], "gain": GAIN}, "a stack of no calls"),
        ({"x": X, "z": GAIN}, 'no input "z"'),
        ({"x": np.array(["a"])}, 'its member "x.npy": its NumPy type'),
        ({}, "it holds no arrays"),
    ]:
        np.savez(file, **arrays)
        assert words in command("run", file, status=1)
    np.savez_compressed(file, x=noise(100, 2), gain=GAIN)
    assert "2 arrays, where one is needed" in command("run", f"x={file}", status=1)
    whole = file.read_bytes()
    file.write_bytes(whole[:-40])
    assert "truncated" in command("run", file, status=1)
    file.write_bytes(whole[:400] + bytes([whole[400] ^ 1]) + whole[401:])
    assert "damaged" in command("run", file, status=1)


def test_a_failing_call_is_numbered(tmp_path):
    model = model_from(
        "g (int64[1] i, int64[1] at) => (float[1] y, int64[1] to)"
        "{ to = Add(at, i) y = Gather(w, to) }",
        w=noise(3),
    )
    np.save(tmp_path / "i.npy", np.ones((4, 1), np.int64))
    words = [saved(model, tmp_path), tmp_path / "i.npy", "-o", tmp_path / "out", QUICK]
    assert "error in call 3 of 4" in etch("run", *words, "--state", "at=to", status=1).stderr


@pytest.mark.parametrize(
    "target",
    [
        *(pytest.param(core, marks=CORTEX_M) for core in ("cortex-m7", "cortex-m33")),
        *(pytest.param(core, marks=RISCV) for core in ("riscv32", "riscv64v")),
    ],
)
def test_further_cores_agree_with_the_host(tmp_path, monkeypatch, target):
    monkeypatch.setenv("ETCH_VECTOR_BITS", "256")
    model = ROOT / "examples/quantised/digits_int8.onnx"
    np.save(tmp_path / "x.npy", np.random.default_rng(0).integers(-128, 128, (1, 1, 8, 8), np.int8))
    for name, options in (("wanted", ["portable", QUICK]), ("got", [target])):
        etch("run", model, tmp_path / "x.npy", "-o", tmp_path / name, "--target", *options)
    assert_same(*(np.load(tmp_path / name / "output_0.npy") for name in ("got", "wanted")))
    report = json.loads(etch("bench", saved(TOTALS, tmp_path), "--target", target, "--json").stdout)
    assert 10 < report["instructions"] < 400 and report["flash_bytes"] > 0
