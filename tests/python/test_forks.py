"""Models in the children of a fork, as multiprocessing makes its workers."""

import multiprocessing
import os
import threading

import etch
import numpy as np
import pytest
from support import CORTEX_M, ETCH, assert_same, model_from, needs_cortex_m, noise, saved

os.environ["ETCH_COMMAND"] = str(ETCH)
TOTAL = """g (float[2] x, float[2] total) => (float[2] y, float[2] next) {
    next = Add(total, x)  y = Identity(next) }"""
ONES = {"x": np.ones(2, np.float32)}


def in_children(work, count=1):
    """Calls work(0), work(1) and so on at once, each in a child. Each has to succeed in time."""
    context = multiprocessing.get_context("fork")
    children = [context.Process(target=work, args=(number,)) for number in range(count)]
    try:
        for child in children:
            child.start()
        for child in children:
            child.join(60)
        assert [child.exitcode for child in children] == [0] * count
    finally:
        for child in children:
            child.kill()


@pytest.mark.parametrize(
    "options",
    [{"threads": 2}, pytest.param({"target": "cortex-m4"}, marks=CORTEX_M)],
    ids=["threaded", "emulated"],
)
def test_each_process_gets_its_own_answers(tmp_path, options):
    rows = 512 if "threads" in options else 1
    w = noise(64, 64)
    dense = model_from(f"g (float[{rows},64] x) => (float[] y) {{ y = MatMul(x, w) }}", w=w)
    model = etch.compile(saved(dense, tmp_path), flag=["-O0"], **options)

    def work(number):
        for call in range(10):
            x = noise(rows, 64, seed=100 * number + call)
            assert_same(model.run({"x": x})[0], x @ w)

    def work_and_close(number):
        work(number)
        model.close()

    work(7)
    in_children(work_and_close, 3)
    work(8)
    assert model.inspect()["inputs"][0]["name"] == "x"


def totals(folder, **options):
    file = saved(model_from(TOTAL), folder)
    return etch.compile(file, state={"total": "next"}, language="c", flag=["-O0"], **options)


@needs_cortex_m
def test_an_emulated_state_stays_with_the_parent(tmp_path):
    model = totals(tmp_path, target="cortex-m4")

    def starts_from_zero(_):
        assert [model.run(ONES)[0][0] for _ in range(2)] == [1, 2]

    def needs_a_reset(number):
        with pytest.raises(etch.Error, match=r"state stayed in the process .* call reset\(\)"):
            model.run(ONES)
        model.reset()
        starts_from_zero(number)

    in_children(starts_from_zero)
    starts_from_zero(0)
    in_children(needs_a_reset)
    assert model.run(ONES)[0][0] == 3


def test_a_fork_waits_for_the_call_of_another_thread(tmp_path, monkeypatch):
    model = totals(tmp_path)
    plain_run, has_begun = model._program.run, threading.Event()

    def slow_run(*arguments):
        has_begun.set()
        threading.Event().wait(0.2)
        return plain_run(*arguments)

    def goes_on_from_that_call(_):
        assert model.run(ONES)[0][0] == 2

    monkeypatch.setattr(model._program, "run", slow_run)
    thread = threading.Thread(target=model.run, args=(ONES,))
    thread.start()
    has_begun.wait()
    in_children(goes_on_from_that_call)
    thread.join()
