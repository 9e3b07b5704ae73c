"""What a product needs of --language c: its options, any compiler, and MISRA C."""

import ctypes
import re
import subprocess

import numpy as np
import onnx
import pytest
from c_models import Result, called, every_integer_layer, generated
from onnx.reference import ReferenceEvaluator
from support import CLANG, ROOT, assert_outputs, check, model_from, needs, noise, run

C = ["--language=c", "--flag=-O0"]
GCC = ["gcc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O1"]
INLINED = ["-O3", "-fstrict-aliasing", "-DETCH_STEP=static inline __attribute__((always_inline))"]
DIGITS = ROOT / "examples/quantised/digits_int8.onnx"


@CLANG
def test_inlined_steps_may_use_the_same_bytes_for_other_types(tmp_path):
    rounds = " ".join(
        f"""s{at} = CumSum(f{at}, zero)  i{at} = Cast<to=6>(s{at})  t{at} = CumSum(i{at}, zero)
        r{at} = Gather(t{at}, order)  f{at + 1} = Cast<to=1>(r{at})"""
        for at in range(4)
    )
    model = model_from(
        f"g (float[4] f0) => (float[] f4) {{ {rounds} }}", zero=np.int64(0), order=[2, 0, 3, 1]
    )
    inputs = {"f0": np.float32([1, 2, 3, 4])}
    wanted = ReferenceEvaluator(model).run(None, inputs)
    # Whether a compiler makes use of a missing fence is a matter of luck, so they are counted too.
    order = re.findall(r"(step|fence)\w*\(frame\);", generated(model, tmp_path).read_text())
    assert len(order) > 8 and order == ["fence", "step"] * (len(order) // 2) + ["fence"]
    for compiler in ("gcc", "clang-19"):
        assert_outputs(model, called([compiler, *INLINED], tmp_path, inputs, wanted), wanted)


@pytest.mark.parametrize("parts", [1, 2])
def test_transforms_of_any_length(tmp_path, parts):
    lengths = [1, 2, 4, 7, 8, 30, 45, 64, 96, 98]
    nodes = " ".join(f"y{n} = DFT<axis=1>(x, n{n})" for n in lengths)
    model = model_from(
        f"g (float[2,98,{parts}] x) => ({', '.join(f'y{n}' for n in lengths)}) {{ {nodes} }}",
        **{f"n{n}": np.int64(n) for n in lengths},
    )
    x = noise(2, 98, parts)
    spectra = [np.fft.fft(x @ [1, 1j][:parts], n) for n in lengths]
    wanted = [np.float32(np.stack([each.real, each.imag], -1)) for each in spectra]
    assert "double" not in generated(model, tmp_path).read_text()
    assert_outputs(model, called(GCC, tmp_path, {"x": x}, wanted), wanted)


def test_powers_and_long_sums_stay_in_float(tmp_path):
    model = model_from(
        """g (float[6] x, float[6] e, float[300000] many) => (p, s) {
        p = Pow(x, e)  s = ReduceSum(many) }"""
    )
    inputs = {"x": np.float32([10, 2, -3, 9, 2, 0.5]), "e": np.float32([10, -20, 5, 0.5, 100, 30])}
    inputs["many"] = np.full(300000, 0.1, np.float32)
    powers = np.float32([1e10, 2**-20, -243, 3, 2.0**100, 2**-30])
    assert "double" not in generated(model, tmp_path).read_text()
    p, s = called(GCC, tmp_path, inputs, [powers, np.float32([0])])
    np.testing.assert_array_equal(p, powers)
    np.testing.assert_allclose(s, 30000, rtol=2e-5)


def test_results_whose_count_depends_on_the_data(tmp_path):
    model = model_from(
        """g (float[2,30,4] boxes, float[2,3,30] scores, int32[12,2] rows)
        => (kept, picked, at, turned, sorted, first, back, often, found, places) {
        kept = NonMaxSuppression(boxes, scores, most, overlap, floor)
        numbers = Gather<axis=1>(kept, two)  picked = Gather<axis=1>(boxes, numbers)
        at = NonZero(rows)  turned = Transpose(at)
        sorted, first, back, often = Unique<axis=0>(rows)
        found, places = Unique<sorted=0>(rows) }""",
        most=[6],
        overlap=np.float32([0.2]),
        floor=np.float32([0.7]),
        two=np.int64(2),
    )
    inputs = {"boxes": noise(2, 30, 4), "scores": noise(2, 3, 30).round(1)}
    inputs["rows"] = np.int32(noise(12, 2) * 1.5)
    wanted = run(model, tmp_path, inputs, "--target=portable", "--flag=-O0")
    assert 6 < len(wanted[0]) < 36
    assert_outputs(model, run(model, tmp_path, inputs, *C, "--flag=-fsanitize=address"), wanted)


SCALE = """enum { custom_neg_scratch = 24 };
static int custom_neg(etch_output y, etch_input x, const custom_neg_attributes* attributes,
                      void* scratch) {
  (void)attributes;
  memcpy(scratch, x.data, 24);
  for (ptrdiff_t at = 0; at < x.count; ++at) ((float*)y.data)[at] = -((float*)scratch)[at];
  return x.rank == 2 && x.shape[1] == 3 && y.count == 6 ? ETCH_OK : ETCH_INVALID_VALUE;
}
"""
SHIFT = """static int custom_acme_shift(etch_output y, etch_input absent, etch_input x,
                             const custom_acme_shift_attributes* given, void* scratch) {
  float by = (float)given->by_count * given->unit;
  for (ptrdiff_t at = 0; at < given->by_count; ++at) by += (float)given->by[at];
  for (ptrdiff_t at = 0; at < x.count; ++at) ((float*)y.data)[at] = ((const float*)x.data)[at] + by;
  return absent.data == NULL && scratch == NULL ? ETCH_OK : ETCH_INVALID_VALUE;
}
"""


def test_operators_written_in_c(tmp_path):
    model = model_from(
        """g (float[2,3] x) => (float[2,3] z) <float[2,3] n, float[2,3] y> {
        n = Neg(x)  y = acme.Shift<by=[1,2], unit=0.5>(, n)  z = acme.Shift<by=[10]>(, y) }"""
    )
    model.opset_import.add(domain="acme", version=1)
    (tmp_path / "scale.h").write_text(SCALE)
    (tmp_path / "shift.h").write_text(SHIFT)
    options = [f"--custom=Neg={tmp_path}/scale.h", f"--custom=acme.Shift={tmp_path}/shift.h"]
    generated(model, tmp_path, *options)
    x = noise(2, 3)
    assert_outputs(model, called(GCC, tmp_path, {"x": x}, [x]), [14 - x])
    assert_outputs(model, run(model, tmp_path, {"x": x}, *C, *options), [14 - x])

    # The importer cannot see this size, so the compiler has to object.
    (tmp_path / "shift.h").write_text("#define custom_acme_shift_scratch 8\n" + SHIFT)
    source = generated(model, tmp_path, *options)
    done = subprocess.run([*GCC, "-fsyntax-only", source], capture_output=True, text=True)
    assert done.returncode != 0 and "custom_acme_shift_scratch" in done.stderr


def test_the_busiest_weights_go_to_the_fast_flash(tmp_path):
    model = model_from(
        """g (float[1,2,16,16] x) => (y) {
        a = Conv<strides=[2,2]>(x, busy)  y = Conv(a, idle) }""",
        busy=noise(4, 2, 3, 3),
        idle=noise(1, 4, 7, 7),
    )
    source = generated(model, tmp_path, "--flash=.fast=800")
    subprocess.run([*GCC, "-c", source], cwd=tmp_path, check=True)
    listing = subprocess.check_output(["size", "-A", "net.o"], cwd=tmp_path, text=True)
    assert re.search(r"\.fast +288 ", listing)


def requantised(seed):
    """Another training of a model with every integer layer: new weights and zero points."""
    model, inputs = every_integer_layer()
    for tensor in model.graph.initializer:
        value = onnx.numpy_helper.to_array(tensor)
        if tensor.name.endswith("_q"):
            value = np.roll(value, seed)
        elif tensor.name.endswith("_s"):
            value = value * np.float32(1 + seed / 16)
        elif re.fullmatch(r"([abc]|y\d+)_z", tensor.name):
            value = value + value.dtype.type(seed)
        tensor.CopyFrom(onnx.numpy_helper.from_array(np.asarray(value), tensor.name))
    return model, inputs


def test_old_firmware_takes_new_weights_and_refuses_bad_files(tmp_path):
    files = []
    for seed in (1, 0):
        (folder := tmp_path / str(seed)).mkdir()
        generated(requantised(seed)[0], folder, "--weights-at-run-time")
        files.append(np.fromfile(folder / "net.weights", np.uint8))
    model, inputs = requantised(1)
    wanted = run(model, tmp_path, inputs, *C)
    new = files[0]
    assert_outputs(model, called(GCC, folder, {"weights": new, **inputs}, wanted), wanted)

    checker = ctypes.CDLL(folder / "gcc.so").net_check_weights
    checker.restype = Result

    def code(file, spoilt=None):
        copy = np.frombuffer(bytearray(file.tobytes()), np.uint8)
        if spoilt is not None:
            copy[spoilt] ^= 1
        return checker(ctypes.c_void_p(copy.ctypes.data), ctypes.c_size_t(copy.size)).code

    assert [code(new), code(new[:-1]), code(new, -1), code(new, 0), code(new, 24)] == [
        0,
        7,
        7,
        7,
        8,
    ]


def test_tiles_meet_borders_of_every_width(tmp_path):
    model = model_from(
        """g (float[2,3,11,6] x) => (a, b, c, d) {
        a = Conv<pads=[2,0,1,3], strides=[2,1], dilations=[1,2]>(x, w)
        b = Conv<pads=[1,1,1,1], group=13>(a, depthwise)
        c = Conv<pads=[4,4,4,4], group=3>(x, grouped)  d = MatMul(x, matrix) }""",
        w=noise(13, 3, 3, 2),
        depthwise=noise(13, 1, 3, 3),
        grouped=noise(15, 1, 2, 7),
        matrix=noise(6, 17),
    )
    check(model, tmp_path, {"x": noise(2, 3, 11, 6)}, *C, "--flag=-fsanitize=address")


def small_cnn():
    return model_from(
        """g (float[1,2,12,12] x) => (y, label) {
        c = Conv<pads=[1,1,1,1]>(x, w, b)  r = Relu(c)
        p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)
        d = Conv<group=8>(p, depthwise)  t = Tanh(d)  m = GlobalAveragePool(t)  f = Flatten(m)
        s = Gemm(f, dense)  y = Softmax(s)  label = ArgMax<axis=1>(s) }""",
        w=noise(8, 2, 3, 3),
        b=noise(8),
        depthwise=noise(8, 1, 3, 3),
        dense=noise(8, 5),
    )


def listener():
    return model_from(
        """g (float[1,64,1] x) => (y) {
        z = STFT(x, hop, window)  q = Mul(z, z)  e = ReduceSum<keepdims=0>(q, last)  l = Log(e)
        t = Transpose<perm=[1,0,2]>(l)  h = GRU<hidden_size=4>(t, w, r)  y = Sigmoid(h) }""",
        hop=np.int64(8),
        window=noise(16),
        last=[3],
        w=noise(1, 12, 9),
        r=noise(1, 12, 4),
    )


@needs("cppcheck", "cppcheck")
@pytest.mark.parametrize(
    "model, options",
    [
        (small_cnn, []),
        (lambda: onnx.load(DIGITS), ["--weights-at-run-time", "--schedule=chained"]),
        (listener, ["--stream=x=1"]),
    ],
    ids=["float", "int8", "stream"],
)
def test_misra_finds_only_the_deviations_that_the_manual_gives(tmp_path, model, options):
    manual = (ROOT / "docs/building.md").read_text().partition("## MISRA")[2]
    deviations = set(re.findall(r"^\| (\d+\.\d+) ", manual, re.MULTILINE))
    assert 0 < len(deviations) <= 5
    generated(model(), tmp_path, *options)
    command = "cppcheck -q --addon=misra --std=c99 --platform=unix32 -DETCH_RESTRICT= net.c"
    done = subprocess.run(command.split(), cwd=tmp_path, capture_output=True, text=True, check=True)
    found = set(re.findall(r"misra-c2012-(\d+\.\d+)", done.stderr))
    assert "11.5" in found, done.stdout + done.stderr
    assert found <= deviations, done.stderr
