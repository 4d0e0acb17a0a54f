"""A metric fitted to one gallery: it plays down what varies within a class, and what all classes share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from twinshot.arrays import Floats, as_stored, similarities, unit, whitening
from twinshot.colour import COLOUR_DIM
from twinshot.errors import InputError
from twinshot.support import Shot

MIN_CLASSES = 2


@dataclass(frozen=True)
class Tuning:
    colour: float = 0.5
    between: float = 0.1
    shrinkage: float = 0.7
    few_rows: float = 50
    few_classes: float = 2


TUNING = Tuning()


@dataclass(frozen=True)
class Metric:
    """A (width,) centre and a (width, width) matrix over features and colours."""

    centre: Floats
    matrix: Floats


def place(rows: Floats, metric: Metric | None) -> Floats:
    """Map (n, dim + COLOUR_DIM) rows to the unit vectors that a search compares. Without a metric, colour is unused."""
    if metric is None:
        return unit(rows[:, :-COLOUR_DIM])
    centred = rows - metric.centre
    centred[~rows[:, -COLOUR_DIM:].any(axis=1), -COLOUR_DIM:] = 0  # a class without photos has the usual colours
    return unit(similarities(centred, metric.matrix) if len(rows) < 256 else centred @ metric.matrix.T)


def fit_metric(classes: Sequence[Sequence[Shot]], tuning: Tuning = TUNING) -> Metric:
    """Centre on the gallery, and whiten by its shrunk within-class covariance, which photos and crops both feed."""
    groups = [np.concatenate([shot.rows for shot in shots]) for shots in classes if shots]
    if len(groups) < MIN_CLASSES:
        raise InputError(f"Adapting needs at least {MIN_CLASSES} classes with photos, and there are {len(groups)}.")
    weights = np.ones(groups[0].shape[1], np.float32)
    weights[-COLOUR_DIM:] = tuning.colour
    means = np.stack([rows.mean(axis=0) for rows in groups])
    middle = means.mean(axis=0)
    within = np.concatenate([rows - mean for rows, mean in zip(groups, means, strict=True)]) * weights
    between = (means - middle) * weights
    covariance = within.T @ within / len(within) + tuning.between * between.T @ between / len(between)
    shrinkage = tuning.shrinkage * (1 + tuning.few_rows / max(len(within) - len(groups), 1))
    matrix = whitening(covariance, shrinkage) * weights * shrinkage**0.5
    return Metric(as_stored(middle * len(groups) / (len(groups) + tuning.few_classes)), as_stored(matrix))
