"""Pairs what `etch bench` measured with the work that `etch inspect` counts."""

import json
import math
from collections import Counter

from fit_costs.fit import Observation, Work
from fit_costs.measure import Report, Trial


def time_of(report: Report) -> float:
    return float(report["cycles" if "cycles" in report else "instructions"])


def work_by_layer(steps: list[Report]) -> dict[str, Work]:
    """`bench` reads its clock only after the steps that have names. So the time of any other step,
    such as a check on entry, is part of the next layer's."""
    layers = {}
    pending: Counter[str] = Counter()
    for step in steps:
        pending.update(step["time"])
        if step["name"]:
            layers[step["name"]] = dict[str, float](pending)
            pending.clear()
    return layers


def observe(trial: Trial) -> dict[str, list[Observation]]:
    """By resource. There are none if the trial was not measured, or was of another plan."""
    if (report := trial.stored()) is None:
        return {}
    work = json.loads(trial.ask("inspect", "--graph=cost").stdout)
    steps = work_by_layer(work["steps"])
    names = [layer["name"] for layer in report["layers"]]
    if (list(steps), work["ram_bytes"]) != (names, report["ram_bytes"]):
        print(f"{trial} is left out, since its plan has changed")
        return {}
    total = time_of(report)
    everything: Counter[str] = Counter()
    for step in work["steps"]:
        everything.update(step["time"])
    times = [Observation(trial.core, [dict(everything)], total)]
    for layer in report["layers"]:
        if (time := time_of(layer)) > 0:
            # A layer matters by its share of the model, but small ones show the cost of a call.
            weight = 0.2 + math.sqrt(time / total)
            times.append(Observation(trial.core, [steps[layer["name"]]], time, weight))
    stacks = {json.dumps(step["stack"]): step["stack"] for step in work["steps"]}
    code = report["flash_bytes"] - work["weight_bytes"]
    return {
        "time": times,
        "stack": [Observation(trial.core, list(stacks.values()), max(report["stack_bytes"], 64))],
        "code": [Observation(trial.core, [work["code"]], code)],
    }
