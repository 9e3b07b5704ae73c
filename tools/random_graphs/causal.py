"""Steps along axis 2 that only a stream follows: causal work, as exporters spell it."""

from collections.abc import Callable

import numpy as np
import onnx
from onnx import helper

from random_graphs.draft import Draft, require


def body_of(text: str) -> onnx.GraphProto:
    return onnx.parser.parse_graph(text)


class Causal:
    def __init__(
        self, d: Draft, is_open: bool, stored: Callable[[str], str], layer: Callable[[str], str]
    ) -> None:
        self.d = d
        self.is_open = is_open
        self.stored = stored
        self.layer = layer  # a convolution with no padding

    def flat(self, x: str) -> str:
        """As (1, channels, time)."""
        d = self.d
        if len(d.shape(x)) == 3:
            return x
        y = d.add("Transpose", x, perm=[0, 1, 3, 2])
        return d.add("Reshape", y, d.constant([1, d.shape(x)[1] * d.shape(x)[3], -1]))

    def length(self, x: str) -> str:
        return self.d.add("Gather", self.d.add("Shape", x), self.d.constant(2))

    def border(self, x: str) -> str:
        d = self.d
        mode = d.pick("reflect", "reflect", "edge", "constant")
        most = 3 if self.is_open else d.pick(3, d.shape(x)[2] - 1)
        pads = d.constant([d.random.randint(0, most) for _ in range(2)])
        y = self.stored(d.add("Pad", x, pads, "", d.constant([2]), mode=mode))
        if d.chance(0.3):
            return y
        if len(d.shape(y)) == 3 and d.chance(0.5):
            y = self.layer(d.add("Unsqueeze", y, d.constant([3])))
            return d.add("Squeeze", y, d.constant([3]))
        return self.layer(y)

    def unfold(self, x: str) -> str:
        d = self.d
        x = self.flat(x)
        taps, gap, hop, start = d.pick(2, 3, 9), d.pick(1, 2), d.pick(1, 1, 2), d.pick(0, 0, 1)
        span = (taps - 1) * gap + 1
        require(d.shape(x)[2] > 2 * span + 9 * hop)
        end = d.add("Sub", self.length(x), d.constant(span - 1))
        starts = d.add("Range", d.constant(start), end, d.constant(hop))
        places = d.add(
            "Add", d.add("Unsqueeze", starts, d.constant([1])), d.constant(np.arange(taps) * gap)
        )
        if d.chance(0.6):
            return d.add("Gather", x, places, axis=2)
        y = d.add("Gather", x, d.add("Transpose", places), axis=2)
        return d.add("Transpose", y, perm=[0, 1, 3, 2])

    def overlap_add(self, x: str) -> str:
        """The channels are a frame's samples. At times the windows' sum divides the result."""
        d = self.d
        x = self.flat(x)
        _, size, frames = d.shape(x)
        hop = d.pick(1, 2, 3)
        require(hop < size <= 12)
        samples = d.add(
            "Add", d.add("Mul", self.length(x), d.constant([hop])), d.constant(size - hop)
        )
        places = (np.arange(frames)[:, None] * hop + np.arange(size)).ravel()
        way = "Col2Im" if self.is_open else d.pick("Col2Im", "ScatterND", "ScatterElements")

        def added(parts: str) -> str:
            if way == "Col2Im":
                image = d.add("Concat", d.constant([1]), samples, axis=0)
                y = d.add(way, parts, image, d.constant([1, size]), strides=[1, hop])
            else:
                updates = d.add(
                    "Reshape", d.add("Transpose", parts, perm=[0, 2, 1]), d.constant([-1])
                )
                indices = d.constant(places[:, None] if way == "ScatterND" else places)
                zeros = d.floats(np.zeros(places[-1] + 1))
                y = d.add(way, zeros, indices, updates, reduction="add")
            return d.add("Reshape", y, d.constant([1, 1, -1]))

        y = added(x)
        if frames >= 4 * size and d.chance(0.7):
            window = d.floats(np.abs(d.noise([1, size, 1])) + 0.5)
            weight = added(d.add("Expand", window, d.add("Shape", x)))
            is_folded = not self.is_open and d.chance(0.5)
            y = d.add("Div", y, d.floats(d.value(weight)) if is_folded else weight)
        return y

    def running_mean(self, x: str) -> str:
        d = self.d
        x = self.flat(x)
        steps = d.add("Range", d.constant(0), self.length(x), d.constant(1))
        count = d.add("Cast", d.add("Add", steps, d.constant(1)), to=onnx.TensorProto.FLOAT)
        sums = d.add("CumSum", x, d.constant(2))
        if not self.is_open and d.chance(0.4):
            return d.add("Mul", sums, d.floats(1 / d.value(count)))
        return d.add("Div", sums, count)

    def attention(self, x: str) -> str:
        d = self.d
        keys = self.flat(x)
        steps = d.shape(keys)[2]
        back, ahead = d.pick(1, 2, 7), d.pick(0, 0, 2)
        require(not self.is_open and steps > 2 * (back + ahead) + 4)
        later = np.arange(steps) - np.arange(steps)[:, None]
        is_seen = (later >= -back) & (later <= ahead)
        rows = d.add("Transpose", keys, perm=[0, 2, 1])
        scores = d.add("Div", d.add("MatMul", d.add("Tanh", rows), keys), d.floats(4))
        if d.chance(0.3):
            scores = d.add("Add", scores, d.floats(later * 0.25))
        low = d.pick(-np.inf, -1e9, -1e4)
        if d.chance(0.5):
            masked = helper.make_node(
                "Where", [d.constant(is_seen, bool), scores, d.floats(low)], []
            )
        else:
            masked = helper.make_node("Add", [scores, d.floats(np.where(is_seen, 0, low))], [])
        # A mask is past the limit on the size of results, so its node is added by hand.
        masked.output.append(d.graph.name(np.where(is_seen, d.value(scores), np.float32(low))))
        d.graph.nodes.append(masked)
        y = d.add("MatMul", d.add("Softmax", masked.output[0]), rows)
        return d.add("Transpose", y, perm=[0, 2, 1])

    def across_bins(self, x: str) -> str:
        """Time is folded into the batch, behind the channels."""
        d = self.d
        require(len(d.shape(x)) == 4 and d.shape(x)[3] > 1)
        _, channels, _, bins = d.shape(x)
        y = d.add("Reshape", x, d.constant([-1, bins, 1]))
        way = d.pick("DFT", "GRU", "LSTM", "TopK")
        if way == "DFT":
            y = d.add("DFT", y, axis=1)
        elif way == "TopK":
            y, _ = d.graph.add_many("TopK", [y, d.constant([2])], 2, axis=1)
        else:
            gates = 3 if way == "GRU" else 4
            inputs = [d.add("Transpose", y, perm=[1, 0, 2])]
            inputs += [d.floats(d.noise([2, gates * 3, depth]) / 2) for depth in (1, 3)]
            each, last = d.graph.add_many(way, inputs, 2, hidden_size=3, direction="bidirectional")
            y = d.pick(
                d.add("Transpose", each, perm=[2, 0, 1, 3]),
                d.add("Transpose", last, perm=[1, 0, 2]),
            )
        return d.add("Reshape", y, d.constant([1, channels, -1, int(np.prod(d.shape(y)[1:]))]))

    def cell(self, features: int, units: int) -> tuple[str, int]:
        """The nodes that make `next_h` and `next_c` of `x`, `h` and `c`, and how many states."""
        d = self.d

        def dense(x: str, depth: int, gates: int, name: str) -> str:
            weights = d.floats(d.noise([depth, gates * units]) / depth**0.5)
            return f"{name} = Gemm({x}, {weights}, {d.floats(d.noise([gates * units]) / 4)}) "

        one = d.floats(1)
        kind = d.pick("LSTM", "GRU", "GRU before", "other")
        if kind == "LSTM":
            return (
                "both = Concat<axis=1>(x, h) "
                + dense("both", features + units, 4, "all")
                + """i, f, g, o = Split<axis=1, num_outputs=4>(all)
                si = Sigmoid(i)  sf = Sigmoid(f)  tg = Tanh(g)  so = Sigmoid(o)  kept = Mul(sf, c)
                new = Mul(si, tg)  next_c = Add(kept, new)  tc = Tanh(next_c)
                next_h = Mul(so, tc)"""
            ), 2
        text = dense("x", features, 2, "a") + dense("h", units, 2, "b")
        text += dense("x", features, 1, "direct")
        text += "ab = Add(a, b)  s = Sigmoid(ab)  z, r = Split<axis=1, num_outputs=2>(s) "
        if kind == "GRU before":
            text += "rh = Mul(r, h) " + dense("rh", units, 1, "gated")
        else:
            text += dense("h", units, 1, "hn") + "gated = Mul(r, hn) "
        text += f"sum = Add(direct, gated)  n = {'Softsign' if kind == 'other' else 'Tanh'}(sum) "
        old, new = d.pick(("z", "rest"), ("rest", "z"))
        text += f"rest = Sub({one}, z)  p = Mul({old}, h)  q = Mul({new}, n)  next_h = Add(p, q)"
        return text, 1

    def loop(self, x: str) -> str:
        """A Scan, or a Loop with a counter and a condition of its own as TensorFlow's have."""
        d = self.d
        x = self.flat(x)
        units = d.pick(3, 8)
        text, count = self.cell(d.shape(x)[1], units)
        states = ["h", "c"][:count]
        initial = [d.floats(d.noise([1, units]) * d.pick(0, 0.5)) for _ in states]
        old = ", ".join(f"float[1,{units}] {name}" for name in states)
        new = ", ".join(f"float[1,{units}] next_{name}" for name in states)
        text += f" y = Identity({d.pick('next_h', 'next_h', 'next_h', 'h')})"
        if d.chance(0.5):
            body = body_of(f"b ({old}, float[] x) => ({new}, float[] y) {{ {text} }}")
            for value in (body.input[-1], body.output[-1]):
                value.type.tensor_type.ClearField("shape")
            ways = {"num_scan_inputs": 1, "scan_input_axes": [2]}
            *last, y = d.graph.add_many("Scan", [*initial, x], count + 1, body=body, **ways)
        else:
            steps = self.length(x)
            body = body_of(
                f"""b (int64 round, bool going, int64 at, {old}) =>
                (bool more, int64 after, {new}, float[1,{units}] y) {{ x = Gather<axis=2>({x}, at)
                after = Add(at, {d.constant(1)})  more = Less(after, {steps})  {text} }}"""
            )
            inputs = [steps, d.constant(True, bool), d.constant(0), *initial]
            _, *last, y = d.graph.add_many("Loop", inputs, count + 2, body=body)
        if d.chance(0.3):
            d.graph.outputs.append(last[-1])
        return d.add("Transpose", y, perm=[1, 2, 0])

    def steps(self, is_quantised: bool) -> list[Callable[[str], str]]:
        moves: list[Callable[[str], str]] = [self.border, self.border, self.unfold]
        if is_quantised:
            return moves
        sums = [self.overlap_add, self.running_mean, self.attention]
        return [*moves, *sums, self.across_bins, self.loop, self.loop]
