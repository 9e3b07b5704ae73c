"""What `etch compile` replaces, removes and leaves alone."""

import onnx
import pytest
from projects import dense, snapshot
from support import etch, saved


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def compile_into(out, *options, inputs=4, status=0):
    model = saved(dense(inputs)[0], out.parent, "net.onnx")
    return etch("compile", model, "-o", out, *options, status=status).stderr


def contents(folder):
    return {name: data for name, (data, _) in snapshot(folder).items()}


def test_unchanged_files_keep_their_times(out):
    compile_into(out)
    before = snapshot(out)
    compile_into(out, "--weights-section", ".flash")
    changed = {name for name, file in snapshot(out).items() if file != before[name]}
    assert changed == {"net_weights.hpp", "net.manifest"}


def test_stale_files_go_and_the_users_stay(out, tmp_path):
    compile_into(out, inputs=50_000)
    assert "Redistribution" in (out / "xsimd/LICENSE").read_text()
    mine = {"notes.txt": b"mine", "xsimd/mine.hpp": b"mine", "net_weights_link.S": b"edited"}
    for name, data in mine.items():
        (out / name).write_bytes(data)
    compile_into(out, "--target", "portable")
    compile_into(tmp_path / "fresh", "--target", "portable")
    assert contents(out) == contents(tmp_path / "fresh") | mine
    assert not (out / "xsimd/arch").exists()


def test_another_models_files_stay(out):
    compile_into(out, "--name", "other")
    compile_into(out)
    compile_into(out, "--target", "portable")
    assert {"other.cpp", "xsimd/xsimd.hpp"} <= contents(out).keys()


def test_the_users_cmake_lists_stays(out):
    out.mkdir()
    (out / "CMakeLists.txt").write_text("mine")
    for _ in range(2):
        assert "include(net.cmake)" in compile_into(out)
        assert (out / "CMakeLists.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["net.cpp", "net.manifest", "etch/etch.hpp"])
@pytest.mark.parametrize("generated_first", [False, True])
def test_a_file_in_the_way_stops_everything(out, name, generated_first):
    if generated_first:
        compile_into(out)
    (out / name).parent.mkdir(parents=True, exist_ok=True)
    (out / name).write_text("mine")
    before = snapshot(out)
    assert "is in the way" in compile_into(out, inputs=5, status=1)
    assert snapshot(out) == before


def test_a_manifest_cannot_reach_outside_its_folder(out, tmp_path):
    compile_into(out)
    (tmp_path / "copy.h").write_bytes((out / "net.h").read_bytes())
    manifest = out / "net.manifest"
    (line,) = (each for each in manifest.read_text().splitlines() if each.endswith(" net.h"))
    manifest.write_text(manifest.read_text() + line.replace("net.h", "../copy.h\n"))
    compile_into(out)
    assert (tmp_path / "copy.h").exists()


def test_a_file_name_that_make_would_read_as_code_is_refused(out, tmp_path):
    path = tmp_path / "net.onnx"
    onnx.save(dense(1000)[0], path, save_as_external_data=True, location="a;b")
    assert '"a;b"' in etch("compile", path, "-o", out, "--depfile", status=1).stderr
    assert not out.exists()
