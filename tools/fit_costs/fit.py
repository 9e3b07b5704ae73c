"""Finds the rates that best explain the measurements.

A rate is the product of three factors: one for the term, one for the core and the kind of number,
and one for that term on that core. The last two are drawn toward 1, so a core needs only enough
measurements to show how it differs from the others. The fit works in logarithms, which keeps rates
positive and makes errors relative.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.sparse import csr_array

from fit_costs.measure import CORES

Work = dict[str, float]
Vector = NDArray[np.float64]

EXACT_TERM = "any call: array bytes"  # its rate is 1
SHARPNESS = 30  # of the smooth maximum that stands for the deepest step


@dataclass(frozen=True)
class Observation:
    """`measured` is the cost of the costliest of `works`. Only the stack has more than one."""

    core: str
    works: list[Work]
    measured: float
    weight: float = 1


@dataclass(frozen=True)
class Prior:
    usual: float  # the rate of a term that nothing is known about
    by_quantity: dict[str, float] = field(default_factory=dict)  # the same, for certain quantities
    term_pull: float = 0.002  # how strongly a term is drawn toward that
    core_pull: float = 0.02  # and a core's rate toward the other cores'
    shortfall_weight: float = 1  # of an estimate that is too low, against one that is too high


def cost(work: Work, rates: dict[str, Vector], core: str) -> float:
    return float(sum(amount * rates[term][CORES.index(core)] for term, amount in work.items()))


def fit(observations: list[Observation], prior: Prior) -> dict[str, Vector]:
    """Each term's rate on each of CORES."""
    terms = sorted({term for each in observations for work in each.works for term in work})
    place = {term: index for index, term in enumerate(terms)}
    _, kinds = np.unique([term.split()[0] for term in terms], return_inverse=True)
    usual = np.log([prior.by_quantity.get(term.split(": ")[1], prior.usual) for term in terms])
    is_free = np.array([term != EXACT_TERM for term in terms])[:, None]

    rows = [(index, work) for index, each in enumerate(observations) for work in each.works]
    owners = np.array([index for index, _ in rows])
    cells = [
        (amount, row, place[term] * len(CORES) + CORES.index(observations[index].core))
        for row, (index, work) in enumerate(rows)
        for term, amount in work.items()
    ]
    amounts, *positions = zip(*cells, strict=True)
    matrix = csr_array((amounts, positions), (len(rows), len(terms) * len(CORES)), dtype=float)
    measured = np.array([each.measured for each in observations])
    weights = np.array([each.weight for each in observations])

    # The unknowns have a row for each term and each kind, and a first column for all cores.
    pulls = np.full((len(terms) + kinds.max() + 1, 1 + len(CORES)), prior.core_pull)
    pulls[:, 0] = prior.term_pull
    pulls[len(terms) :] = [1, *[0.002] * len(CORES)]

    def rates_of(unknowns: Vector) -> Vector:
        table = unknowns.reshape(pulls.shape)
        both = table[: len(terms)] + table[len(terms) + kinds]
        return np.asarray(np.exp((usual[:, None] + both[:, :1] + both[:, 1:]) * is_free))

    def loss(unknowns: Vector) -> tuple[float, Vector]:
        rates = rates_of(unknowns)
        costs = matrix @ rates.ravel()
        logs = np.log(costs / measured[owners])
        highest = np.full(len(observations), -np.inf)
        np.maximum.at(highest, owners, logs)
        shares = np.exp(SHARPNESS * (logs - highest[owners]))
        sums = np.bincount(owners, shares)
        errors = highest + np.log(sums) / SHARPNESS
        stakes = weights * np.where(errors < 0, prior.shortfall_weight, 1)
        slopes = (2 * stakes * errors / sums)[owners] * shares / costs
        by_rate = (matrix.T @ slopes).reshape(rates.shape) * rates * is_free
        by_term = np.column_stack([by_rate.sum(axis=1), by_rate])
        gradient = 2 * pulls * unknowns.reshape(pulls.shape)
        gradient[: len(terms)] += by_term
        np.add.at(gradient, len(terms) + kinds, by_term)
        return float(stakes @ errors**2 + pulls.ravel() @ unknowns**2), gradient.ravel()

    bounds = [(-8, 8)] * pulls.size
    options = {"maxiter": 1500}
    best = minimize(
        loss, np.zeros(pulls.size), jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return dict(zip(terms, rates_of(best.x), strict=True))
