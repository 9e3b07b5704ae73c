"""Fits the cost model's rates to `etch bench`, and writes importer/cost/rates.inc.

Measurements are kept in build/costs, and are taken again when the library or the printers change.
"""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch

import numpy as np
import onnx

from fit_costs.fit import EXACT_TERM, Observation, Prior, Vector, cost, fit
from fit_costs.measure import CORES, FOLDER, LANGUAGES, ROOT, Trial
from fit_costs.observations import observe
from fit_costs.suite import suite

PRIORS = {
    "time": Prior(
        8,
        {"calls": 150, "products": 2, "weights": 0.2, "patch elements": 0.5, "elements": 30},
        term_pull=0.01,
        core_pull=0.02,
    ),
    # Only a model's deepest step shows, so the others are taken to be as deep as they may be.
    "stack": Prior(80, {"frame": 700, "steps": 3}, 0.05, 0.05, shortfall_weight=8),
    "code": Prior(300, {"each": 30, "repeated": 30, "shared": 600}, 0.02, 0.05, shortfall_weight=8),
}
# For models unlike any in the suite: a factor, and some bytes for the term that every model has.
SPARE = {
    "stack": (1.0, "any call: frame", {"c++": 250, "c": 220}),
    "code": (1.42, "any call: entry", {"c++": 600, "c": 900}),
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


def raise_unmeasured(rates: dict[str, Vector], observations: list[Observation]) -> None:
    """Where a core never had a term, puts its rate well above that of the cores that did."""
    seen = {(each.core, term) for each in observations for work in each.works for term in work}
    for term, rate in rates.items():
        is_measured = np.array([(core, term) in seen for core in CORES])
        if term != EXACT_TERM:
            rate[~is_measured] = np.maximum(rate[~is_measured], 1.6 * rate[is_measured].max())


def fitted(resource: str, language: str, observations: list[Observation]) -> dict[str, Vector]:
    if missing := set(CORES) - {each.core for each in observations}:
        raise SystemExit(f"nothing has been measured in {language} on {', '.join(sorted(missing))}")
    rates = fit(observations, PRIORS[resource])
    if resource in SPARE:
        raise_unmeasured(rates, observations)
        factor, common, more = SPARE[resource]
        rates = {term: rate * (1 if term == EXACT_TERM else factor) for term, rate in rates.items()}
        shortfalls = np.zeros(len(CORES))
        for each in observations:
            short = each.measured - max(cost(work, rates, each.core) for work in each.works)
            column = CORES.index(each.core)
            shortfalls[column] = max(shortfalls[column], short)
        # The fewer models a core was measured on, the less is known of it.
        counts = np.array([sum(each.core == core for each in observations) for core in CORES])
        rates[common] = rates[common] + shortfalls + more[language] * np.sqrt(counts.max() / counts)
    for core in CORES:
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
        # C takes only fixed shapes.
        languages = LANGUAGES[:1] if name.startswith("bounded") else LANGUAGES
        trials += [Trial(name, words, core, language) for core in CORES for language in languages]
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
            by_language.append(fitted(resource, language, [each for all in found for each in all]))
        lines += table_rows(resource, by_language)
    (ROOT / "importer/cost/rates.inc").write_text("\n".join(lines) + "\n")


main()
