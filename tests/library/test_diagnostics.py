"""Each broken rule stops the build with one short message that shows the shapes or types at fault.

Every statement has a twin that differs only in keeping the rule, and that has to compile.
"""

import re

import pytest
from compilers import CLANG, GCC

PRELUDE = """\
#include <etch/etch.hpp>
using namespace etch;
tensor<float, 2, 3> a, b;
tensor<float, 3, 4> c;
tensor<int, 2, 3> n;
tensor<float, 1, 4, 6, 6> image;
const tensor<float, 2, 3> fixed;
float five[5], six[6], wide[2][3], tall[3][2];
"""

# name: (statement with a gap, what breaks the rule, what keeps it, words in the message)
CASES = {
    "broadcast": ("a = relu(a + {}) * 2;", "c", "b", ["do not broadcast", "<2, 3>", "<3, 4>"]),
    "mixed types": (
        "a = a * {};",
        "n",
        "cast<float>(n)",
        ["different element types", "float, int"],
    ),
    "assigned type": ("n = {};", "a", "cast<int>(a)", ["different element types", "int, float"]),
    "float literal": ("n *= {};", "2.5", "2", ["floating literal", "int"]),
    "domain": ("a = cast<float>(exp({}));", "n", "a", ["not defined for", "fn::exp", "int"]),
    "condition": ("a = where({}, a, b);", "a", "a > 0", ["not defined for", "float"]),
    "destination": ("a = {} + 1;", "c", "b", ["does not fit", "<2, 3>", "<3, 4>"]),
    "const": ("transpose({}) = 0;", "fixed", "a", ["destination is const", "<3, 2>"]),
    "reshape": ("eval(reshape<{}>(a));", "5", "6", ["number of elements", "<2, 3>", "<5>"]),
    "permutation": (
        "eval(transpose<{}>(a));",
        "2, 1, 0",
        "1, 0",
        ["each axis", "<2, 3>", "<2, 1, 0>"],
    ),
    "axis": ("a = a - sum<{}>(a);", "2", "1", ["out of range", "<2, 3>", "axes<2>"]),
    "softmax axis": ("a = softmax<{}>(a);", "-3", "-2", ["out of range", "<2, 3>", "axes<-3>"]),
    "squeeze": ("eval(squeeze<{}>(image));", "1", "0", ["extent 1", "<1, 4, 6, 6>"]),
    "matmul": (
        "eval(relu(matmul(a, {})));",
        "image",
        "c",
        ["matmul needs", "<2, 3>", "<1, 4, 6, 6>"],
    ),
    "conv": (
        "eval(conv(image, tensor<float, 8, {}, 3, 3>(), tensor<float, 8>()));",
        "5",
        "4",
        ["conv takes", "<1, 4, 6, 6>", "<8, 5, 3, 3>"],
    ),
    "conv window": (
        "eval(conv(image, tensor<float, 8, 4, {}, 3>()));",
        "7",
        "6",
        ["conv takes", "<1, 4, 6, 6>", "<8, 4, 7, 3>"],
    ),
    "conv type": (
        "eval(conv(image, tensor<{}, 8, 4, 3, 3>(), 0));",
        "int",
        "float",
        ["float, int"],
    ),
    "matmul type": ("eval(matmul(transpose(a), {}));", "n", "b", ["float, int"]),
    "norm type": ("a = layer_norm(a, {});", "n", "b", ["different element types", "float, int"]),
    "sum type": ("eval(sum<0>({}));", "a > 0", "a", ["not defined for", "bool"]),
    "softmax type": ("eval(softmax({}));", "n", "a", ["not defined for", "int"]),
    "compound": ("a += {};", "c", "b", ["do not broadcast", "<2, 3>", "<3, 4>"]),
    "compound growth": ("slice<0, 0, 1>(a) += {};", "b", "1", ["does not fit", "<1, 3>", "<2, 3>"]),
    "constructed": ("b = tensor<float, 2, 3>({} + 1);", "n", "a", ["float, int"]),
    "pool": ("eval(max_pool<window<{}>>(image));", "2", "2, 2", ["pooling takes", "window<2>"]),
    "concat": ("eval(concat<0>(a, {}));", "c", "b", ["concat needs", "<2, 3>", "<3, 4>"]),
    "pad": ("eval(pad<pads<{}>>(a));", "1, 1", "1, 1, 0, 0", ["pad takes", "<2, 3>", "pads<1, 1>"]),
    "norm": ("a = layer_norm(a, {});", "c", "b", ["do not broadcast", "<2, 3>", "<3, 4>"]),
    "groups": ("image = group_norm<{}>(image);", "3", "2", ["groups divide", "<1, 4, 6, 6>"]),
    "scratch": ("assign(b, a - sum(a){});", "", ", scratch<64>()", ["more scratch", "64"]),
    "order": (
        "ordered_view<float, order<{}>, 2, 3> turned(six);",
        "0, 0",
        "1, 0",
        ["each axis once"],
    ),
    "bias": (
        "eval(conv(image, image, slice<0, 0, {}>(view<float, 5>(five))));",
        "3",
        "1",
        ["one bias for each"],
    ),
    "map": ("a = map([](float x{}) {{ return x; }}, a, b);", "", ", float", ["map needs"]),
    "inverse": (
        "tensor<float, 2, 2> m; (void)inverse(m, {});",
        "a",
        "m",
        ["square matrix", "2, 3"],
    ),
    "irfft": ("eval(irfft<{}>(transpose(a)));", "6", "5", ["Fourier transform takes"]),
    "filter": (
        "fir<float, 1, {}>({{1}}).process(a, b);",
        "2",
        "3",
        ["blocks of one shape", "2, 3"],
    ),
    "short destination": (
        "cumulative<fn::add, 0>({}, c);",
        "a",
        "c",
        ["do not fit together", "<2, 3>", "<3, 4>"],
    ),
    "swap": ("swap(transpose({}), transpose(a));", "c", "b", ["do not fit", "<4, 3>", "<3, 2>"]),
    "rows of an array": ("a = view<float, 2, 3>({});", "tall", "wide", ["rows of the array"]),
    "number": ("five[0] = {}(sum(a));", "", "item", ["item(e)"]),
    "if": ("if ({}) a = 0;", "a == b", "item(all(a == b))", ["item(all(a == b))"]),
    "fixed and float": (
        "a = a * {}(as_fixed(n));",
        "",
        "cast<float>",
        ["different element types", "float", "fixed<int>"],
    ),
    "short array": ("a = view<float, 2, 3>({});", "five", "six", ["fewer elements", "5"]),
}
FLAGS = ["-std=c++17", "-fsyntax-only", "-DETCH_NO_XSIMD", "-fno-diagnostics-color"]


@pytest.fixture(scope="module", params=[GCC, CLANG], ids=lambda each: each.command)
def diagnose(request, tmp_path_factory):
    """Compiles statements after a precompiled prelude, and gives what the compiler printed."""
    compiler = request.param
    folder = tmp_path_factory.mktemp("diagnostics")
    prelude = folder / "prelude.hpp"
    prelude.write_text(PRELUDE)
    flags = [flag for flag in FLAGS if flag != "-fsyntax-only"]
    compiler.build(*flags, "-xc++-header", prelude, "-o", f"{prelude}.gch")

    def compile_statements(statements):
        source = folder / "case.cpp"
        source.write_text(f"void test() {{\n{statements}\n}}\n")
        return compiler.run(*FLAGS, "-include", prelude, source)

    return compile_statements


@pytest.mark.parametrize("name", CASES)
def test_broken_rule_gives_one_short_message(diagnose, name):
    statement, breaking, _, words = CASES[name]
    outcome = diagnose(statement.format(breaking))
    printed = re.sub(r"(?<=\d)U?L\b", "", outcome.stderr)
    errors = [line for line in printed.splitlines() if " error: " in line]
    assert outcome.returncode != 0
    assert len(errors) == 1, printed
    assert "static assertion failed" in errors[0] and "etch: " in errors[0], printed
    assert len(printed.splitlines()) <= 25, printed
    assert [word for word in words if word not in printed] == [], printed


def test_twins_compile(diagnose):
    outcome = diagnose("\n".join(case[0].format(case[2]) for case in CASES.values()))
    assert outcome.returncode == 0, outcome.stderr


@pytest.mark.parametrize("compiler", [GCC, CLANG], ids=["gcc", "clang"])
def test_an_optimised_build_refuses_a_list_of_the_wrong_length(compiler, tmp_path):
    prelude = """#include <etch/model.hpp>
        using namespace etch;
        using List = std::initializer_list<float>;"""

    def compile_tensors(*tensors):
        source = tmp_path / "lists.cpp"
        lines = [
            f"auto f{at}(float x, List any) {{ return tensor{t}; }}" for at, t in enumerate(tensors)
        ]
        source.write_text("\n".join([prelude, *lines]))
        return compiler.run("-std=c++17", "-O2", "-c", source, "-o", tmp_path / "lists.o")

    right = [
        "<float, 3>{1, x, 3}",
        "<float, 3>{0}",
        "<float, 3>{x}",
        "<float, 3>(any)",
        "<float, upto(3)>{x}",
    ]
    outcome = compile_tensors(*right, "<float, 2, 2>{{1, 2}, {3, x}}", "<float, 2, 2>{1, 2, 3, x}")
    assert outcome.returncode == 0, outcome.stderr
    for wrong in ("<float, 3>{1, x}", "<float, 2, 2>{{1, 2}, {x}}", "<float, upto(1)>{1, x}"):
        assert "initialiser list has the wrong length" in compile_tensors(wrong).stderr
