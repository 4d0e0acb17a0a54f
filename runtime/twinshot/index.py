"""The search: a shortlist of classes by their centres, then the exact kNN within each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from twinshot.arrays import Array, Floats, as_stored, similarities
from twinshot.colour import COLOUR_DIM
from twinshot.manifest import Card
from twinshot.metric import Metric, place
from twinshot.scoring import confidences

SHORTLIST = 32


def centre_of(rows: Floats) -> Floats:
    return as_stored(rows.mean(axis=0))


def nearest_mean(rows: Floats, points: Floats, k: int) -> Floats:
    """Each point's mean cosine to its k nearest rows. A class with more rows gains no votes from their number."""
    return np.sort(similarities(points, rows), axis=1)[:, -k:].mean(axis=1)


@dataclass(frozen=True)
class Ranking:
    """(n_queries, n_ranked) arrays with each query's best class first. `classes` are positions in the index."""

    classes: Array
    scores: Array
    confidences: Array


class Index:
    """Holds one centre a class. A class's rows are fetched with `load(position)` when it is first shortlisted."""

    def __init__(self, card: Card, metric: Metric | None, load: Callable[[int], Floats]) -> None:
        self.metric, self._load = metric, load
        self.scoring = card.scoring if metric is None else card.adapted_scoring
        self.k = card.recipes["fast"].k
        self.centres = np.empty((0, card.dim + COLOUR_DIM), np.float32)
        self.n_photos = np.empty(0, np.int64)
        self._rows: dict[int, Floats] = {}

    @classmethod
    def of(cls, card: Card, metric: Metric | None, classes: Sequence[Floats], n_photos: Sequence[int]) -> "Index":
        """An index of classes whose rows are in memory."""
        index = cls(card, metric, classes.__getitem__)
        index.put(range(len(classes)), np.stack([centre_of(rows) for rows in classes]), n_photos)
        return index

    def __len__(self) -> int:
        return len(self.centres)

    def put(self, positions: Sequence[int], centres: Floats, n_photos: Sequence[int]) -> None:
        """Replace classes, or add them at the positions that follow the last."""
        if (more := max(positions) + 1 - len(self)) > 0:
            self.centres = np.pad(self.centres, ((0, more), (0, 0)))
            self.n_photos = np.pad(self.n_photos, (0, more))
        self.centres[positions], self.n_photos[positions] = place(centres, self.metric), n_photos
        for position in positions:
            self._rows.pop(position, None)

    def search(
        self, queries: Floats, top: int = 1, *, shortlist: int = SHORTLIST, without: int | None = None
    ) -> Ranking:
        """Rank the classes for (n_queries, dim + COLOUR_DIM) rows, as if the class `without` were not there."""
        points = place(queries, self.metric)
        scores = self.scoring.scores(similarities(points, self.centres), self.n_photos)
        if without is not None:
            scores[:, without] = -np.inf
        size = min(max(shortlist, top), len(self) - (without is not None))
        listed = np.sort(np.argpartition(-scores, size - 1, axis=1)[:, :size], axis=1)
        exact = np.empty(listed.shape, np.float32)
        for position in np.unique(listed).tolist():
            asking, slots = np.nonzero(listed == position)
            exact[asking, slots] = nearest_mean(self._placed(position), points[asking], self.k)
        exact_scores = self.scoring.scores(exact, self.n_photos[listed])
        np.put_along_axis(scores, listed, exact_scores, axis=1)
        best = np.take_along_axis(listed, np.argsort(-exact_scores, axis=1, kind="stable")[:, :top], axis=1)
        return Ranking(best, *(np.take_along_axis(values, best, axis=1) for values in (scores, confidences(scores))))

    def _placed(self, position: int) -> Floats:
        if position not in self._rows:
            self._rows[position] = place(self._load(position), self.metric)
        return self._rows[position]
