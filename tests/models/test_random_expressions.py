"""A fixed set of the statements that `./dev random --expressions` makes, and its own checks."""

from support import needs_cortex_m
from test_random_graphs import with_peer


def check(count, *options):
    words = [str(count), "--expressions", f"--batch={count}", *options]
    assert with_peer("-m", "random_graphs", *words) == f"{count} right, 0 failed, 0 refused\n"


def test_random_statements_match_numpy():
    check(30, "--flag=-O0")


@needs_cortex_m
def test_random_statements_match_numpy_on_a_cortex_m4():
    check(10, "--seed=100", "--target=cortex-m4")


SPOILT = """
import numpy as np
from random_graphs.expressions.statement import draw_statement

for seed in range(60):
    statement = draw_statement(seed, True)
    element, positions = statement.destination.element, statement.destination.positions
    memory = np.frombuffer(bytearray(statement.before + bytes(8)), np.uint8)
    elements = memory[: len(memory) // 8 * 8].view(element.stored)
    elements[positions] = element.to_stored(statement.result.values)
    fault = lambda: statement.fault(memory[:-8].tobytes())
    assert fault() is None, seed
    memory[0] ^= 1
    assert fault() == "it wrote outside its destination", seed
    last = positions.flat[-1]
    if element.kind == "float":
        elements[last] = 1 if np.isnan(elements[last]) else np.nan
    else:
        elements[last] ^= True
    assert fault().startswith("1 of"), seed
"""


def test_one_wrong_element_and_one_stray_write_are_seen():
    with_peer("-c", SPOILT)
