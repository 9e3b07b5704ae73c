"""The operators whose data decides how many elements they give."""

import numpy as np
from support import UNDER_ASAN, assert_outputs, failure, inspect, model_from, noise, run

SELECTIONS = """
g (float[n, 3] x, bool[n] keep, int64[1] k) => (
    int64[2, a] where, float[b, 3] kept, float[c] flat, float[d, 3] top, int64[d, 3] top_at,
    float[n, 2] low, int64[n, 2] low_at, float[e] values, int64[e] first, int64[f] inverse,
    int64[e] repeats, float[h, 3] rows, int64[h] row_first, int64[n] row_inverse) {
  where = NonZero(x)
  kept = Compress<axis = 0>(x, keep)
  flat = Compress(x, keep)
  top, top_at = TopK<axis = 0>(x, k)
  low, low_at = TopK<largest = 0>(x, two)
  values, first, inverse, repeats = Unique<sorted = 0>(x)
  rows, row_first, row_inverse = Unique<axis = 0>(x)
}"""


def selections_of(x, keep, k):
    top_at = np.argsort(-x, 0, kind="stable")[:k]
    low_at = np.argsort(x, 1, kind="stable")[:, :2]
    values, first, inverse, repeats = np.unique(x.ravel(), True, True, True)
    as_found = np.argsort(first)
    rows, row_first, row_inverse = np.unique(x, True, True, axis=0)
    return [
        *(np.stack(np.nonzero(x)), x[keep], np.compress(keep, x)),
        *(np.take_along_axis(x, top_at, 0), top_at, np.take_along_axis(x, low_at, 1), low_at),
        *(values[as_found], first[as_found], np.argsort(as_found)[inverse], repeats[as_found]),
        *(rows, row_first, row_inverse.ravel()),
    ]


def test_selections_at_every_size(tmp_path):
    model = model_from(SELECTIONS, two=[2])
    for n, k, spread in [(0, 0, 1), (1, 1, 1), (7, 3, 0), (24, 24, 0.6), (24, 5, 1000)]:
        x = np.round(noise(n, 3) * spread) + np.float32(0)
        keep = noise(n) * spread > 0
        inputs = {"x": x, "keep": keep, "k": np.array([k])}
        results = run(model, tmp_path, inputs, "--max", "n=24", *UNDER_ASAN)
        assert_outputs(model, results, selections_of(x, keep, k))

    too_few = inputs | {"x": x[:4], "keep": keep[:4]}
    assert "the axis's extent, n" in failure(model, tmp_path, too_few, "--max", "n=24", *UNDER_ASAN)


def test_suppression(tmp_path):
    model = model_from(
        """g (float[2, 30, 4] boxes, float[2, 3, 30] scores, int64[1] most, float[1] overlap)
            => (int64[a, 3] corners, int64[b, 3] centres, int64[0, 3] none) {
          corners = NonMaxSuppression(boxes, scores, most, overlap, floor)
          sized = Abs(boxes)
          centres = NonMaxSuppression<center_point_box = 1>(sized, scores, four, overlap, floor)
          none = NonMaxSuppression(boxes, scores, zero, overlap, floor)
        }""",
        floor=np.float32([-0.3]),
        four=[4],
        zero=[0],
    )
    for most, overlap in [(0, 0.5), (1, 0.5), (5, 0), (2**40, 0.2), (30, 1)]:
        inputs = {
            "boxes": noise(2, 30, 4),
            "scores": noise(2, 3, 30),
            "most": np.array([most]),
            "overlap": np.float32([overlap]),
        }
        wanted = [
            suppressed(inputs["boxes"], inputs["scores"], most, overlap),
            suppressed(as_corners(abs(inputs["boxes"])), inputs["scores"], 4, overlap),
            np.zeros((0, 3), np.int64),
        ]
        assert_outputs(model, run(model, tmp_path, inputs, *UNDER_ASAN), wanted)


def as_corners(boxes):
    centre, size = boxes[..., :2], boxes[..., 2:]
    return np.concatenate([centre - size / 2, centre + size / 2], -1)


def suppressed(boxes, scores, most, overlap):
    rows = []
    for batch, kind in np.ndindex(scores.shape[:2]):
        low, high = np.sort(boxes[batch].reshape(-1, 2, 2), 1).transpose(1, 0, 2)
        area = (high - low).prod(1)
        kept = []
        for box in np.argsort(-scores[batch, kind]):
            sides = np.minimum(high[kept], high[box]) - np.maximum(low[kept], low[box])
            shared = sides.clip(0).prod(1)
            clear = (shared / (area[kept] + area[box] - shared) <= overlap).all()
            if clear and scores[batch, kind, box] > -0.3 and len(kept) < most:
                kept.append(box)
        rows += [(batch, kind, box) for box in kept]
    return np.array(rows, np.int64).reshape(-1, 3)


def test_nan_is_not_zero_and_ranks_highest(tmp_path):
    model = model_from(
        """g (float[6] x) => (int64[1, a] where, int64[3] top, int64[b] first) {
          where = NonZero(x)
          values, top = TopK(x, three)
          distinct, first = Unique(x)
        }""",
        three=[3],
    )
    x = np.float32([1, np.nan, -0.0, np.inf, np.nan, 0])
    results = [each.tolist() for each in run(model, tmp_path, {"x": x})]
    assert results == [[[0, 1, 3, 4]], [1, 4, 3], [2, 0, 3, 1]]


def test_a_constant_mask_gives_a_fixed_shape(tmp_path):
    model = model_from(
        "g (float[4, 2] x) => (float[a, 2] y) { y = Compress<axis = 0>(x, keep) }",
        keep=[True, False, True],
    )
    assert inspect(model, tmp_path)["tensors"][-1]["shape"] == [2, 2]
