"""Generates C, and calls it through any compiler that can make a shared library."""

import ctypes
import re
import subprocess
from pathlib import Path

import numpy as np
from support import etch, model_from, noise, saved


class Result(ctypes.Structure):
    _fields_ = (("code", ctypes.c_int), ("where", ctypes.c_char_p))


def generated(model, folder, *options):
    etch("compile", saved(model, folder), "-o", folder, "--name=net", "--language=c", *options)
    return folder / "net.c"


def called(compiler, folder, inputs, like):
    """The outputs of what was generated in `folder`, which have the types and shapes of `like`."""
    library = folder / f"{Path(compiler[0]).name}.so"
    command = [*compiler, "-shared", "-fPIC", "net.c", "-o", library, "-lm"]
    subprocess.run(command, cwd=folder, check=True)
    [size] = re.findall(r"ARENA_BYTES (\d+)", (folder / "net.h").read_text())
    outputs = [np.zeros_like(each) for each in like]
    arrays = [np.full(int(size) + 1, 0xA5, np.uint8), *inputs.values(), *outputs]
    run = ctypes.CDLL(library).net_run
    run.restype = Result
    assert run(*(ctypes.c_void_p(each.ctypes.data) for each in arrays)).code == 0
    return outputs


def every_integer_layer():
    """A model with each kind of layer on int8 or int16, and inputs for it."""
    random = np.random.default_rng(0)
    constants = {"slopes": noise(6, 1, 1), "gain": noise(7), "sizes": np.array([1, 6, 9, 11])}
    lines, outputs = [], []

    def terms(name, scale, zero):
        constants.update({f"{name}_s": np.float32(scale), f"{name}_z": zero})
        return f"{name}_s, {name}_z"

    def real(name, scale, zero):
        lines.append(f"{name} = DequantizeLinear({name}_q, {terms(name, scale, zero)})")

    def weights(name, shape, zero=0):
        constants[f"{name}_q"] = random.integers(-128, 128, shape, np.int8)
        real(name, 0.004, np.int8(zero))

    def layer(call, scale, zero):
        name = f"y{len(outputs)}"
        outputs.append(f"{zero.dtype}[] {name}_q")
        lines.append(f"{name} = {call}")
        lines.append(f"{name}_q = QuantizeLinear({name}, {terms(name, scale, zero)})")

    inputs = {
        "a_q": random.integers(-128, 128, (1, 6, 7, 7), np.int8),
        "b_q": random.integers(-32768, 32768, (1, 6, 7, 7), np.int16),
        "c_q": random.integers(-128, 128, (6, 2, 5), np.int8),
    }
    real("a", 0.021, np.int8(-9))
    real("b", 9e-5, np.int16(300))
    real("c", 0.02, np.int8(4))
    weights("w", (10, 6, 3, 3))
    weights("uneven", (6, 1, 3, 3), zero=-70)
    for x, scale, zero in (("a", 0.05, np.int8(3)), ("b", 2e-4, np.int16(-50))):
        layer(f"Conv<pads=[1,1,1,1]>({x}, w)", 3 * scale, zero)
        layer(f'Resize<mode="linear">({x}, , , sizes)', scale, zero)
        layer(f"LayerNormalization({x}, gain, gain)", scale, zero)
        layer(f"PRelu({x}, slopes)", scale, zero)
        layer(f"AveragePool<kernel_shape=[2,3]>({x})", scale, zero)
        layer("Tanh(b)", scale / 4, zero)
        layer("Sub(a, b)", scale, zero)
        layer("Mul(a, b)", scale, zero)
    layer("Conv<group=6>(a, uneven)", 0.1, np.int8(0))
    layer("MatMul(a, a)", 0.2, np.int8(5))
    for name, gates, option in (("GRU", 3, 0), ("GRU", 3, 1), ("LSTM", 4, 0)):
        key = f"{name}{option}"
        weights(f"w{key}", (2, gates * 7, 5))
        weights(f"r{key}", (2, gates * 7, 7), zero=11)
        more = ", linear_before_reset=1" if option else ""
        call = f'{name}<hidden_size=7, direction="bidirectional"{more}>(c, w{key}, r{key})'
        layer(call, 0.008, np.int8(1))
    given = ", ".join(f"{x.dtype}{list(x.shape)} {name}" for name, x in inputs.items())
    text = f"g ({given}) => ({', '.join(outputs)}) {{ {' '.join(lines)} }}"
    return model_from(text, opset=21, **constants), inputs
