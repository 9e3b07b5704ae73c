"""The sweep of the cores draws every kind of layer, and finds each one's cost in a shared build."""

import json
import os
import subprocess

from support import BUILD, ETCH, ROOT, needs_cortex_m


@needs_cortex_m
def test_each_layer_of_the_sweep_has_a_cost_of_its_own(tmp_path):
    # C builds fastest. Its kernels are plain loops, so none comes in under half of its limit.
    options = ["--target=cortex-m4", "--language=c", "--flag=-O1", "--count=55"]
    command = [BUILD / "peer/bin/python", ROOT / "bench/sweep.py", f"--etch={ETCH}", *options]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tools")}
    subprocess.run([*command, f"--json={tmp_path}/costs.json"], check=True, env=environment)
    costs = json.loads((tmp_path / "costs.json").read_text())
    assert len({each["layer"].split(":")[0] for each in costs}) >= 50
    assert [each for each in costs if not 0 < each["limit"] < 2 * each["cost"]] == []
