"""--port, with each thing that can go wrong on a serial line, against QEMU and against Renode."""

import fcntl
import json
import os
import time

import numpy as np
import pytest
from boards import Line, changing, firmware, start_qemu, start_renode
from support import CORTEX_M, etch, model_from, noise, saved

pytestmark = CORTEX_M
# It has a state, so a call that was made twice, or not at all, shows in every later answer.
TEXT = """g (float[1,200] x, float[1,150] total) => (float[1,150] y, float[1,150] next) {
    product = MatMul(x, w)  next = Add(total, product)  y = Softmax(next) }"""
OPTIONS = ["--state=total=next"]
W = noise(200, 150) / 20
X = noise(3, 1, 200)
HEADER = 32
PUT, CALL = 2, 4


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    powers = np.exp(np.cumsum(X @ W, 0))
    np.savez(folder / "data.npz", x=X, y=powers / powers.sum(-1, keepdims=True))
    return saved(model_from(TEXT, w=W), folder)


@pytest.fixture(scope="module", params=["qemu", "renode"])
def start(request, model):
    board, emulator = ("mps2", start_qemu) if request.param == "qemu" else ("stm32f4", start_renode)
    program = firmware(board, model, model.parent, "--language=c", *OPTIONS)
    lines = []

    def started(afresh=False):
        if afresh:
            lines.pop().close()
        elif not lines:
            lines.append(Line(*emulator(program)))
        return lines[0] if lines else None

    yield started
    for line in lines:
        line.close()


@pytest.fixture
def line(start):
    start().mend()
    return start()


def verify(model, line, *more, status=0):
    data = ["--data", model.parent / "data.npz"]
    return etch("verify", model, *data, *OPTIONS, "--port", line.port, *more, status=status)


def bench(model, line, *more, status=0):
    return etch("bench", model, *OPTIONS, "--port", line.port, "--json", *more, status=status)


def test_verify_and_bench(model, line):
    assert verify(model, line).stdout.startswith("ok")
    # The second run starts from a fresh state.
    assert verify(model, line, "--target=cortex-m4", "--language=c").stdout.startswith("ok")
    report = json.loads(bench(model, line, "--clock=16").stdout)
    assert report["microseconds"] == report["measured_cycles"] / 16
    assert report["cycles"] > 30000 and 0 < report["stack_bytes"] < 512
    busiest = max(report["layers"], key=lambda layer: layer["measured_cycles"])
    assert busiest["multiply_accumulates"] == 30000


@pytest.mark.parametrize("direction", ["outward", "inward"])
@pytest.mark.parametrize(
    "change",
    [lambda byte: b"", lambda byte: bytes([byte ^ 4]), lambda byte: b"log\n" + bytes([byte])],
    ids=["lost", "damaged", "text"],
)
def test_a_bad_byte_is_recovered_from(model, line, direction, change):
    # These fall in headers and in payloads, in each of the three calls.
    positions = {0, 150, 450, 1520, 2100} if direction == "inward" else {0, 650, 1100, 2400, 3500}
    setattr(line, direction, fault := changing(positions, change))
    assert verify(model, line).stdout.startswith("ok")
    assert fault.done == len(positions)


@pytest.mark.parametrize("start", ["qemu"], indirect=True)
def test_a_line_that_is_slower_than_its_baud_rate(model, line):
    sent = []

    def slowly(data):
        sent.append(len(data))
        time.sleep(len(data) / 1200)
        return data

    line.outward = slowly
    assert verify(model, line).stdout.startswith("ok")
    # A few messages were repeated, and then etch learnt to wait.
    assert sum(sent) < 3 * X.nbytes


def test_a_repeated_request_is_done_once(model, line):
    repeated = []

    def with_second_copy(data):
        if len(data) < HEADER or data[3] not in (PUT, CALL):
            return data
        repeated.append(data[3])
        # A put's second copy is damaged, and must not replace the first.
        return data + (data if data[3] == CALL else data[:-1] + bytes([data[-1] ^ 0x40]))

    line.outward = with_second_copy
    assert verify(model, line).stdout.startswith("ok")
    assert repeated.count(CALL) >= 3 and PUT in repeated


def test_a_reset_in_a_call_is_an_error_and_the_next_run_works(model, line):
    verify(model, line)
    line.send(b"!rst")
    said = bench(model, line, status=1).stderr
    assert "was reset during a call" in said and "boot 1.0" in said
    assert verify(model, line).stdout.startswith("ok")


def test_a_fault_in_a_call_is_an_error(model, line, start):
    verify(model, line)
    line.send(b"!flt")
    began = time.monotonic()
    said = bench(model, line, "--timeout=1", status=1).stderr
    start(afresh=True)
    assert "did not finish a call" in said and "bad pointer" in said and "--timeout" in said
    assert time.monotonic() - began < 60


def test_a_wrong_baud_rate_is_an_error(model, line):
    said = verify(model, line, "--baud=57600", status=1).stderr
    assert "no answer" in said and "57600 baud" in said and "--baud" in said
    assert verify(model, line).stdout.startswith("ok")


def test_a_busy_port_is_an_error(model, line):
    with open(os.open(line.port, os.O_RDWR | os.O_NOCTTY), "rb") as monitor:
        fcntl.flock(monitor, fcntl.LOCK_EX)
        assert "is busy" in verify(model, line, status=1).stderr


def test_another_model_is_an_error(model, line, tmp_path):
    retrained = W.copy()
    retrained[7, 7] += 1
    other = saved(model_from(TEXT, w=retrained), tmp_path)
    assert "holds another model" in bench(other, line, status=1).stderr
    said = verify(model, line, "--yield", status=1).stderr
    assert "--language c\n" in said and "--language c --yield\n" in said
