"""Holds examples/mfcc to its figures on the emulated Cortex-M0, measured as a custom operator."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from guides import Guide
from projects import shell
from support import etch, input_files, needs_cortex_m, run, saved

EXAMPLE = Path(__file__).parents[2] / "examples/mfcc/mfcc.hpp"
RATE, LENGTH, BANDS, COEFFICIENTS = 16000, 512, 40, 13
OPERATOR = """
template <class Y, class X, class Attributes>
etch::status custom_test_cepstrum(Y y, X x, const Attributes&, void*) {
  static cepstrum features;
  for (etch::index_t at = 0; at < x.extent(0); ++at) {
    features.take(etch::view<const std::int16_t, 512>(x.data() + 512 * at));
    etch::view<std::int16_t, 53> row(y.data() + 53 * at);
    etch::as_fixed(row) = etch::concat<0>(features.log_mel, features.mfcc);
  }
  return etch::status::ok;
}
"""


def speech(random):
    """Pulses or noise through three resonances, sometimes starting within the frame."""
    count = 8 * LENGTH
    source = random.standard_normal(count) * random.choice([1, 0.02, 0.001])
    source[:: random.integers(50, 200)] += 1
    delay = np.exp(-2j * np.pi * np.fft.rfftfreq(count))
    response = 1 / (1 - random.uniform(0, 0.97) * delay)
    for hertz in random.uniform([250, 900, 2400], [850, 2300, 3500]):
        pole = np.exp((2j * hertz - random.uniform(60, 200)) * np.pi / RATE)
        response /= (1 - pole * delay) * (1 - pole.conjugate() * delay)
    frame = np.fft.irfft(np.fft.rfft(source) * response)[random.integers(LENGTH) :][:LENGTH]
    frame[: random.choice([0, 0, random.integers(LENGTH - 8)])] = 0
    return frame / np.abs(frame).max()


def decibels_in_floats(pcm):
    window = np.hamming(LENGTH + 1)[:-1]
    power = np.abs(np.fft.rfft(pcm / 32768 * window)) ** 2
    edges = 700 * np.expm1(np.linspace(*np.log1p(np.array([20, 7600]) / 700), BANDS + 2))
    hertz = np.fft.rfftfreq(LENGTH, 1 / RATE)
    filters = [np.interp(hertz, edges[at : at + 3], [0, 1, 0]) for at in range(BANDS)]
    return 10 * np.log10(power @ np.transpose(filters))


def model_of(frames):
    header = '<ir_version: 10, opset_import: ["": 18, "test": 1]>'
    signature = f"g (int16[{frames},{LENGTH}] x) => (int16[{frames},{BANDS + COEFFICIENTS}] y)"
    return onnx.parser.parse_model(header + signature + "{ y = test.Cepstrum(x) }")


@pytest.fixture
def options(tmp_path):
    (tmp_path / "cepstrum.hpp").write_text(EXAMPLE.read_text() + OPERATOR)
    return ["--target=cortex-m0", f"--custom=test.Cepstrum={tmp_path}/cepstrum.hpp"]


@pytest.fixture(scope="module")
def pcm():
    random = np.random.default_rng(0)
    levels = np.repeat(32767 * 10 ** (-np.arange(0, 51, 5) / 20), 60)
    return np.int16([np.rint(speech(random) * level) for level in levels])


@needs_cortex_m
def test_features_match_the_float_ones_down_to_minus_50_decibels(pcm, options, tmp_path):
    (results,) = run(model_of(len(pcm)), tmp_path, {"x": pcm}, *options)
    log_mel, mfcc = np.split(results.astype(float), [BANDS], axis=1)
    wanted = decibels_in_floats(pcm)
    error = np.abs(log_mel / 512 * 10 * np.log10(2) - wanted)
    assert error[wanted >= wanted.max(1, keepdims=True) - 40].max() <= 0.5

    cosines = np.cos(np.outer(np.arange(BANDS) + 0.5, np.arange(COEFFICIENTS)) * np.pi / BANDS)
    cosines[:, 1:] *= np.sqrt(2)
    assert np.abs(mfcc - log_mel @ cosines / BANDS).max() <= 4


@needs_cortex_m
def test_a_frame_takes_at_most_160000_cycles(pcm, options, tmp_path):
    files = input_files({"x": pcm[-1:]}, tmp_path)
    report = etch("bench", saved(model_of(1), tmp_path), *files, *options, "--json")
    assert json.loads(report.stdout)["cycles"] <= 160_000


@needs_cortex_m
def test_the_firmware_runs_and_links_no_floating_point_routine(tmp_path):
    guide = Guide("guide-signal.md", "mfcc", tmp_path)
    printed = guide.follow()
    loud, quiet = (np.int32(line.split()) for line in re.findall("MFCCs:(.*)", printed))
    assert abs(loud[0] - quiet[0] - 16) <= 1 and list(loud[1:]) == list(quiet[1:])

    symbols = shell("arm-none-eabi-nm", guide.folder / "build/mfcc.elf")
    assert " main" in symbols
    assert not re.search(r"__aeabi_(c?[fd]|u?[il]2[fd])|__\w*[sd]f", symbols)
