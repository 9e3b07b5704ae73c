"""Full disks, interrupts and awkward paths."""

import json
import os
import resource
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest
from projects import dense, snapshot
from support import ETCH, assert_same, etch, model_from, needs_cortex_m, noise, saved

AWKWARD = "a b 'c' \"d\" é模型 $(e) ,#"


def with_room_for(size, *words):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return subprocess.run([ETCH, *words], preexec_fn=limit, capture_output=True, text=True)


def test_a_full_disk_leaves_the_earlier_source_whole(tmp_path):
    out = tmp_path / "out"
    etch("compile", saved(dense(4)[0], tmp_path), "-o", out)
    before = snapshot(out), sorted(out.rglob("*"))
    larger = saved(dense(100_000)[0], tmp_path)
    for folder in (out, tmp_path / "new/deeper"):
        done = with_room_for(200_000, "compile", larger, "-o", folder)
        assert done.returncode == 1 and "cannot write" in done.stderr
    assert (snapshot(out), sorted(out.rglob("*"))) == before
    assert not (tmp_path / "new").exists()


def test_a_report_that_cannot_be_written_is_a_failure(tmp_path):
    with open("/dev/full", "w") as full:
        command = [ETCH, "inspect", saved(dense(4)[0], tmp_path), "--json"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and "No space left" in done.stderr


def stop_once(process, has_begun, how):
    while not has_begun() and process.poll() is None:
        time.sleep(0.0005)
    process.send_signal(how)
    return process.wait()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_while_writing_leaves_one_whole_version(how, tmp_path):
    def contents(folder):
        return {name: data for name, (data, _) in snapshot(folder).items()}

    out = tmp_path / "out"
    etch("compile", saved(dense(4)[0], tmp_path), "-o", out)
    old = contents(out)
    larger = saved(dense(2_000_000)[0], tmp_path)
    etch("compile", larger, "-o", tmp_path / "new")
    process = subprocess.Popen([ETCH, "compile", larger, "-o", out])
    stop_once(process, lambda: any(out.glob(".etch-*")), how)
    assert contents(out) in (old, contents(tmp_path / "new"))
    assert not any(out.glob(".etch-*"))


def test_an_interrupt_stops_the_compiler_and_leaves_nothing(tmp_path):
    compiler = tmp_path / "slow-compiler"
    compiler.write_text(f'#!/bin/sh\ncd "{tmp_path}"\necho $$ > new\nmv new pid\nexec sleep 600\n')
    compiler.chmod(0o755)
    (tmp_path / "temporary").mkdir()
    command = [ETCH, "bench", saved(dense(4)[0], tmp_path), "--compiler", compiler]
    process = subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path / "temporary")})
    assert stop_once(process, (tmp_path / "pid").exists, signal.SIGTERM) == -signal.SIGTERM
    assert not any((tmp_path / "temporary").iterdir())
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


@needs_cortex_m
@pytest.mark.parametrize("target", ["portable", "cortex-m4"])
def test_every_verb_takes_awkward_paths(target, tmp_path, monkeypatch):
    folder = tmp_path / AWKWARD
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setenv("ETCH_CACHE_DIR", str(folder / AWKWARD))
    x, w, k = noise(400), noise(400, seed=1), noise(400, seed=2)
    model = model_from("g (float[400] x, float[400] k) => (float[] y) { y = Sum(x, w, k) }", w=w)
    file = folder / f"{AWKWARD}.onnx"
    onnx.save(model, file, save_as_external_data=True, location=f"{AWKWARD}.bin")
    for name, value in {"input_0": x, "output_0": x + w + k, "k=": k}.items():
        np.save(folder / f"{name}.npy", value)
    common = [file, "--target", target, "--const", f"k={folder}/k=.npy"]

    etch("run", *common, folder / "input_0.npy", "-o", folder / "results")
    assert_same(np.load(folder / "results/output_0.npy"), x + w + k)
    assert json.loads(etch("verify", *common, "--data", folder, "--json").stdout)["passed"]
    etch("inspect", *common, "--html", folder / f"{AWKWARD}.html")
    assert "é模型" in (folder / f"{AWKWARD}.html").read_text()
    etch("compile", *common, "-o", folder / "source")
    assert (folder / "source/a_b_c_d_e.cpp").exists()
