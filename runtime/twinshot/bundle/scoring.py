"""From similarities to scores and thresholds, with constants fitted on validation classes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from twinshot.arrays import Array

CLASS_RANGE = (5, 100)
"""The gallery sizes between which the default threshold rises."""


def closeness(similarities: Array) -> Array:
    """Cosines, stretched at both ends: a small lead is worth more among look-alikes, and where rivals are near 0."""
    return np.asarray(0.2 * np.tanh(similarities / 0.2) - np.log1p(-np.minimum(similarities, 1) / 1.1))


@dataclass(frozen=True)
class Scoring:
    """The lines from cosines to scores. Each gallery calibrates for itself what a score means.

    A class known by name alone, one with a photo and one with many reach very different cosines, so the line from
    closeness to score depends on the number of photos; `scales` and `offsets` give it at each count in `photos`.

    `threshold` turns clear strangers away from a gallery that has no two classes with photos to calibrate on.
    `near` is the scores that a single class gives to the shares `tails` of other classes of its own domain.
    `look_alike` is a cosine between two classes' centres that classes which are easy to tell apart hardly ever reach.
    For a model with its own text tower, `names` weighs the cosine between the photo and the class's name, at each
    count in `photos`.
    """

    photos: tuple[int, ...]
    scales: tuple[float, ...]
    offsets: tuple[float, ...]
    threshold: float
    tails: tuple[float, ...]
    near: tuple[float, ...]
    look_alike: float
    names: tuple[float, ...] = ()

    def scores(self, similarities: Array, n_photos: Array) -> Array:
        """Both are (..., n_classes), or broadcast to that."""
        scale, offset = self.lines(n_photos)
        return np.asarray(scale * closeness(similarities) + offset)

    def lines(self, n_photos: Array | Sequence[int]) -> Array:
        """The scale and the offset for each number of photos, along a new first axis."""
        return np.array([np.interp(n_photos, self.photos, knots) for knots in (self.scales, self.offsets)])

    def name_weights(self, n_photos: Sequence[int]) -> Array:
        return np.asarray(np.interp(n_photos, self.photos, self.names))

    def default_threshold(self, n_classes: int) -> float:
        """Twice the classes are twice the chances that one resembles a stranger, so the odds must be twice as good."""
        return self.threshold + math.log(min(max(n_classes, CLASS_RANGE[0]), CLASS_RANGE[1]) / CLASS_RANGE[0])

    def near_threshold(self, false_accept: float, n_classes: int) -> float:
        """Each class is one more chance for a stranger to get in, so each may let in fewer."""
        tail = 1 - (1 - false_accept) ** (1 / max(n_classes, 1))
        return float(np.interp(np.log(tail), np.log(self.tails), self.near))


def threshold_for(strangers: Array, false_accept: float) -> float:
    """The score that a new stranger like these exceeds with probability `false_accept`, if they are enough."""
    return float(np.quantile(strangers, min(1.0, (1 - false_accept) * (1 + 1 / len(strangers)))))
