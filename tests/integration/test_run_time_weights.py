"""--weights-at-run-time: the same code for any training, and a file that is checked."""

import struct
import zlib

import numpy as np
import onnx
import pytest
from bare import TOOLCHAINS, Program
from onnx import numpy_helper
from support import ROOT, check, etch, model_from, needs_cortex_m, noise, run, saved

OPTION = "--weights-at-run-time"
DIGITS = ROOT / "examples/quantised/digits_int8.onnx"


def floats(seed):
    """As at the start of training, its first weights have zeros, ones and equals among them."""

    def learnt(start, *shape):
        return np.float32(start + seed * noise(*shape, 1, seed=seed)[..., 0] / 4)

    return model_from(
        """g (float[1,2,6,6] x) => (float[] y) {
        a = Conv(x, w, b)  s = Mul(a, alpha)  t = Sin(s)  u = Mul(t, t)  v = Add(a, u)
        n = LayerNormalization(v, gain, shift)  y = Add(n, offset) }""",
        w=noise(4, 2, 3, 3, seed=seed),
        b=learnt(0, 4),
        alpha=learnt(0.7),
        gain=learnt(1, 4),
        shift=learnt(0, 4),
        offset=learnt(0, 4),
    )


def integers(seed):
    """Every scale and zero point differs with the seed, and the first has a dead channel."""
    random = np.random.default_rng(seed)
    terms = {}
    for name in "xabpy":
        terms[f"{name}s"] = np.float32(random.uniform(0.02, 0.06))
        terms[f"{name}z"] = np.int8(seed * random.integers(-30, 30))
    w = random.integers(-127, 128, (4, 4, 3, 3), np.int8)
    w[0] *= min(seed, 1)
    return model_from(
        """g (int8[1,4,6,6] x) => (int8[] y) {
        r = DequantizeLinear(x, xs, xz)  f = DequantizeLinear<axis=0>(w, ws)
        c = Conv<pads=[1,1,1,1]>(r, f)  k = Relu(c)
        aq = QuantizeLinear(k, as, az)  a = DequantizeLinear(aq, as, az)  sum = Add(a, r)
        bq = QuantizeLinear(sum, bs, bz)  b = DequantizeLinear(bq, bs, bz)  m = GlobalAveragePool(b)
        pq = QuantizeLinear(m, ps, pz)  p = DequantizeLinear(pq, ps, pz)  gated = Mul(b, p)
        y = QuantizeLinear(gated, ys, yz) }""",
        w=w,
        ws=np.float32(random.uniform(0.001, 0.002, 4)),
        **terms,
    )


def joined(seed):
    """Its Concat has the scale of one part or the other, and its nodes have other names."""
    scales = np.roll(np.float32([0.02, 0.05]), seed)
    return model_from(
        f"""g (int8[2,4] a, int8[2,4] b, int64[2] rows) => (int8[] y) {{
        p = DequantizeLinear(a, first, z)  q = DequantizeLinear(b, second, z)
        c = Concat<axis=0>(p, q)  all{seed} = QuantizeLinear(c, larger, z)
        [picks{seed}] y = Gather(all{seed}, rows) }}""",
        first=scales[0],
        second=scales[1] + seed // 2 * np.float32(0.01),
        larger=max(scales[0], scales[1] + seed // 2 * np.float32(0.01)),
        z=np.int8(-128),
    )


def generated(model, folder, *options):
    folder.mkdir()
    etch("compile", saved(model, folder), "-o", folder, "--name=net", OPTION, *options)
    code = {path.name: path.read_text() for path in folder.glob("net*.*[hp]")}
    return code, (folder / "net.weights").read_bytes()


@pytest.mark.parametrize("target", ["host", "cortex-m4"])
@pytest.mark.parametrize("trained", [floats, integers])
def test_training_changes_the_file_and_none_of_the_code(tmp_path, trained, target):
    code, file = generated(trained(0), tmp_path / "0", f"--target={target}")
    for seed in (1, 2):
        other_code, other = generated(trained(seed), tmp_path / str(seed), f"--target={target}")
        assert len(code) == 4 and other_code == code and other != file
    magic, version, checksum, size = struct.unpack_from("<8sIIQ", file)
    assert (magic, version, checksum, size) == (b"etch.wts", 1, zlib.crc32(file[16:]), len(file))


def test_the_fingerprint_ignores_names_and_which_part_of_a_concat_is_larger(tmp_path):
    files = [generated(joined(seed), tmp_path / str(seed))[1] for seed in range(3)]
    assert len({file[24:32] for file in files}) == 1 and len(set(files)) == 3


def test_a_built_library_comes_with_its_file(tmp_path):
    options = ["--target=portable", "--package=library", "--flag=-O0"]
    code, file = generated(joined(0), tmp_path / "library", *options)
    assert f"NET_WEIGHTS_FINGERPRINT {int.from_bytes(file[24:32], 'little'):#x}" in code["net.h"]


def test_the_results_are_those_of_linked_weights(tmp_path):
    check(floats(1), tmp_path, {"x": noise(1, 2, 6, 6)}, OPTION, "--flag=-O0")
    x = {"x": np.random.default_rng(0).integers(-128, 128, (1, 4, 6, 6), np.int8)}
    ways = ["--target=portable", "--flag=-O0"]
    [linked] = run(integers(1), tmp_path, x, *ways)
    assert len(np.unique(linked)) > 20
    np.testing.assert_array_equal(run(integers(1), tmp_path, x, OPTION, *ways)[0], linked)


def retrained(path):
    """With its classes in reverse order, and another scale for its scores."""
    model = onnx.load(path)
    scale = model.graph.node[-1].input[1]
    for tensor in model.graph.initializer:
        value = numpy_helper.to_array(tensor)
        if 10 in value.shape:
            value = np.flip(value, value.shape.index(10))
        value = value * np.float32(1.5) if tensor.name == scale else value
        tensor.CopyFrom(numpy_helper.from_array(value, tensor.name))
    return model


FIRMWARE = """
#include "first/net.cpp"
#include "platform.hpp"

alignas(NET_WEIGHTS_ALIGNMENT) unsigned char partition[2 * NET_WEIGHTS_BYTES];
unsigned char arena[NET_ARENA_BYTES] NET_ARENA_ATTRIBUTES;

int harness_main() {
  std::int8_t image[64];
  std::uint32_t sent[2];
  platform::read(image, sizeof image);
  while (platform::read(sent, sizeof sent) && platform::read(partition + sent[0], sent[1])) {
    struct { int checked, ran; float scale; std::int8_t scores[12]; } answer{};
    answer.checked = net_check_weights(partition + sent[0], sent[1]).code;
    if (answer.checked != 7) answer.ran = net_run(arena, partition, image, answer.scores).code;
    if (answer.checked == 0) answer.scale = net_%s_scaling(partition).scale;
    platform::write(&answer, sizeof answer);
  }
  return 0;
}
"""


@needs_cortex_m
def test_one_image_runs_two_files_and_refuses_the_rest(tmp_path):
    models = {"first": onnx.load(DIGITS), "second": retrained(DIGITS), "other": integers(1)}
    files = [generated(m, tmp_path / name, "--target=cortex-m4")[1] for name, m in models.items()]
    (tmp_path / "main.cpp").write_text(FIRMWARE % models["first"].graph.output[0].name)
    m4 = TOOLCHAINS["cortex-m4"]
    program = Program(m4, m4["compilers"][0], "main.cpp", tmp_path, ["-Wno-psabi"])

    good = files[0]
    flipped = good[:-1] + bytes([good[-1] ^ 1])
    later = good[:8] + b"\2" + good[9:]
    sent = [(0, file) for file in (*files, later, good[:-1], good[:20], flipped, b"\xff" * 99)]
    image = np.random.default_rng(0).integers(-128, 128, (1, 1, 8, 8), np.int8)
    request = b"".join(struct.pack("<II", at, len(file)) + file for at, file in [*sent, (1, good)])
    status, response = program.run(image.tobytes() + request)
    answers = list(struct.iter_unpack("<iif12s", response))
    assert status == 0
    assert [each[:2] for each in answers] == [(0, 0)] * 2 + [(8, 8)] * 2 + [(7, 0)] * 5
    assert answers[1][2] == pytest.approx(1.5 * answers[0][2])
    for name, answer in zip(("first", "second"), answers, strict=False):
        inputs = {models[name].graph.input[0].name: image}
        [scores] = run(models[name], tmp_path, inputs, "--target=portable", "--flag=-O0")
        assert answer[3][:10] == scores.tobytes()
    assert answers[0][3] != answers[1][3]
