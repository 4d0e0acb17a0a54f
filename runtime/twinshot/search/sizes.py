"""A box's size as evidence of its class, as far as the gallery's own boxes show that it tells classes apart."""

from collections.abc import Sequence

import numpy as np

from twinshot.arrays import Array
from twinshot.results import Box

LEAST_SPREAD = 0.05
"""Boxes that a person and a detector draw around one object differ by about this much."""
DOUBT = 0.3
"""The spread that is assumed before any box is seen. It counts as one box."""
MOST_ODDS = 5.0
"""The log odds that size alone can give, so that a camera that has been moved does not outvote the picture."""


def box_size(box: Box, width: float, height: float) -> float:
    """The logarithm of its diagonal as a share of the picture's, which changes little as a long thing turns.

    It is NaN for a box at the edge of the picture, whose object may be cut off.
    """
    left, top, right, bottom = box
    if min(left, top, width - right, height - bottom) < 1:
        return float("nan")
    return float(np.log(np.hypot(right - left, bottom - top) / np.hypot(width, height)))


def fit_size_spread(classes: Sequence[Sequence[float]]) -> float | None:
    """The spread of sizes within a class, or None unless the classes lie further apart than that."""
    sized = [np.array(sizes) for sizes in classes if len(sizes)]
    if len(sized) < 2 or not (spare := sum(map(len, sized)) - len(sized)):
        return None
    squares = sum(float(np.square(sizes - sizes.mean()).sum()) for sizes in sized)
    spread = max(float(np.sqrt((squares + DOUBT**2) / (spare + 1))), LEAST_SPREAD)
    return spread if np.std([sizes.mean() for sizes in sized], ddof=1) > spread else None


def size_odds(sizes: Array, usual: Array, spread: float) -> Array:
    """For (n,) sizes and their (n, n_listed) classes' usual sizes: log odds, 0 at best. NaN on either side gives 0."""
    misfit = np.minimum(((sizes[:, None] - usual) / spread) ** 2 / 2, MOST_ODDS)
    return np.asarray(np.nan_to_num(np.fmin.reduce(misfit, axis=1, keepdims=True) - misfit))
