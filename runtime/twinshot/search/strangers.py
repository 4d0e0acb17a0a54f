"""What a query's score loses because it looks like a stranger, of the gallery's own kind or of another."""

import numpy as np

from twinshot.arrays import Array, Floats, one_blas_thread, similarities, unit

NOVELTY_WEIGHT = 2.0
"""All weights are in units of closeness."""
TIGHTNESS_WEIGHT, MOST_TIGHTER = 1.6, 0.15
"""A class whose photos are more alike than usual asks more of a query, up to this much more in their mean cosine."""
KINSHIP, MOST_UNRELATED = 0.55, 0.38
"""Another domain begins below this share of the plain cosine between neighbouring classes, or below this cosine."""
UNRELATED_WEIGHT = 4.0
"""For each unit of cosine by which it falls short."""


def novelty(points: Floats, centres: Floats) -> Array:
    """How much of each (n, width) point lies along its (n, n_rivals, width) centres, but not along the first.

    Light and pose move a known object in any direction. A look-alike differs from its nearest class in the same
    ways in which the gallery's classes differ from each other. This is a ridge regression, with a ridge of 1.
    """
    with one_blas_thread:
        cosines, kernels = centres @ points[:, :, None], centres @ centres.transpose(0, 2, 1)
        explained = np.linalg.solve(kernels + np.eye(centres.shape[1], dtype=np.float32), cosines)
    return np.asarray((explained * cosines).sum(axis=(1, 2)) - cosines[:, 0, 0] ** 2 / 2)


def unrelated_below(prototypes: Floats) -> float:
    """The plain cosine at which another domain begins, for two or more classes."""
    centres = unit(prototypes)
    nearest = (similarities(centres, centres) - 2 * np.eye(len(centres))).max(axis=1)
    return min(KINSHIP * float(np.median(nearest)), MOST_UNRELATED)


def demand(own: float, usual: float, n_photos: int) -> float:
    """What a class whose photos have the mean cosine `own` asks beyond the usual. Near copies cannot make it much."""
    return TIGHTNESS_WEIGHT * (1 - 1 / n_photos) * min(max(own - usual, -MOST_TIGHTER), MOST_TIGHTER)


def penalty(novel: Array, demanded: Array, plain: Array, unrelated: float) -> Array:
    """`plain` is each query's cosine to its best class without the metric, which takes away what a domain shares."""
    return np.asarray(NOVELTY_WEIGHT * novel + demanded + UNRELATED_WEIGHT * np.maximum(unrelated - plain, 0))
