"""Confidence: the chance that a class is the right one, with "none of these" among the choices."""

import math

import numpy as np

from twinshot.arrays import Array
from twinshot.search.fit import Calibration

STRANGERS = 1 / 8
"""The share of queries that are taken to be strangers of the gallery's own kind. It errs towards review."""
FAR_BELOW, FALL = 2.4, 3.0
"""So many deviations below known objects, another domain is as likely as they. Its log odds grow by FALL with each."""


def chance_known(best: Array, calibration: Calibration) -> Array:
    """From a query's best score. Those of known objects and of strangers are taken as normal, with one deviation."""
    below = (calibration.known - best) / calibration.spread
    apart = (calibration.known - calibration.strangers) / calibration.spread
    likelier = np.maximum(apart * (below - apart / 2), math.log(calibration.doubt))
    same_kind = likelier + math.log(STRANGERS / (1 - STRANGERS))
    return np.asarray(np.exp(-np.logaddexp(0, np.logaddexp(same_kind, FALL * (below - FAR_BELOW)))))


def confidences(scores: Array, calibration: Calibration, of: Array) -> Array:
    """From (n_queries, n_classes) scores, for the columns in each query's row of `of`."""
    best = scores.max(axis=1, keepdims=True)
    odds = np.exp(np.float32(calibration.sharpness) * (scores - best))
    shares = np.take_along_axis(odds, of, axis=1) / odds.sum(axis=1, keepdims=True, dtype=float)
    return np.asarray(chance_known(best.astype(float), calibration) * shares)
