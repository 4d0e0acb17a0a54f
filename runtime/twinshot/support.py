"""A class's embedded photos and meaning, and the rows that a search compares a query with."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from twinshot.arrays import Floats, Tensors, similarities, unit
from twinshot.colour import COLOUR_DIM


def project(features: Floats, space: Tensors) -> Floats:
    """From a backbone's (n, dim) outputs to the heads' space: centred, whitened, and of unit length."""
    return unit(similarities(unit(features) - space["space.mean"], space["space.whitening"]))


def condition(meaning: Floats, space: Tensors) -> Floats:
    """From a semantic space's vectors to the heads' conditions: without what all training classes share."""
    return unit(meaning - space["space.semantic_mean"])


@dataclass(frozen=True)
class Shot:
    """One photo as (n_views, dim + COLOUR_DIM) rows of features, then colours. The whole view comes first."""

    rows: Floats

    @property
    def features(self) -> Floats:
        return self.rows[:, :-COLOUR_DIM]


class Support:
    """What is known of one class. Shots are put in an order of their own, so the order of enrolment is immaterial."""

    def __init__(self, shots: Iterable[Shot], semantics: Floats | None) -> None:
        self.shots = sorted(shots, key=lambda shot: shot.rows.tobytes())
        self.semantics = semantics

    @property
    def features(self) -> Floats:
        """(n_views, dim) of a class with photos: every whole view, then the crops."""
        wholes, crops = [shot.features[:1] for shot in self.shots], [shot.features[1:] for shot in self.shots]
        return np.concatenate(wholes + crops)

    @property
    def prototype(self) -> Floats:
        return self.features.mean(axis=0)

    def rows(self, synthetic: Floats) -> Floats:
        """Real rows, then synthetic ones, which borrow the real ones' mean colours (zero without photos)."""
        real = [shot.rows for shot in self.shots]
        colours = np.zeros((len(synthetic), COLOUR_DIM), np.float32)
        if real:
            colours += np.concatenate(real)[:, -COLOUR_DIM:].mean(axis=0)
        return np.concatenate([*real, np.hstack([synthetic, colours])])
