"""Everything that is fitted to a whole gallery, from a sample of its classes. Galleries and evaluation share it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from twinshot.arrays import Array, Floats, Tensors, as_stored, unit
from twinshot.bundle.manifest import ModelSpec
from twinshot.encoders.embeddings import Embeddings, whole_views
from twinshot.encoders.support import Support
from twinshot.search.calibration import Evidence, calibrate
from twinshot.search.fit import Fit
from twinshot.search.holdout import HeldOut, hold_out
from twinshot.search.index import Fitted, Index, pairing_of
from twinshot.search.metric import (
    FEW_CLASSES,
    Metric,
    fit_metric,
    is_studio,
    mean_cosine,
    search_vectors,
    worth_adapting,
)
from twinshot.search.names import PHOTOS_READ, fit_names, fit_pictures
from twinshot.search.sizes import fit_size_spread
from twinshot.search.strangers import unrelated_below
from twinshot.search.threshold import Goal, Threshold, choose_threshold

T = TypeVar("T")

MAX_CLASSES, MAX_PHOTOS = 200, 600
"""A fit reads no more than these, so that its cost stops growing with the gallery."""
SMALL = 8
HELD_OUT = 300


def spread(items: Sequence[T], limit: int) -> list[T]:
    """All of the items, or `limit` of them at even steps."""
    return [items[at * len(items) // min(limit, len(items))] for at in range(min(limit, len(items)))]


def semantics_of(classes: Sequence[Support], dim: int) -> Floats:
    """As a gallery stores them, with zeros for a class without any."""
    rows = [np.zeros(dim) if one.semantics is None else one.semantics for one in classes]
    return as_stored(np.array(rows).reshape(-1, dim))


@dataclass(frozen=True)
class GalleryFit:
    """The `fit` is not calibrated yet, since that takes the whole gallery's index."""

    metric: Metric | None
    fit: Fit
    held: HeldOut


class Sample:
    """Some of a gallery's classes with photos, by their `positions` in its index.

    A class's semantics are here what its augmenter pictures. `space` is the bundle's.
    """

    def __init__(
        self,
        spec: ModelSpec,
        space: Tensors,
        pictured: Sequence[int],
        read: Callable[[int], Support],
        sizes: Callable[[int], Sequence[float]] = lambda _: (),
    ) -> None:
        self._spec, self._space, self.positions = spec, space, spread(pictured, MAX_CLASSES)
        each = max(PHOTOS_READ, MAX_PHOTOS // max(len(self.positions), 1))
        self.classes = [Support(spread(one.photos, each), one.semantics) for one in map(read, self.positions)]
        self._size_spread = fit_size_spread(list(map(sizes, self.positions)))
        self._studio = bool(self.classes) and is_studio([one.photos for one in self.classes])

    def fit(self, *, adapt: bool = True, insist: bool = False, fixed: Metric | None = None) -> GalleryFit:
        """`insist` adapts even where that seems idle. A `fixed` metric takes the place of the fitted one."""
        photos = [one.photos for one in self.classes]
        # Studio pictures can mislead a metric about what a camera will see. With a text tower it has still paid.
        worth = worth_adapting(photos) and (self._spec.semantics.paired or not self._studio)
        whitened = not self._spec.semantics.paired
        metric = fixed or (fit_metric(photos, whitened=whitened) if adapt and photos and (insist or worth) else None)

        def index_of(classes: list[Support]) -> Index:
            own = metric and fit_metric([one.photos for one in classes], whitened=whitened)
            return self._index(classes, own, self._fit(classes, own))

        return GalleryFit(metric, self._fit(self.classes, metric), hold_out(self.classes, index_of, HELD_OUT))

    def evidence(self, index: Index, held: HeldOut, rejects: Embeddings) -> Evidence:
        """`index` is the whole gallery's, under the new fit."""
        if index.metric and 1 < len(index) == len(self.classes) <= SMALL:
            left_out = self._forgotten(index.metric, index.fitted.fit)
        else:
            left_out = self._left_out(index) if np.count_nonzero(index.n_photos) > 1 else np.empty(0)
        refused = index.search(rejects).scores[:, 0] if len(rejects) and len(index) else np.empty(0)
        return Evidence(held, left_out, refused, self._studio)

    def calibrate(self, index: Index, held: HeldOut, goal: Goal, rejects: Embeddings) -> Threshold:
        """Calibrate the whole gallery's index, and choose its threshold."""
        evidence = self.evidence(index, held, rejects)
        index.calibrate(calibrate(index, evidence))
        if len(rejects) and not index.n_photos.all():  # the scores of classes without photos follow the calibration
            evidence = self.evidence(index, held, rejects)
        return choose_threshold(index, goal, evidence)

    def _left_out(self, index: Index) -> Array:
        """The best score of each photo when its own class is not there, unless a class without photos takes it."""
        owners = np.repeat(self.positions, [len(one.photos) for one in self.classes])
        ranking = index.search(whole_views(photo for one in self.classes for photo in one.photos), without=owners)
        return np.asarray(ranking.scores[index.n_photos[ranking.classes] > 0])

    def _forgotten(self, metric: Metric, fit: Fit) -> Array:
        """The same, with the class taken out of the centre too. Among few, its part there pushes the others away."""
        means = [Embeddings.concatenate(photo.views for photo in one.photos).mean().matrix() for one in self.classes]
        scores = []
        for at, one in enumerate(self.classes):
            centre = Embeddings.from_matrix(np.delete(means, at, axis=0).sum(axis=0) / (len(means) - 1 + FEW_CLASSES))
            index = self._index([*self.classes[:at], *self.classes[at + 1 :]], replace(metric, centre=centre), fit)
            scores.append(index.search(whole_views(one.photos)).scores[:, 0])
        return np.concatenate(scores)

    def _fit(self, classes: Sequence[Support], metric: Metric | None) -> Fit:
        fit, named = Fit(), [one for one in classes if one.semantics is not None]
        wholes = [whole_views(one.photos[:PHOTOS_READ]).features for one in named]
        if (pairing := pairing_of(self._spec, self._space, metric)) and named:
            centres = np.stack([one.prototype for one in named])
            fit = fit_names(pairing, semantics_of(named, self._spec.dim), centres, wholes)
        elif named:
            fit = fit_pictures(semantics_of(named, self._spec.dim), wholes)
        if several := [whole_views(one.photos) for one in classes if len(one.photos) > 1]:
            points = search_vectors(Embeddings.concatenate(several), metric)
            groups = np.split(points, np.cumsum(list(map(len, several)))[:-1])
            fit = replace(fit, tightness=float(np.mean(list(map(mean_cosine, groups)))))
        if len(classes) > 1:
            fit = replace(fit, unrelated=unrelated_below(np.stack([one.prototype for one in classes])))
        return replace(fit, size_spread=self._size_spread)

    def _index(self, classes: Sequence[Support], metric: Metric | None, fit: Fit) -> Index:
        """The prototype stands in for a class's synthetic features, which have seen all of its photos."""
        spec = self._spec
        rows = [one.rows(np.tile(unit(one.prototype), (spec.recipes["fast"].k, 1))) for one in classes]
        fitted = Fitted(replace(fit, names_mislead=False), self._space, lambda at: whole_views(classes[at].photos))
        semantics = semantics_of(classes, spec.dim) if spec.semantics.paired else None
        return Index.of(spec, metric, rows, [len(one.photos) for one in classes], fitted, semantics)
