"""How a gallery answers its own photos when it has not seen them.

Photos that are enrolled together are more alike than those that come later. So a photo that is held out takes its
nearest sibling with it, and the metric is fitted again without both.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from twinshot.arrays import Array, similarities
from twinshot.encoders.embeddings import EmbeddedPhoto, Embeddings, whole_views
from twinshot.encoders.support import Support
from twinshot.search.index import Index

RIVALS = 8
MAX_FOLDS = 20
MANY_PHOTOS, HELD_OF_MANY = 50, 10
"""A class of more photos than this spares one in so many for each fold, so that a few folds are enough."""


@dataclass(frozen=True)
class HeldOut:
    """Each held-out photo's (n, n_ranked) scores, best first, and whether the best class was its own."""

    scores: Array
    right: Array


def hold_out(classes: Sequence[Support], index_of: Callable[[list[Support]], Index], wanted: int) -> HeldOut:
    """About `wanted` photos of the classes that have several, or all of them."""
    top = min(RIVALS, len(classes))
    scores, right = [np.empty((0, top))], [np.empty(0, bool)]
    for rest, owners, queries in _folds(classes):
        ranking = index_of(rest).search(queries, top)
        scores.append(ranking.scores)
        right.append(ranking.classes[:, 0] == owners)
        if sum(map(len, right)) >= wanted:
            break
    return HeldOut(np.concatenate(scores), np.concatenate(right))


def _folds(classes: Sequence[Support]) -> Iterator[tuple[list[Support], Array, Embeddings]]:
    for fold in range(MAX_FOLDS):
        rest, owners, queries = list(classes), [], []
        for at, one in enumerate(classes):
            if held := _held(len(one.photos), fold):
                rest[at] = Support(_others(one.photos, held), one.semantics)
                owners += [at] * len(held)
                queries += [one.photos[number] for number in held]
        if not owners:
            return
        yield rest, np.array(owners), whole_views(queries)


def _held(n_photos: int, fold: int) -> list[int]:
    if n_photos > MANY_PHOTOS:
        return list(range(fold, n_photos, HELD_OF_MANY)) if fold < HELD_OF_MANY else []
    return [fold] if n_photos > max(fold, 1) else []


def _others(photos: Sequence[EmbeddedPhoto], held: list[int]) -> list[EmbeddedPhoto]:
    gone = set(held)
    if len(photos) > 3:
        features = whole_views(photos).features
        nearness = similarities(features[held], features)
        nearness[np.arange(len(held)), held] = -np.inf
        gone.update(nearness.argmax(axis=1).tolist())
    return [photo for at, photo in enumerate(photos) if at not in gone]
