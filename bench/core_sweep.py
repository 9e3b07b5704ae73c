"""Sets the cost of single layers on an emulated core beside that core's limit for their work."""

import argparse
import itertools
import json
import random
import re
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

import onnx
from core_layers import KINDS, Drawing, Drawn
from core_limits import limit_of
from fit_costs.network import Network
from models import call

LAYERS_PER_BUILD = 30
# In a cheaper layer, the cost of the call itself hides that of the work.
LEAST_COST = 20_000
MOST_RATIO = 3


@dataclass(frozen=True)
class Recipe:
    """Draws the same layer into any network."""

    kind: str
    numbers: str
    seed: str

    def draw(self, network: Network) -> Drawn:
        network.numbers = self.numbers
        return KINDS[self.kind][0](Drawing(network, random.Random(self.seed)))

    def __str__(self) -> str:
        return f"{self.numbers} {self.kind}: {self.draw(Network('float')).description}"


@dataclass(frozen=True)
class Cost:
    core: str
    layer: str
    cost: int
    limit: int
    steps: str

    @property
    def ratio(self) -> float:
        return self.cost / self.limit


def recipes(count: int, seed: int) -> list[Recipe]:
    """Every kind in every type of number has its turn before any has a second."""
    cells = [(kind, numbers) for kind, (_, types) in KINDS.items() for numbers in types]
    turns = ((*cell, turn) for turn in itertools.count() for cell in cells)
    return [
        Recipe(kind, numbers, f"{seed} {kind} {numbers} {turn}")
        for kind, numbers, turn in itertools.islice(turns, count)
    ]


def measure(batch: list[Recipe], core: str, etch: str, options: list[str]) -> list[Cost]:
    """The layers lie side by side in one model, since the headers are most of a build."""
    network = Network("float")
    # The first step is charged with the checks of the whole call, so it is none of the layers.
    first_step = network.node("Neg", network.input(1))
    layers: list[Drawn] = []
    owners: dict[str, int] = {}  # the layer of each node, by the name that its result has too
    for index, recipe in enumerate(batch):
        first = len(network.nodes)
        layers.append(recipe.draw(network))
        owners |= {node.name: index for node in network.nodes[first:]}
    network.numbers = "float"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "layers.onnx")
        onnx.save(network.model([first_step, *(layer.output for layer in layers)]), path)
        words = [str(path), f"--target={core}", "--schedule=fastest", "--json", *options]
        steps = json.loads(call([etch, "bench", *words]))["layers"]
    costs = []
    for index, (recipe, layer) in enumerate(zip(batch, layers, strict=True)):
        own = [step for step in steps if owners.get(step["node"]) == index]
        cost = sum(step.get("cycles", step["instructions"]) for step in own)
        limit = round(limit_of(layer.work, core))
        costs.append(Cost(core, str(recipe), cost, limit, ", ".join(s["operation"] for s in own)))
    return costs


def sweep_cores(arguments: argparse.Namespace, options: list[str]) -> int:
    drawn = recipes(arguments.count, arguments.seed)
    # Layers of a kind share a build, and so their kernels.
    chosen = sorted((each for each in drawn if re.search(arguments.only, str(each))), key=str)
    costs = [
        cost
        for core in arguments.target
        for first in range(0, len(chosen), LAYERS_PER_BUILD)
        for cost in measure(chosen[first : first + LAYERS_PER_BUILD], core, arguments.etch, options)
    ]
    if arguments.json:
        arguments.json.write_text(json.dumps([asdict(cost) for cost in costs], indent=1))

    costs = sorted((c for c in costs if c.cost >= LEAST_COST), key=lambda c: c.ratio, reverse=True)
    print("| core | layer | steps | cost | limit | ratio |\n| --- | --- | --- | --: | --: | --: |")
    for c in costs[: arguments.show]:
        print(f"| {c.core} | {c.layer} | {c.steps} | {c.cost:,} | {c.limit:,} | {c.ratio:.1f} |")
    over = sum(cost.ratio > MOST_RATIO for cost in costs)
    print(
        f"\nOf {len(costs)} layers that cost {LEAST_COST:,} or more, {over} cost over {MOST_RATIO} "
        "times their limit.\nCosts are estimated cycles, or on Hexagon packets."
    )
    return 0
