"""Fits the cost model's rates to `etch bench`, and writes importer/cost/rates.inc.

Measurements are kept in build/costs, and each is taken again only if its model's code changes.
Where no measurement of a core has a term, its rate stays as it is. So one core, or one kind of
layer, can be fitted again without the rest.
"""

import argparse
import os
import re
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch

import numpy as np
import onnx
from numpy.typing import NDArray

from fit_costs.fit import EXACT_TERM, Observation, Prior, Vector, cost, fit
from fit_costs.measure import CORES, FOLDER, LANGUAGES, ROOT, Trial
from fit_costs.observations import observe
from fit_costs.suite import suite

TABLE = ROOT / "importer/cost/rates.inc"
# Quantities that only add a little to the cost of a kernel's products.
EXTRAS = (
    *(
        "weights",
        "patch elements",
        "4-bit products",
        "16-bit products",
        "float16 products",
        "products at a stride",
    ),
    *("products of spare rows", "products of spare columns", "products of other windows"),
)
PRIORS = {
    "time": Prior(
        8,
        {"calls": 150, "products": 2, "elements": 30, "frames": 100, "steps": 100, "groups": 50}
        | dict.fromkeys(EXTRAS, 0.3),
        term_pull=0.01,
        core_pull=0.02,
    ),
    # Only a model's deepest step shows, so the others are taken to be as deep as they may be.
    "stack": Prior(80, {"frame": 700, "steps": 3}, 0.05, 0.05, shortfall_weight=8),
    "code": Prior(300, {"each": 30, "repeated": 30, "shared": 600}, 0.02, 0.05, shortfall_weight=8),
}
# For models unlike any in the suite: a factor, and more bytes for the term that every model has.
SPARE = {
    "stack": ("any call: frame", {"c++": (1.0, 250), "c": (1.0, 220)}),
    "code": ("any call: entry", {"c++": (1.25, 3000), "c": (1.42, 900)}),
}


def ratios(observations: list[Observation], rates: dict[str, Vector], core: str) -> Vector:
    """Of the estimates to the measurements."""
    return np.array(
        [
            max(cost(work, rates, core) for work in each.works) / each.measured
            for each in observations
            if each.core == core
        ]
    )


def cores_with(term: str, seen: set[tuple[str, str]]) -> NDArray[np.bool_]:
    return np.array([(core, term) in seen for core in CORES])


def raise_unmeasured(rates: dict[str, Vector], seen: set[tuple[str, str]]) -> None:
    """Where a core never had a term, puts its rate well above that of the cores that did."""
    for term, rate in rates.items():
        is_measured = cores_with(term, seen)
        if term != EXACT_TERM:
            rate[~is_measured] = np.maximum(rate[~is_measured], 1.6 * rate[is_measured].max())


def present_rates(resource: str, language: str) -> dict[str, Vector]:
    rows = re.findall(rf'::{resource}, "(.*)", {{(.*)}}}}', TABLE.read_text())
    return {
        term: np.array(numbers.split(","), float).reshape(len(LANGUAGES), -1)[
            LANGUAGES.index(language)
        ]
        for term, numbers in rows
    }


def fitted(
    resource: str, language: str, observations: list[Observation], is_whole: bool
) -> dict[str, Vector]:
    """Only a fit of the whole suite can tell that a term is no longer in use, and drop it."""
    if not observations:
        return present_rates(resource, language)
    measured = [core for core in CORES if any(each.core == core for each in observations)]
    seen = {(each.core, term) for each in observations for work in each.works for term in work}
    rates = fit(observations, PRIORS[resource])
    if resource in SPARE:
        raise_unmeasured(rates, seen)
        common, by_language = SPARE[resource]
        factor, more = by_language[language]
        rates = {term: rate * (1 if term == EXACT_TERM else factor) for term, rate in rates.items()}
        shortfalls = np.zeros(len(CORES))
        for each in observations:
            short = each.measured - max(cost(work, rates, each.core) for work in each.works)
            column = CORES.index(each.core)
            shortfalls[column] = max(shortfalls[column], short)
        # The fewer models a core was measured on, the less is known of it.
        counts = np.array([sum(each.core == core for each in observations) for core in CORES])
        rates[common] = rates[common] + shortfalls + more * np.sqrt(counts.max() / counts.clip(1))
    for term, present in present_rates(resource, language).items():
        if term in rates or not is_whole:
            rates[term] = np.where(cores_with(term, seen), rates.get(term, present), present)
    for core in measured:
        found = np.percentile(ratios(observations, rates, core), [0, 5, 50, 95, 100])
        print(f"{resource:6}{language:4}{core:11}", *(f"{each:6.2f}" for each in found))
    return rates


def table_rows(resource: str, by_language: list[dict[str, Vector]]) -> list[str]:
    """A term that one language never had takes its rates from the other."""
    cpp, c = by_language
    rows = []
    for term in sorted(cpp | c):
        rates = [*(c | cpp)[term], *(cpp | c)[term]]
        numbers = ", ".join(f"{float(f'{rate:.3g}'):g}" for rate in rates)
        rows.append(f'{{Resource::{resource}, "{term}", {{{numbers}}}}},')
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev fit", description=__doc__)
    parser.add_argument(
        "patterns",
        nargs="*",
        default=["*"],
        help="measure only what matches, as '*-int8.cortex-m4.c++' does, and keep the rest",
    )
    parser.add_argument("--jobs", "-j", type=int, default=os.cpu_count())
    options = parser.parse_args()

    FOLDER.mkdir(parents=True, exist_ok=True)
    trials = []
    for name, (model, words) in suite().items():
        onnx.save(model, FOLDER / f"{name}.onnx")
        trials += [Trial(name, words, core, language) for core in CORES for language in LANGUAGES]
    chosen = [each for each in trials if any(fnmatch(str(each), p) for p in options.patterns)]
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(Trial.measure, chosen))
        observed = list(zip(trials, pool.map(observe, trials), strict=True))

    print("estimate / measured:   least     5% median    95%   most")
    lines = ["// Written by `./dev fit`. cost/rates.cpp names the columns."]
    for resource in PRIORS:
        by_language = []
        for language in LANGUAGES:
            found = [
                seen.get(resource, []) for trial, seen in observed if trial.language == language
            ]
            observations = [each for some in found for each in some]
            by_language.append(fitted(resource, language, observations, chosen == trials))
        lines += table_rows(resource, by_language)
    TABLE.write_text("\n".join(lines) + "\n")


main()
