"""Writes every case of one kind into one file, with its inputs and the oracles' answers.

usage: tflite_oracle.py FOLDER KIND [CASE...], in the oracles' environment
"""

import json
import sys
from pathlib import Path

import numpy as np
from tflite_builder import Builder, schema, trial_of
from tflite_cases import CASES


def main(folder, kind, *names):
    merged, answers, owners = Builder(kind), [], []
    for case in CASES:
        if case.kind != kind or (names and case.name not in names):
            continue
        trial = trial_of(case.name, case.build)
        alone = Builder(kind).add_case(case.name, case.build, trial)
        own = alone.run_micro() if case.is_micro else alone.run_litert()
        answers += own
        owners += [case.name] * len(own)
        merged.add_case(case.name, case.build, trial)
    Path(folder, "model.tflite").write_bytes(merged.bytes())
    Path(folder, "owners.json").write_text(json.dumps(owners))
    used = {code.builtinCode for code in merged.model.operatorCodes}
    operators = [name for name, code in vars(schema.BuiltinOperator).items() if code in used]
    Path(folder, "operators.json").write_text(json.dumps(operators))
    np.savez(Path(folder, "inputs.npz"), **merged.feeds)
    np.savez(Path(folder, "answers.npz"), *answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
