"""The paper's tables, as the cells that fill them."""

from dataclasses import dataclass, field
from itertools import combinations

from twinshot_training.experiments.generators import CONDITIONS, MIXED, SEMANTIC, TERMS, VISUAL, Variant
from twinshot_training.experiments.trial import Readout

RATIOS = (0, 20, 40, 60, 80, 100)
LAMBDAS = (0.01, 0.1, 1.0, 10.0, 100.0)


@dataclass(frozen=True)
class Cell:
    """Episodes that need a fine-tuning of their own. `absent` is the percentages without semantics and photos."""

    variant: Variant = field(default_factory=Variant)
    absent: tuple[int, int] = (0, 0)

    def name(self, shot: int) -> str:
        return f"{self.variant}, {shot}-shot, absent {self.absent[0]}/{self.absent[1]}"


@dataclass(frozen=True)
class Entry:
    label: str
    cell: Cell
    readout: Readout = field(default_factory=Readout)


def catalogue(kl_weight: float) -> dict[str, tuple[str, list[Entry]]]:
    """Each experiment's title and entries."""
    whole = Cell(Variant(kl_weight))
    partial = [Cell(Variant(kl_weight, count)) for count in range(1, len(TERMS) + 1)]
    mixes = [mix for count in (1, 2, 3) for mix in combinations((SEMANTIC, VISUAL, MIXED), count)]
    return {
        "main": ("Tables I to III: the paper's recipe", [Entry("DCVAE", whole)]),
        "absence": (
            "Table IV: percentages of samples without semantics / without a photo",
            [Entry(f"{s} / {v}", Cell(whole.variant, (s, v))) for s in RATIOS for v in RATIOS if s + v <= 100],
        ),
        "k": ("Table V: neighbours", [Entry(str(k), whole, Readout(k=k)) for k in (1, 3, 5, 7, 9)]),
        "synthetic": (
            "Table VI: synthetic features a class",
            [Entry(str(count), whole, Readout(count=count)) for count in (0, 50, 100, 200, 300, 400, 500)],
        ),
        "lambda": ("Figure 3: lambda", [Entry(f"{weight:g}", Cell(Variant(weight))) for weight in LAMBDAS]),
        "losses": (
            "Table VII: losses and modules",
            [Entry(f"bcvae, {kind}", partial[0], Readout((kind,))) for kind in (SEMANTIC, VISUAL)]
            + [Entry(f"{'+'.join(TERMS[:n])}, {MIXED}", cell, Readout((MIXED,))) for n, cell in enumerate(partial, 1)],
        ),
        "features": (
            "Table VIII: single CVAEs, and combinations of features",
            [Entry(f"CVAE({given})", Cell(Variant(kl_weight, condition=given))) for given in CONDITIONS]
            + [Entry(f"DCVAE({'+'.join(mix)})", whole, Readout(mix)) for mix in mixes],
        ),
    }


def readouts_of(cell: Cell, kl_weight: float) -> list[Readout]:
    """All that any experiment asks of a cell, so that it is played only once."""
    entries = [entry for _, entries in catalogue(kl_weight).values() for entry in entries]
    return list(dict.fromkeys(entry.readout for entry in entries if entry.cell == cell))
