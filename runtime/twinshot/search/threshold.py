"""Deciding that an object is unknown, and what a threshold keeps and lets in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from twinshot.arrays import Array, similarities
from twinshot.bundle.scoring import threshold_for
from twinshot.encoders.embeddings import Embeddings
from twinshot.errors import InputError
from twinshot.options import finite_number
from twinshot.search.calibration import KEEP, Evidence
from twinshot.search.fit import Calibration
from twinshot.search.index import Index, Ranking
from twinshot.search.metric import search_vectors

MIN_OWN_CLASSES = 4
MIN_KNOWN = 4
"""Fewer photos than this say nothing of a share."""
DRIFT = 0.75
"""In deviations: how far the scores of later photos may lie from those of the stored ones, however many those are."""
KNOWN = "the gallery's own photos, each held out in turn"
REJECTS = "the photos to reject"
OWN_CLASSES = "the gallery's own classes, each left out in turn"
BUNDLE = "the bundle's validation classes"


@dataclass(frozen=True)
class Goal:
    """At most one is set. With none, the threshold keeps the share KEEP."""

    keep: float | None = None
    false_accept: float | None = None
    value: float | None = None


@dataclass(frozen=True)
class Share:
    """An estimate, and the range in which that of new photos is likely to lie."""

    estimate: float
    range: tuple[float, float]


@dataclass(frozen=True)
class Threshold:
    """`kept` and `let_in` are the shares of known objects and of strangers that pass, or None without evidence."""

    value: float
    source: str | None
    kept: Share | None
    let_in: Share | None


def check_rate(false_accept: float) -> float:
    if not 0 < finite_number(false_accept, "A false-accept rate") < 1:
        raise InputError(f"A false-accept rate lies between 0 and 1, such as 0.05 for 5%, not {false_accept}.")
    return float(false_accept)


def check_keep(keep: float) -> float:
    if not 0 < finite_number(keep, "The share to keep") < 1:
        raise InputError(f"The share to keep lies between 0 and 1, such as 0.99 for 99%, not {keep}.")
    return float(keep)


def refuse_too_few(n_photos: Sequence[int]) -> None:
    """A share to keep is measured on photos that their class can spare."""
    if (spare := sum(count for count in n_photos if count > 1)) < MIN_KNOWN:
        raise InputError(
            f"A share to keep is measured on classes with two or more photos. Those have {spare} photos in all, and "
            f"{MIN_KNOWN} are needed. Enrol more, or aim at a false-accept rate."
        )


def choose_threshold(index: Index, goal: Goal, evidence: Evidence) -> Threshold:
    """`index` has been calibrated on the `evidence`."""
    calibration, known, rejects = index.fitted.fit.calibration, evidence.known, evidence.rejects
    source: str | None = None
    if goal.value is not None:
        value = goal.value
    elif goal.false_accept is not None:
        value, source = _letting_in(index, goal.false_accept, evidence)
    else:
        value, source = keeping(calibration, goal.keep or KEEP), KNOWN if len(known) else BUNDLE
    strangers = rejects if source == REJECTS or len(rejects) > len(evidence.left_out) else evidence.left_out
    return Threshold(float(value), source, _kept(value, known, calibration), _let_in(value, strangers, calibration))


def keeping(calibration: Calibration, keep: float) -> float:
    return calibration.known - NormalDist().inv_cdf(keep) * calibration.spread


def _letting_in(index: Index, false_accept: float, evidence: Evidence) -> tuple[float, str]:
    enough = max(math.ceil(1 / false_accept) - 1, 1)
    if len(evidence.rejects) >= enough:
        return threshold_for(evidence.rejects, false_accept), REJECTS
    if np.count_nonzero(index.n_photos) >= MIN_OWN_CLASSES and len(evidence.left_out) >= enough:
        return threshold_for(evidence.left_out, false_accept), OWN_CLASSES
    return index.scoring.near_threshold(false_accept, len(index)), BUNDLE


def _kept(value: float, known: Array, calibration: Calibration) -> Share | None:
    if len(known) < MIN_KNOWN:
        return None
    above, doubt = (calibration.known - value) / calibration.spread, _doubt(len(known))
    low, estimate, high = (NormalDist().cdf(above + way * doubt) for way in (-1, 0, 1))
    held_out = float(np.mean(known > value))
    return Share(estimate, (min(low, held_out), max(high, held_out)))


def _let_in(value: float, strangers: Array, calibration: Calibration) -> Share | None:
    if (count := len(strangers)) < MIN_KNOWN:
        return None
    doubt = _doubt(count) * calibration.spread
    low, passed, high = (int(np.count_nonzero(strangers > value - way * doubt)) for way in (-1, 0, 1))
    return Share(passed / count, (low / (count + 2), (high + 2) / (count + 2)))


def _doubt(count: int) -> float:
    """In deviations: the drift, and twice the standard error of a median of so many scores."""
    return math.hypot(DRIFT, 2 * math.sqrt(math.pi / 2 / count))


class Rejection:
    """Turns away a query whose score is too low, or that is more like a photo to reject than like any class.

    Those photos together have the prior of one class, or hundreds of them would outbid the classes by chance.
    """

    def __init__(self, index: Index, threshold: float | None, rejects: Embeddings) -> None:
        self.threshold = keeping(index.fitted.fit.calibration, KEEP) if threshold is None else threshold
        self._index, self._rejects = index, search_vectors(rejects, index.metric)

    def judge(self, queries: Embeddings, ranking: Ranking) -> tuple[Array, Ranking]:
        """Which queries are known, and the ranking with the nearest photo to reject as a rival for confidence."""
        best = ranking.scores[:, 0]
        if not len(self._rejects):
            return best > self.threshold, ranking
        nearest = similarities(search_vectors(queries, self._index.metric), self._rejects).max(axis=1)
        rival = self._index.scoring.scores(nearest, np.ones(1)) - math.log(len(self._rejects))
        dilution = 1 + ranking.confidences[:, 0] * np.exp(np.minimum(rival - best, 50))
        return best > np.maximum(rival, self.threshold), replace(
            ranking, confidences=ranking.confidences / dilution[:, None]
        )
