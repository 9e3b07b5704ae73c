"""etch.quantise, whose checks run in the environment that has ONNX Runtime."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import BUILD, ETCH, ROOT

PEER = BUILD / "peer/bin/python"
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT / "python"), "ETCH_COMMAND": str(ETCH)}


@pytest.mark.skipif(not PEER.exists(), reason="./dev test installs ONNX Runtime")
@pytest.mark.parametrize(
    "check",
    [
        "more_accurate_than_quantize_static",
        "every_layer_runs_in_integers",
        "keywords_choose_the_types",
        "recurrent_weights_and_states",
        "a_least_ratio_widens_only_the_worst",
        "a_least_ratio_leaves_states_alone",
        "a_power_spectrum_stays_in_float",
        "results_stay_finite",
        "each_part_of_an_output_is_kept",
        "no_file_is_lost",
        "layers_take_the_types_that_are_given",
        "scales_pin_an_input",
        "a_metric_is_kept_at_least_cost",
        "the_report_has_every_layer",
        "weights_are_rounded_against_their_inputs",
        "uneven_channels_are_equalised",
        "calibration_takes_any_lengths_and_masks",
        "memory_does_not_grow_with_the_samples",
        "the_walk_through_runs",
        "random_numbers_are_not_noise",
        "names_reach_into_subgraphs",
        "bad_input_is_named",
    ],
)
def test_quantise(check, tmp_path):
    script = Path(__file__).with_name("quantiser_checks.py")
    subprocess.run([PEER, script, check], cwd=tmp_path, env=ENVIRONMENT, check=True)


def test_a_missing_extra_is_named():
    script = "import sys, etch; sys.modules['onnxruntime'] = None; etch.quantise"
    done = subprocess.run([sys.executable, "-c", script], env=ENVIRONMENT, capture_output=True)
    assert b"etch.quantise needs onnxruntime: pip install" in done.stderr
