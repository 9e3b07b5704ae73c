"""One table of calls, good and bad, gives the same statuses and results in C and in C++."""

import ctypes
import subprocess

import numpy as np
import pytest
from support import etch, model_from, noise, saved

OK, PAST_BOUND, INVALID, CANCELLED = 0, 2, 4, 6
LANGUAGES = {"c": ["gcc", "-std=c99", "net.c"], "c++": ["g++", "-std=c++17", "-I.", "net.cpp"]}
ROOM = 4096
Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)


class Result(ctypes.Structure):
    _fields_ = (("code", ctypes.c_int), ("where", ctypes.c_char_p))


class Yield(ctypes.Structure):
    _fields_ = (("call", Callback), ("self", ctypes.c_void_p))


class Firmware:
    """A compiled model, and one block of memory in which each call places its arguments."""

    def __init__(self, model, folder, language, options):
        folder = folder / language
        words = ["--name=net", "--target=portable", f"--language={language}", "--yield", *options]
        etch("compile", saved(model, folder.parent), "-o", folder, *words)
        subprocess.run(
            [*LANGUAGES[language], "-shared", "-fPIC", "-o", "net.so"], cwd=folder, check=True
        )
        self.library = ctypes.CDLL(folder / "net.so")
        self.memory = noise(6 * ROOM // 4).view(np.uint8)
        self.memory[ROOM : 2 * ROOM] = 0
        self.yields = 0

    def call(self, function, arena=0, state=ROOM, steps=(), tensors=(), stop_at=None):
        """The places are offsets into the block. Gives the status."""

        def count(_):
            self.yields += 1
            return self.yields == stop_at

        def at(offset):
            return ctypes.c_void_p(self.memory.ctypes.data + offset)

        self.yields = 0
        entry = getattr(self.library, f"net_{function}")
        entry.restype = Result
        arguments = [*map(ctypes.c_ssize_t, steps), Yield(Callback(count)), *map(at, tensors)]
        return entry(at(arena), at(state), *arguments).code

    def floats(self, offset, count):
        return self.memory[offset:].view(np.float32)[:count].copy()


X, G, Y, Z = (2 * ROOM + 256 * at for at in range(4))
STATEFUL = model_from(
    """g (float[4] x, float[4] g, float[4] total) => (float[] y, float[] z, float[] next) {
    shares = Softmax(x)  next = Add(shares, total)  y = Softmax(next)  z = Mul(y, g) }"""
)
# Each row is a call, its status, and its status with --io-in-arena.
CALLS = [
    ({"tensors": (X, G, Y, Z)}, OK, OK),
    ({"tensors": (X, X, Y, Z)}, OK, OK),
    ({"tensors": (X, G, X, Z)}, INVALID, OK),
    ({"tensors": (X, G, Y, Y + 12)}, INVALID, INVALID),
    ({"tensors": (X, G, Y, Y + 16)}, OK, OK),
    ({"tensors": (X, G, ROOM, Z)}, INVALID, INVALID),
    ({"tensors": (ROOM + 8, G, Y, Z)}, INVALID, INVALID),
    ({"tensors": (X, G, Y, Z), "state": 0}, INVALID, INVALID),
    ({"tensors": (X, G, Y, Z), "stop_at": 1}, CANCELLED, CANCELLED),
    ({"tensors": (X, G, Y, Z), "stop_at": 3}, CANCELLED, CANCELLED),
    ({"tensors": (X, G, Y, Z)}, OK, OK),
]


@pytest.mark.parametrize("in_arena", [False, True])
def test_pointers_overlaps_and_cancellations(tmp_path, in_arena):
    options = ["--state=total=next", *["--io-in-arena"] * in_arena]
    both = [Firmware(STATEFUL, tmp_path, language, options) for language in LANGUAGES]
    for call, *statuses in CALLS:
        for firmware in both:
            before = firmware.floats(ROOM, 4)
            assert firmware.call("run", **call) == statuses[in_arena], call
            assert np.array_equal(before, firmware.floats(ROOM, 4)) == (statuses[in_arena] != OK)
        np.testing.assert_allclose(*(each.floats(ROOM, 1024 + 256) for each in both), 1e-5)
    # Wherever in the arena a tensor is put, the two languages say the same of it.
    for offset in range(0, 128, 4):
        for tensors in ((offset, G, Y, Z), (X, offset, Y, Z), (X, G, offset, Z), (X, G, Y, offset)):
            in_c, in_cpp = (each.call("run", tensors=tensors) for each in both)
            assert in_c == in_cpp, tensors
            assert in_arena or offset > 0 or in_c == INVALID


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("output", [X, Y], ids=["in place", "apart"])
def test_a_cancelled_run_steps_can_be_repeated(tmp_path, language, output):
    model = model_from(
        """g (float[1,1,t] x) => (float[] y) {
        a = Conv<pads=[2,0]>(x, w)  b = CumSum(a, two)  y = Conv<pads=[2,0]>(b, w) }""",
        w=np.float32([[[1, 2, 3]]]),
        two=np.int64(2),
    )
    firmware = Firmware(model, tmp_path, language, ["--stream=x=2", "--chunk=2", "--max-chunk=8"])
    call = {"function": "run_steps", "steps": [8], "tensors": (X, output)}
    signal, results = np.arange(8 * 20, dtype=np.float32) % 5, []
    for stop_at, block in enumerate(signal.reshape(-1, 8), 1):
        firmware.memory[X : X + 32] = block.view(np.uint8)
        status = firmware.call(**call, stop_at=stop_at)
        assert status == CANCELLED or stop_at > 12
        assert status == OK or firmware.call(**call) == OK
        results += list(firmware.floats(output, 8))
    wanted = np.convolve(np.convolve(signal, [3, 2, 1]).cumsum(), [3, 2, 1])
    assert results == list(wanted[: len(signal)])
    assert firmware.call("run_steps", steps=[7], tensors=(X, Y)) == PAST_BOUND
    assert firmware.call("run_steps", steps=[8], tensors=(X, X + 4)) == INVALID
    assert firmware.call("run_steps", steps=[8], tensors=(0, Y)) == INVALID


def test_a_growing_cache_does_not_stop_the_yields(tmp_path):
    model = model_from(
        """g (float[1,4] x, float[past,4] cache) => (float[] y, float[] next) {
        next = Concat<axis=0>(cache, x)  a = Softmax<axis=0>(next)  b = MatMul(a, w)
        y = ReduceSum(b, first) }""",
        w=noise(4, 4),
        first=np.array([0]),
    )
    firmware = Firmware(model, tmp_path, "c++", ["--state=cache=next", "--max=past=8"])
    call = {"function": "run", "tensors": (X, Y)}
    assert firmware.call(**call) == OK and firmware.yields >= 3
    once = firmware.floats(Y, 4)
    firmware.memory[ROOM : 2 * ROOM] = 0
    firmware.memory[X : X + 16] ^= 1
    assert firmware.call(**call, stop_at=firmware.yields) == CANCELLED
    firmware.memory[X : X + 16] ^= 1
    assert firmware.call(**call) == OK and np.array_equal(firmware.floats(Y, 4), once)
