"""A second, closer look at a photo that lies between two classes. Clear answers and clear strangers cost no more work.

It decides the class, and leaves the score as it was: two views of a stranger also look more like a class than one.
"""

from collections.abc import Sequence

import numpy as np

from twinshot.arrays import Array, Floats, Pixels
from twinshot.encoders.embeddings import Embeddings
from twinshot.extras import opencv
from twinshot.images.preprocessing import Preprocessing
from twinshot.search.index import Index, Ranking

CLOSER, WEIGHT = 0.7, 0.5
"""The share of the view's side that is seen again, and what that counts beside the whole."""
RIVAL = 0.1
"""The confidence of the second class, as a share of the first's, from which an answer is doubtful."""
HOPELESS_BELOW = 0.02


def has_detail(sides: Sequence[int], preprocessing: Preprocessing) -> bool:
    """Whether a photo is large enough for a closer look to show more than blur."""
    return min(sides) * CLOSER >= preprocessing.min_crop


def doubtful(ranking: Ranking) -> Array:
    """Whether each query deserves a second look. `ranking` has two classes, where the gallery has."""
    first = ranking.confidences[:, 0]
    return np.asarray((ranking.confidences[:, 1:2].sum(axis=1) > RIVAL * first) & (first >= HOPELESS_BELOW))


def closer(views: Sequence[Pixels]) -> list[Pixels]:
    cv2, side = opencv(), len(views[0])
    middle = slice(margin := round(side * (1 - CLOSER) / 2), side - margin)
    return [cv2.resize(view[middle, middle], (side, side), interpolation=cv2.INTER_CUBIC) for view in views]


def reconsidered(index: Index, queries: Embeddings, ranking: Ranking, seen: dict[int, Floats]) -> Ranking:
    """The ranking, once the queries at the keys of `seen` have taken in the features of their closer views."""
    if not (at := list(seen)):
        return ranking
    mixed = np.asarray((queries.features[at] + WEIGHT * np.stack(list(seen.values()))) / (1 + WEIGHT), np.float32)
    again = index.search(Embeddings(mixed, queries.colours[at]), ranking.classes.shape[1], best=ranking.scores[at, 0])
    parts = [part.copy() for part in (ranking.classes, ranking.scores, ranking.confidences)]
    for part, own in zip(parts, (again.classes, again.scores, again.confidences), strict=True):
        part[at] = own
    return Ranking(*parts)
