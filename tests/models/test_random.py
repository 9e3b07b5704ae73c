"""The distributions of the random operators. test_run_time_sizes.py covers seeding."""

import math

import numpy as np
import pytest
from support import failure, model_from, needs_cortex_m, refusal, run

COUNT = 40_000
MODEL = model_from(
    f"""g (float ratio, bool training, float[2, 4] logits) => (
        float[{COUNT}] uniform, double[{COUNT}] wide, float[{COUNT}] normal, float16[{COUNT}] like,
        bool[{COUNT}] coins, int64[2, {COUNT}] classes, float[{COUNT}] dropped,
        bool[{COUNT}] mask) {{
      uniform = RandomUniform<shape = [{COUNT}]>()
      wide = RandomUniformLike<dtype = 11, low = -3.0, high = 5.0>(uniform)
      normal = RandomNormal<shape = [{COUNT}], mean = 2.0, scale = 0.5, seed = 7.0>()
      like = RandomNormalLike<dtype = 10>(uniform)
      coins = Bernoulli<dtype = 9>(uniform)
      classes = Multinomial<sample_size = {COUNT}, dtype = 7>(logits)
      dropped, mask = Dropout(normal, ratio, training)
    }}"""
)
SHARES = np.float32([[0.1, 0.2, 0, 0.7], [0.5, 0.25, 0.25, 0]])
with np.errstate(divide="ignore"):
    INPUTS = {"ratio": np.float32(0.25), "training": np.array(True), "logits": np.log(SHARES) + 90}
# Five standard errors of a share or a correlation.
LIMIT = 5 / math.sqrt(COUNT)


def assert_uniform(values):
    assert values.min() >= 0 and values.max() <= 1
    assert abs(np.sort(values) - np.linspace(0, 1, len(values))).max() < LIMIT / 2


def normal_quantiles(values):
    return np.array([(1 + math.erf(value / math.sqrt(2))) / 2 for value in values.tolist()])


def test_distributions(tmp_path):
    uniform, wide, normal, like, coins, classes, dropped, mask = run(MODEL, tmp_path, INPUTS)
    assert (wide.dtype, like.dtype, coins.dtype) == (np.float64, np.float16, bool)
    samples = [uniform, (wide + 3) / 8, normal_quantiles((normal - 2) * 2), normal_quantiles(like)]
    for values in samples:
        assert_uniform(values)
    neighbours = [np.roll(uniform, lag) for lag in (1, 2, 16, 4096)]
    correlations = np.corrcoef(samples + neighbours)
    assert abs(correlations - np.eye(len(correlations))).max() < LIMIT

    assert abs(coins[uniform > 0.5].mean() - 0.75) < LIMIT
    found = np.array([np.bincount(row, minlength=4) / COUNT for row in classes])
    assert abs(found - SHARES).max() < LIMIT / 2 and not found[SHARES == 0].any()
    assert abs(mask.mean() - 0.75) < LIMIT / 2
    np.testing.assert_allclose(dropped, normal * mask / 0.75, 1e-6)


def test_dropout_outside_training_ignores_its_ratio(tmp_path):
    results = run(MODEL, tmp_path, INPUTS | {"ratio": np.float32(1), "training": np.array(False)})
    np.testing.assert_array_equal(results[-2], results[2])
    assert results[-1].all()


@pytest.mark.parametrize(
    ("changed", "words"),
    [({"ratio": np.float32(1)}, "below 1"), ({"logits": SHARES * np.nan}, "classes")],
)
def test_impossible_chances_are_errors(tmp_path, changed, words):
    assert words in failure(MODEL, tmp_path, INPUTS | changed)


def test_integers_are_refused(tmp_path):
    model = model_from("g (int32[2] x) => (y) { y = RandomNormalLike(x) }")
    assert "has to be floating" in refusal(model, tmp_path)


@needs_cortex_m
def test_each_round_of_a_loop_draws_anew_and_alike_on_every_core(tmp_path):
    model = model_from(
        """g () => (float[3, 21] y) {
          y = Loop(three, "") <body = b (i, c) => (c, u) { u = RandomUniform<shape = [21]>() }>
        }""",
        three=3,
    )
    [on_host] = run(model, tmp_path, {})
    assert len(np.unique(on_host)) == on_host.size
    np.testing.assert_array_equal(run(model, tmp_path, {}, "--target", "cortex-m4")[0], on_host)
