"""A microcontroller's FFT has its own twiddle factors, so its model stores none."""

import numpy as np
import pytest
from support import check, inspect, model_from, needs_cortex_m, noise


def stft(length, parts):
    return model_from(
        f"g (float[1,80,{parts}] x) => (float[] y) {{ y = STFT<onesided={2 - parts}>(x, hop, w) }}",
        hop=np.int64(8),
        w=noise(length),
    )


@pytest.mark.parametrize(
    ("length", "parts", "target", "has_table"),
    [
        (64, 1, "cortex-m4", False),
        (15, 2, "cortex-m0", False),
        (15, 1, "cortex-m4", True),  # a real frame of odd length
        (34, 1, "cortex-m4", True),  # a prime factor of 17
        (64, 1, "host", True),
    ],
)
def test_the_table_is_stored_only_where_it_is_read(tmp_path, length, parts, target, has_table):
    report = inspect(stft(length, parts), tmp_path, f"--target={target}")
    assert report["weight_bytes"] == 4 * length * (3 if has_table else 1)


@needs_cortex_m
@pytest.mark.parametrize(("parts", "options"), [(1, []), (2, ["--weights-at-run-time"])])
def test_a_transform_without_a_table_is_right(tmp_path, parts, options):
    check(stft(20, parts), tmp_path, {"x": noise(1, 80, parts)}, "--target=cortex-m4", *options)
