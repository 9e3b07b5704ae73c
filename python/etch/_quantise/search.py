"""Widens tensors: those that their width would destroy, and then as few as meet the user's goal."""

import bisect
import warnings
from collections.abc import Callable, Collection, Mapping

from .._command import Error
from .._progress import counted, progress
from .costs import inspect
from .noise import Meter, decibels
from .scheme import FLOAT, Layer, Widths

# A tensor is destroyed if rounding it alone leaves some part of the results with less than the
# first of these ratios. It then gets the first width at which it leaves the second.
DESTROYED_DB, MENDED_DB = 20, 40
# A tensor between a layer that the user widened and one that they did not is widened too, if it
# causes this share of the noise.
WORTH_WIDENING = 1 / 3
# Each attempt to narrow a tensor again runs all the samples, or the user's metric.
MOST_RETRIES = 24
Goal = Callable[[Widths], bool]


class Search:
    def __init__(
        self, meter: Meter, most: Mapping[str, int], ports: Collection[str], target: str
    ) -> None:
        """`most` is the greatest width of each tensor, and `ports` are the integer ones."""
        self.meter, self.most, self.ports, self.target = meter, most, ports, target
        self.calibrated, self.scheme = meter.calibrated, meter.calibrated.scheme

    def mend(self, widths: Widths) -> Widths:
        """Widens whatever one scale would destroy. Weights of 4 bits are the user's own choice."""
        before, widths = widths, dict(widths)
        noise = self.meter.noise(widths)
        if decibels(noise.worst(self.meter.parts)) >= DESTROYED_DB:
            return widths
        self.meter.rank_on(noise.worst_sample)
        with progress("finding what would be destroyed") as work:
            for layer in counted(self.scheme.layers, work):
                owned = {name: widths[name] for name in self.scheme.owned_by(layer)}
                if decibels(self.meter.harm(owned)) < DESTROYED_DB:
                    widths |= {n: self._mended(n, bits) for n, bits in owned.items() if bits >= 8}
        # Engines multiply floats by integer weights in fixed point, which would round them too.
        for group in (name for name in self.scheme.groups.values() if widths[name] != before[name]):
            for layer in self.scheme.users[group] if widths[group] == FLOAT else ():
                widths |= {name: max(widths[name], self.most[name]) for name in layer.weights}
        return widths

    def widen_borders(self, widths: Widths) -> Widths:
        """Widening a layer is of no use if its neighbour rounds the same tensor as before."""
        result = dict(widths)
        for layer, bits in self.calibrated.chosen.items():
            for group in self.scheme.groups_of(layer):
                wider = [e for e in self._wider(group, result[group]) if e <= bits]
                if wider and group not in self.ports:
                    harm = self.meter.harm({group: widths[group]})
                    if harm > WORTH_WIDENING * self.meter.harm(widths):
                        result[group] = wider[0]
        return result

    def widest(self, widths: Widths) -> Widths:
        return {
            n: bits if n in self.ports else max(bits, self.most[n]) for n, bits in widths.items()
        }

    def cheapest(self, widths: Widths, meets: Goal) -> Widths:
        """The goal has to be met by `widest(widths)`."""
        cost = self._cost_function(widths)
        trials = self._in_order_of_merit(widths, cost)
        with progress("widening layers"):
            result = trials[bisect.bisect_left(trials, True, hi=len(trials) - 1, key=meets)]
            # The order rests on estimates, so a later step may have made an earlier one needless.
            widened = [name for name, bits in result.items() if bits != widths[name]]
            widened.sort(
                key=lambda name: cost({**result, name: widths[name]}, name) - cost(result, name)
            )
            for name in widened[:MOST_RETRIES]:
                for bits in (widths[name], *self._wider(name, widths[name])):
                    trial = {**result, name: bits}
                    if cost(trial, name) < cost(result, name) and meets(trial):
                        result = trial
        return result

    def _wider(self, name: str, bits: int) -> list[int]:
        widths = [each for each in (8, 16, FLOAT) if bits < each <= self.most[name]]
        return [each for each in widths if each != 16 or self.calibrated.has_other_widths()]

    def _mended(self, name: str, bits: int) -> int:
        if decibels(self.meter.harm({name: bits})) >= DESTROYED_DB:
            return bits
        wider = self._wider(name, bits)
        if FLOAT in wider and all(layer.kind != "product" for layer in self.scheme.users[name]):
            return FLOAT  # no costly layer would gain from 16 bits
        for each in wider:
            if decibels(self.meter.harm({name: each})) >= MENDED_DB or each == wider[-1]:
                bits = each
                break
        if name in self.ports and wider:
            if (ratio := decibels(self.meter.harm({name: bits}))) < DESTROYED_DB:
                raise Error(
                    f"{name!r} cannot be an integer: with one scale, even {bits} bits leave part "
                    f"of the results with {ratio:.1f} dB. Leave it in float"
                )
            warnings.warn(f"{name!r} is int16, since 8 bits would destroy it", stacklevel=2)
        return bits

    def _cost_function(self, widths: Widths) -> Callable[[Widths, str], float]:
        """Of the layers that one tensor touches, in cycles. A byte of weights counts as one."""
        cycles: dict[tuple[Layer, int], int] = {}
        groups = set(self.scheme.groups.values())
        for bits in (8, 16, FLOAT) if self.calibrated.has_other_widths() else (8, FLOAT):
            uniform = {name: bits if name in groups or bits == FLOAT else 8 for name in widths}
            uniform |= {name: widths[name] for name in self.ports}
            try:
                compiled = inspect(self.calibrated, uniform, (), self.target)
            except Error:
                continue  # the report gives the refusal, and here the layers count alike
            # A float layer that joins another's loop shows no cost of its own, but is not free.
            for layer, each in compiled.items():
                narrower = (cycles.get((layer, fewer), 0) for fewer in (8, 16))
                cycles[layer, bits] = max(each.cycles, *narrower)

        def cost(trial: Widths, name: str) -> float:
            layers = {*self.scheme.users[name], *filter(None, [self.scheme.sources.get(name)])}
            kinds = [(layer, self.calibrated.bits_in(layer, trial)) for layer in layers]
            size = self.scheme.constants[name].size if name not in groups else 1
            return sum(cycles.get(kind, 0) + kind[1] for kind in kinds) + size * trial[name] / 8

        return cost

    def _in_order_of_merit(
        self, widths: Widths, cost: Callable[[Widths, str], float]
    ) -> list[Widths]:
        """Ever wider trials. Each takes the step that removes the most noise for its cost."""
        free = [n for n, bits in widths.items() if n not in self.ports and self._wider(n, bits)]
        with progress("finding the noisiest layers") as work:
            harms = {n: min(self.meter.harm({n: widths[n]}), 1e30) for n in counted(free, work)}

        def noise(name: str, bits: int) -> float:
            return 0 if bits == FLOAT else harms[name] / 4 ** (bits - widths[name])

        def merit(step: tuple[str, int]) -> float:
            (name, bits), now = step, trials[-1]
            price = cost({**now, name: bits}, name) - cost(now, name)
            return (noise(name, now[name]) - noise(name, bits)) / max(price, 1)

        trials = [widths]
        while steps := [(n, bits) for n in free for bits in self._wider(n, trials[-1][n])]:
            name, bits = max(steps, key=merit)
            trials.append({**trials[-1], name: bits})
        return trials
