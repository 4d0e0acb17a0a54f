"""Showing and setting when an object counts as unknown, and what a threshold keeps and lets in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from twinshot.classify.gallery_index import goal_of
from twinshot.classify.pipeline import Pipeline
from twinshot.errors import InputError
from twinshot.options import finite_number
from twinshot.results import ThresholdCost, ThresholdInfo
from twinshot.search.calibration import Evidence
from twinshot.search.threshold import (
    MIN_KNOWN,
    Goal,
    Share,
    Threshold,
    check_keep,
    check_rate,
    choose_threshold,
    refuse_too_few,
)
from twinshot.store.gallery import Gallery
from twinshot.store.photos import REJECTS, NewPhoto

T = TypeVar("T")
CURVE_POINTS = 41


def threshold_in_force(pipeline: Pipeline) -> float:
    with pipeline.gallery.reading():
        pipeline.indexed.refresh()
        return pipeline.indexed.rejection.threshold


def threshold_info(pipeline: Pipeline) -> ThresholdInfo:
    return ThresholdCosts(pipeline).in_force()


def checked_goal(keep: float | None, false_accept: float | None, value: float | None) -> Goal:
    if false_accept is not None and value is not None:
        raise InputError("Give a false-accept rate or a threshold, not both.")
    if keep is not None and (false_accept is not None or value is not None):
        raise InputError("A share to keep sets the threshold by itself: give no false-accept rate or value with it.")
    return Goal(
        None if keep is None else check_keep(keep),
        None if false_accept is None else check_rate(false_accept),
        None if value is None else finite_number(value, "A threshold"),
    )


def set_threshold(
    pipeline: Pipeline,
    false_accept: float | None,
    value: float | None,
    rejects: Sequence[NewPhoto],
    *,
    reset: bool,
    keep: float | None = None,
) -> None:
    """Aim at a false-accept rate or a share to keep, or fix the threshold, and add photos to reject.

    What is not given stays. `reset` first drops the aim, and keeps the photos to reject.
    """
    goal, gallery, settings = checked_goal(keep, false_accept, value), pipeline.gallery, pipeline.gallery.settings
    with pipeline.changing("threshold", whole=True):
        if reset or goal != Goal():
            settings.update(keep=goal.keep, false_accept=goal.false_accept, threshold=goal.value, threshold_source=None)
        if keep is not None:
            refuse_too_few([stored.photos for stored in gallery.classes.all()])
        gallery.photos.add_new(REJECTS, rejects)
        settings.advance(afresh=True)


def fixed_threshold_warnings(gallery: Gallery, when: str) -> list[str]:
    fixed = goal_of(gallery.settings).value is not None
    return [f"The fixed threshold was chosen {when}. Check it with 'gallery threshold'."] if fixed else []


@dataclass(frozen=True)
class _Measured:
    version: str
    evidence: Evidence


class ThresholdCosts:
    """The stored photos' scores are measured once for each version of the gallery. For one thread at a time."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._gallery, self._indexed = pipeline.gallery, pipeline.indexed
        self._measured: _Measured | None = None

    def in_force(self) -> ThresholdInfo:
        def info(evidence: Evidence) -> ThresholdInfo:
            settings, cost = self._gallery.settings, self._cost(self._indexed.rejection.threshold, evidence)
            return self._info(goal_of(settings), replace(cost, source=self._indexed.threshold_source))

        return self._with_evidence(info)

    def preview(self, goal: Goal) -> ThresholdInfo:
        def info(evidence: Evidence) -> ThresholdInfo:
            index = self._indexed.index
            if goal.keep is not None:
                refuse_too_few(index.n_photos.tolist())
            chosen = choose_threshold(index, goal, evidence)
            return self._info(goal, replace(self._cost(chosen.value, evidence), source=chosen.source))

        return self._with_evidence(info)

    def curve(self) -> list[ThresholdCost]:
        """From a threshold that lets everything in to one that keeps nothing. It is empty with too few photos."""

        def costs(evidence: Evidence) -> list[ThresholdCost]:
            parts = [part for part in (evidence.known, evidence.left_out, evidence.rejects) if len(part) >= MIN_KNOWN]
            if not parts:
                return []
            scores = np.concatenate([*parts, [self._indexed.rejection.threshold]])
            values = np.linspace(scores.min() - 0.01, scores.max() + 0.01, CURVE_POINTS)
            costs = (self._cost(value, evidence) for value in values)
            return [ThresholdCost(one.value, _estimate(one.kept), _estimate(one.let_in)) for one in costs]

        return self._with_evidence(costs)

    def _cost(self, value: float, evidence: Evidence) -> Threshold:
        return choose_threshold(self._indexed.index, Goal(value=value), evidence)

    def _info(self, goal: Goal, cost: Threshold) -> ThresholdInfo:
        rejects, fixed = len(self._indexed.rejects), goal.value is not None
        shares = _estimate(cost.kept), _estimate(cost.let_in)
        kept, let_in = (None if share is None else share.range for share in (cost.kept, cost.let_in))
        return ThresholdInfo(
            cost.value, goal.false_accept, cost.source, rejects, fixed, goal.keep, *shares, kept, let_in
        )

    def _with_evidence(self, use: Callable[[Evidence], T]) -> T:
        """Holding photos out takes longest, and is done between two transactions, so that classifying goes on."""
        gallery, indexed = self._gallery, self._indexed
        with gallery.reading():
            indexed.refresh()
            version = gallery.version()
            if self._measured and self._measured.version == version:
                return use(self._measured.evidence)
            sample, metric, ids = indexed.sample(), indexed.index.metric, list(indexed.ids)
        held = sample.fit(adapt=False, fixed=metric).held
        with gallery.reading():
            indexed.refresh()
            if (gallery.version(), indexed.ids) != (version, ids):  # changed meanwhile: once more, and all in one
                sample = indexed.sample()
                held = sample.fit(adapt=False, fixed=indexed.index.metric).held
            evidence = sample.evidence(indexed.index, held, indexed.rejects)
            self._measured = _Measured(gallery.version(), evidence)
            return use(evidence)


def _estimate(share: Share | None) -> float | None:
    return None if share is None else share.estimate
