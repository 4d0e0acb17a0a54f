"""A folder of results: `results.json` gains each cell as it ends, and `tables.md` is written from it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from twinshot.errors import InputError, reason
from twinshot.files import cache_folder, digest, write_atomically
from twinshot_training.experiments.bench import CENTRED
from twinshot_training.experiments.catalogue import Entry, catalogue

TSNE = "tsne"
RESULTS, TABLES = "results.json", "tables.md"


@dataclass(frozen=True)
class Results:
    """Several processes may fill one folder at once, each with other cells."""

    folder: Path
    identity: str
    episodes: int
    kl_weight: float

    def read(self) -> dict[str, Any]:
        path, fresh = self.folder / RESULTS, {"identity": self.identity, "episodes": self.episodes}
        if not path.exists():
            return fresh | {"shots": [], "cells": {}}
        try:
            held = json.loads(path.read_bytes())
            same = all(held[name] == value for name, value in fresh.items()) and isinstance(held["cells"], dict)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged: {reason(error)}. Delete it, or choose another folder.") from error
        if not same:
            raise InputError(f"{path} holds results of other data, settings or --episodes. Choose another folder.")
        return dict(held)

    def add(self, name: str, scores: dict[str, Any], shot: int | None) -> None:
        with FileLock(cache_folder("experiments") / f"{digest(bytes(self.folder.resolve()))[:32]}.lock"):
            held = self.read()
            held["cells"][name] = scores
            held["shots"] = sorted({*held["shots"], *([shot] if shot else [])})
            write_atomically(self.folder / RESULTS, (json.dumps(held, indent=1, sort_keys=True) + "\n").encode())
            write_atomically(self.folder / TABLES, self.tables(held).encode())

    def tables(self, held: dict[str, Any]) -> str:
        """Every experiment that has all its cells at some number of photos."""
        cells, lines = (
            held["cells"],
            [f"Five-way accuracy in percent over {self.episodes} episodes, with 95% intervals."],
        )
        for title, entries in catalogue(self.kl_weight).values():
            shots = [shot for shot in held["shots"] if all(entry.cell.name(shot) in cells for entry in entries)]
            if shots:
                header = [part for shot in shots for part in (f"{shot}-shot", "gain over the centroid")]
                rows = [_row(CENTRED, [cells[entries[0].cell.name(shot)][CENTRED] for shot in shots])]
                rows += [_row(entry.label, [scores_of(cells, entry, shot) for shot in shots]) for entry in entries]
                lines += _table(title, header, rows)
        if TSNE in cells:
            rows = [[name, f"{to['class']:.3f}", f"{to['support']:.3f}"] for name, to in sorted(cells[TSNE].items())]
            lines += _table("Figure 4: distance to the prototype", ["of the class", "of the support photos"], rows)
        return "\n".join(lines) + "\n"


def scores_of(cells: dict[str, Any], entry: Entry, shot: int) -> dict[str, float]:
    return dict(cells[entry.cell.name(shot)][str(entry.readout)])


def _row(label: str, scores: list[dict[str, float]]) -> list[str]:
    row = [label]
    for one in scores:
        gain = "" if label == CENTRED else f"{one['gain']:+.1f} ± {one['gain_ci95']:.1f}"
        row += [f"{one['accuracy']:.1f} ± {one['ci95']:.1f}", gain]
    return row


def _table(title: str, header: list[str], rows: list[list[str]]) -> list[str]:
    cells = [["", *header], ["---"] * (len(header) + 1), *rows]
    return ["", f"## {title}", "", *(f"| {' | '.join(row)} |" for row in cells)]
