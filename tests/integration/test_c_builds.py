"""--language c through etch_add_model, a generated folder, and each kind of package."""

import pytest
from projects import NINJA, assert_prints, build_project, dense, needs_gcc, shell
from support import etch, saved

pytestmark = needs_gcc
MAIN = """#include <stdio.h>
#include "net.h"
static unsigned char arena[NET_ARENA_BYTES] NET_ARENA_ATTRIBUTES;
int main(void) {
  float x[4] = {1, 1, 1, 1}, y[3];
  if (net_run(arena, x, y).code != ETCH_OK) return 1;
  printf("%f %f %f", (double)y[0], (double)y[1], (double)y[2]);
  return 0;
}
"""
ADDED = "find_package(etch REQUIRED)\netch_add_model(net MODEL model.onnx OPTIONS --language c)"


@pytest.mark.parametrize(
    "language, main, commands",
    [("C", "main.c", ADDED), ("CXX", "main.cpp", ADDED), ("C", "main.c", "add_subdirectory(net)")],
    ids=["c", "c++", "folder"],
)
def test_cmake_builds_it(tmp_path, language, main, commands):
    model, wanted = dense()
    etch("compile", saved(model, tmp_path), "-o", tmp_path / "net", "--name=net", "--language=c")
    (tmp_path / main).write_text(MAIN)
    (tmp_path / "CMakeLists.txt").write_text(
        f"""cmake_minimum_required(VERSION 3.21)
        project(user LANGUAGES {language})
        {commands}
        add_executable(user {main})
        target_link_libraries(user PRIVATE net)
        """
    )
    no_cpp = ["-DCMAKE_CXX_COMPILER=/bin/false"] if language == "C" else []
    build_project(tmp_path, tmp_path / "build", *NINJA, *no_cpp)
    assert_prints(tmp_path / "build/user", wanted)


@pytest.mark.parametrize("kind", ["library", "arduino", "zephyr", "esp-idf", "cmsis"])
def test_a_package_is_whole_and_plain_c(tmp_path, kind):
    model, wanted = dense()
    options = ["--name=net", "--target=portable", f"--package={kind}"]
    # It is an Arduino library's default.
    options += [] if kind == "arduino" else ["--language=c"]
    etch("compile", saved(model, tmp_path), "-o", tmp_path / "net", *options)
    assert not list((tmp_path / "net").rglob("*.[ch]pp"))
    [header] = (tmp_path / "net").rglob("net.h")
    code = header.with_name("libnet.a" if kind == "library" else "net.c")
    (tmp_path / "main.c").write_text(MAIN)
    shell("gcc", "-std=c99", f"-I{header.parent}", "main.c", code, "-lm", cwd=tmp_path)
    assert_prints(tmp_path / "a.out", wanted)
