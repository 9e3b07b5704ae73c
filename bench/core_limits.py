"""About the least that each unit of work can cost on a core: in cycles, or on Hexagon in packets.

These come from the cores' instruction timings, not from etch's kernels. A layer's limit is the sum
of its amounts of work times these.
"""

Work = dict[str, float]

CORES = ("cortex-m0", "cortex-m4", "cortex-m55", "hexagon")

# The Cortex-M0 does floats in software. Hexagon does them on its scalar unit.
LIMITS: dict[str, tuple[float, float, float, float]] = {
    # A multiply-accumulate. With a single row or a depthwise layer, it needs a load of its own.
    "int8 product": (4, 1, 0.15, 0.05),
    "int8 unshared product": (5, 1.5, 0.8, 0.05),
    "int16 product": (5, 1.3, 0.3, 0.1),
    "int16 unshared product": (6, 2, 0.8, 0.1),
    "float product": (150, 2.5, 0.55, 0.6),
    "float unshared product": (150, 3.2, 0.8, 1),
    # A load or a store of one element, beside its neighbours.
    "int8 access": (1, 0.4, 0.125, 0.02),
    "int16 access": (2, 0.75, 0.25, 0.04),
    "float access": (2, 1.25, 0.5, 0.5),
    # The same where the next element lies elsewhere, or comes from a table.
    "scattered access": (3, 2, 1, 0.5),
    # An addition, a product or a comparison.
    "int8 operation": (2, 0.5, 0.125, 0.02),
    "int16 operation": (2, 1, 0.25, 0.04),
    "float operation": (70, 1, 0.5, 0.5),
    "float division": (400, 14, 14, 7),
    # Such as exp or tanh: a reduction of the range and a polynomial.
    "float function": (1500, 30, 10, 12),
    # A 32-bit sum is scaled, rounded and saturated.
    "requantisation": (25, 7, 2.5, 0.25),
}


def limit_of(work: Work, core: str) -> float:
    return sum(amount * LIMITS[unit][CORES.index(core)] for unit, amount in work.items())
