"""--custom: operators that the user's own functions compute."""

import numpy as np
import pytest
from support import assert_same, failure, inspect, model_from, noise, refusal, run

HEADER = """#include <cstring>
template <class Y, class X, class Attributes>
etch::status custom_acme_scale(Y y, X x, etch::absent, const Attributes& given, void*) {
  if (std::strcmp(given.note, "a \\"b\\" */") != 0 || x(0, 0) > 50)
    return etch::status::invalid_value;
  for (etch::index_t row = 0; row < x.extent(0); ++row)
    for (int at = 0; at < 3; ++at) y(row, at) = x(row, at) * given.factors[at];
  return etch::status::ok;
}
template <class Y, class X, class Attributes>
etch::status custom_leakyrelu(Y y, X x, const Attributes& given, void*) {
  y = x + given.alpha;
  return etch::status::ok;
}
"""


def model():
    made = model_from("""g (float[3,n] x) => (float[] y) {
        t = Transpose(x)  [mine] s = acme.Scale<factors=[1.0, 2.0, 4.0], note="">(t, "")
        y = LeakyRelu(s) }""")
    made.opset_import.add(domain="acme", version=1)
    made.graph.node[1].attribute[1].s = b'a "b" */'
    return made


def test_an_unknown_and_a_standard_operator_are_supplied(tmp_path):
    (tmp_path / "mine.hpp").write_text(HEADER)
    options = [f"--custom={op}={tmp_path}/mine.hpp" for op in ("acme.Scale", "LeakyRelu")]
    assert "--custom-output s=" in refusal(model(), tmp_path, *options, "--max=n=9")
    options += ["--custom-output=s=float[n,3]", "--max=n=9", "--flag=-O0"]
    x = noise(3, 5)
    [y] = run(model(), tmp_path, {"x": x}, *options)
    assert_same(y, x.T * np.float32([1, 2, 4]) + np.float32(0.01))
    assert "mine" in failure(model(), tmp_path, {"x": x + 99}, *options)


def test_the_refusal_shows_the_function_to_write(tmp_path):
    message = refusal(model(), tmp_path, "--dim=n=2")
    assert "acme.Scale=FILE.hpp" in message and "etch::status custom_acme_scale(Y0 y0" in message


NEGATION = "g (float[3] x) => (float[] y) { y = Neg(x) }"
ADDS_AMOUNT = """
template <class Y, class X, class Attributes>
etch::status custom_neg(Y y, X x, const Attributes&, void* scratch) {
  auto* const kept = static_cast<volatile float*>(scratch);
  kept[15] = amount();
  for (int at = 0; at < 3; ++at) y(at) = x(at) + kept[15];
  return etch::status::ok;
}
"""


def supplying(folder, text):
    (folder / "mine.hpp").write_text(text + ADDS_AMOUNT)
    return [f"--custom=Neg={folder}/mine.hpp", "--target=portable"]


def test_a_change_to_an_included_header_is_built_again(tmp_path):
    options = supplying(tmp_path, '#include "outer.hpp"\nconstexpr int custom_neg_scratch{64};')
    options += [f"--flag=-I{tmp_path}", "--flag=-O0"]
    (tmp_path / "outer.hpp").write_text('#include "inner.hpp"')
    for amount in (1, 2):
        (tmp_path / "inner.hpp").write_text(f"inline float amount() {{ return {amount}; }}")
        [y] = run(model_from(NEGATION), tmp_path, {"x": noise(3)}, *options)
        assert_same(y, noise(3) + amount)


@pytest.mark.parametrize(
    "statement",
    [
        "constexpr int custom_neg_scratch{640};",
        "constexpr int custom_neg_scratch = {640u};",
        "constexpr int custom_neg_scratch(6'40);",
        "constexpr int custom_neg_scratch =\n    640 /* bytes */, other = 1;",
        "// was: custom_neg_scratch = 8 * 1000;\nconstexpr int custom_neg_scratch = 640;",
        "#if A\nint custom_neg_scratch = 8;\n#else\nint custom_neg_scratch = 640;\n#endif",
    ],
)
def test_scratch_is_reserved_however_its_constant_is_initialised(tmp_path, statement):
    report = inspect(model_from(NEGATION), tmp_path, *supplying(tmp_path, statement))
    assert report["arena_bytes"] == 640


def test_scratch_that_was_not_reserved_stops_the_build(tmp_path):
    (tmp_path / "sizes.hpp").write_text("constexpr int custom_neg_scratch = 64;")
    options = supplying(tmp_path, '#include "sizes.hpp"\ninline float amount() { return 1; }')
    options += [f"--flag=-I{tmp_path}", "--flag=-O0"]
    message = failure(model_from(NEGATION), tmp_path, {"x": noise(3)}, *options)
    assert "etch reserved 0 bytes of scratch for custom_neg" in message


def test_scratch_that_has_to_be_worked_out_is_refused(tmp_path):
    options = supplying(tmp_path, "constexpr auto custom_neg_scratch{16 * sizeof(float)};")
    assert "has to be a plain number" in refusal(model_from(NEGATION), tmp_path, *options)
