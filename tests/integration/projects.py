"""Stands in for a user's shell and projects."""

import os
import shutil
import subprocess

import numpy as np
from support import BUILD, ROOT, model_from, needs, noise

DIGITS = ROOT / "examples/digits"
CMAKE = shutil.which("cmake")
NINJA = ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}"]
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
needs_gcc = needs("/usr/bin/g++", "g++")


def shell(*words, cwd=None, prefix=None, status=0):
    """Runs a program with only the system's tools on the path, and those of an etch prefix."""
    path = f"{prefix}/bin:/usr/bin:/bin" if prefix else "/usr/bin:/bin"
    done = subprocess.run(
        list(map(str, words)),
        cwd=cwd,
        env={"PATH": path, "TMPDIR": os.environ.get("TMPDIR", "/tmp")},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def build_project(source, build, *options, prefix=BUILD):
    flags = " ".join(WARNINGS)
    output = shell(
        CMAKE, "-S", source, "-B", build, f"-DCMAKE_CXX_FLAGS_RELEASE={flags}",
        f"-DCMAKE_C_FLAGS_RELEASE={flags}", "-DCMAKE_BUILD_TYPE=Release", *options, prefix=prefix,
    )  # fmt: skip
    return output + shell(CMAKE, "--build", build, prefix=prefix)


def write_project(folder, commands, main):
    folder.mkdir(exist_ok=True)
    opening = "cmake_minimum_required(VERSION 3.21)\nproject(user LANGUAGES CXX)\n"
    (folder / "CMakeLists.txt").write_text(opening + commands)
    (folder / "main.cpp").write_text(main)


def dense(inputs=4, outputs=3, seed=0):
    """A one-layer model, and what it makes of an input of ones."""
    weights = noise(inputs, outputs, seed=seed)
    graph = f"g (float[1, {inputs}] x) => (float[1, {outputs}] y) {{ y = MatMul(x, w) }}"
    return model_from(graph, w=weights), weights.sum(axis=0)


def calling(*names):
    """A program that runs each of these dense models on ones, and prints the results."""
    calls = [
        f"""{{
          static {name}::model model;
          static float x[{name}::x_info::elements], y[{name}::y_info::elements];
          for (float& each : x) each = 1;
          if (!model.run({name}::x_t(x), {name}::y_t(y)).ok()) return 1;
          for (float each : y) std::printf("%.6f ", static_cast<double>(each));
        }}"""
        for name in names
    ]
    includes = "".join(f'#include "{name}.hpp"\n' for name in names)
    return f"#include <cstdio>\n{includes}int main() {{ {''.join(calls)} }}\n"


def assert_prints(program, *wanted):
    got = np.array(shell(program).split(), dtype=np.float32)
    np.testing.assert_allclose(got, np.concatenate(wanted), rtol=1e-4, atol=1e-3)


def snapshot(folder):
    """Each file's contents and time."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {
        str(path.relative_to(folder)): (path.read_bytes(), path.stat().st_mtime_ns)
        for path in files
    }
