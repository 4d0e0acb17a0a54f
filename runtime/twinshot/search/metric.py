"""The metric that a gallery fits by itself. How far it goes depends on what the photos show."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from twinshot.arrays import Floats, as_stored, similarities, unit
from twinshot.encoders.embeddings import EmbeddedPhoto, Embeddings
from twinshot.lazy import lazy

Classes = Sequence[Sequence[EmbeddedPhoto]]

TIE_BREAK = 0.15
"""The weight of colour without a metric: enough to part look-alikes, and too little to mislead where colour varies."""
MIN_CLASSES = 2
"""With photos, for a metric that tells classes apart."""
SHRINKAGE = 0.6
FEW_CLASSES = 2
"""A gallery of so many classes trusts its own centre by half."""
MAX_ROWS, MAX_DIRECTIONS = 1300, 384
"""These bound the cost of a fit and of a query."""
ALONE = 5
"""The photos that a gallery of one class needs before it adapts."""
UNRELATED, FEW_VIEWS = 0.1, 100
"""Classes with a lower mean cosine share nothing to centre away, and so few views show too little to whiten by."""
COLOUR = 0.4
"""Its weight in a metric, whose whitening then plays down any colours that vary within classes."""
WHITE_BIN, STUDIO_WHITE = 1, 0.05
"""The colour bin of pure white, and how much more of a studio picture it fills than of that picture's middle."""


@dataclass(frozen=True)
class Metric:
    """Centres, weighs colour, and shrinks the (n, width) `directions` in which a class's own pictures vary."""

    centre: Embeddings
    directions: Floats
    colour: float

    def place(self, embeddings: Embeddings) -> Floats:
        pictured = embeddings.colours.any(axis=1, keepdims=True)  # a class without photos has the usual colours
        colours = (embeddings.colours - self.centre.colours) * pictured * np.float32(self.colour)
        rows = Embeddings(embeddings.features - self.centre.features, colours).matrix()
        return unit(rows - similarities(similarities(rows, self.directions), self._columns))

    @lazy
    def _columns(self) -> Floats:
        return np.ascontiguousarray(self.directions.T)


def search_vectors(embeddings: Embeddings, metric: Metric | None) -> Floats:
    """The (n, dim + COLOUR_DIM) unit vectors that a search compares."""
    if metric is None:
        return unit(Embeddings(unit(embeddings.features), TIE_BREAK * embeddings.colours).matrix())
    return metric.place(embeddings)


def worth_adapting(classes: Classes) -> bool:
    """Not with a few photos of one class, nor with a few of classes that have nothing in common."""
    if len(classes) < 2:
        return sum(map(len, classes)) >= ALONE
    firsts = unit(np.stack([photos[0].views.features[0] for photos in classes]))
    return mean_cosine(firsts) > UNRELATED or _further_views(classes) > FEW_VIEWS


def _further_views(classes: Classes) -> int:
    """Those beyond the first of each class, which show how a class varies."""
    return sum(len(photo.views) for photos in classes for photo in photos) - len(classes)


def mean_cosine(vectors: Floats) -> float:
    """Between two or more unit vectors."""
    return float((np.square(vectors.sum(axis=0)).sum() - len(vectors)) / (len(vectors) * (len(vectors) - 1)))


def fit_metric(classes: Classes, *, whitened: bool) -> Metric:
    """Every class has photos. Features that the bundle has `whitened` have less to gain from a few views."""
    colour = 0.0 if is_studio(classes) else COLOUR if _further_views(classes) else TIE_BREAK
    groups = [Embeddings.concatenate(photo.views for photo in photos) for photos in classes]
    centre = Embeddings.concatenate(group.mean() for group in groups).matrix().sum(axis=0, keepdims=True)
    rows = [Embeddings(group.features, np.float32(colour) * group.colours).matrix() for group in groups]
    within = np.concatenate([own - own.mean(axis=0) for own in rows[:: -(-sum(map(len, rows)) // MAX_ROWS)]])
    shrinkage = SHRINKAGE * (1 + whitened * FEW_VIEWS / max(_further_views(classes), 1))
    centre /= len(groups) + FEW_CLASSES
    return Metric(Embeddings.from_matrix(centre).as_stored(), as_stored(_directions(within, shrinkage)), colour)


def _directions(within: Floats, shrinkage: float) -> Floats:
    """Taking away a vector's part along each of these whitens the shrunk covariance of `within`."""
    few = len(within) < within.shape[1]  # then the rows' own products have the same spectrum, and are quicker
    values, vectors = np.linalg.eigh(similarities(within, within) if few else similarities(within.T, within.T))
    floor = shrinkage * float(values.sum()) / within.shape[1]
    kept = np.flatnonzero(values > max(1e-3 * floor, 1e-5))[-MAX_DIRECTIONS:]
    axes = unit(similarities(vectors[:, kept].T, within.T)) if few else vectors[:, kept].T
    return np.asarray(axes * np.sqrt(1 - np.sqrt(floor / (floor + values[kept])))[:, None], np.float32)


def is_studio(classes: Classes) -> bool:
    """Whether most pictures have a blank white ground, whose colours say nothing of what a camera will see."""
    white = np.array([photo.views.colours[[0, -1], WHITE_BIN] ** 2 for photos in classes for photo in photos])
    return bool(np.median(white[:, 0] - white[:, 1]) > STUDIO_WHITE)
