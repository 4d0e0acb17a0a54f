"""What happened to each query, and the figures that sum it up."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from twinshot.arrays import Array
from twinshot.options import DOUBTFUL_BELOW
from twinshot_evaluation.episodes import UNKNOWN, Episode, Plan

CALIBRATION_BINS, STRANGERS = 15, 0.1
CENTROID, CENTRED, ALL_PHOTOS = "plain centroid", "centred centroid", "photos for all"


@dataclass(frozen=True)
class Scored:
    """For each query: the best score, its confidence, whether it passed as known, and the best wrong class's score."""

    scores: Array
    confidences: Array
    accepted: Array
    impostors: Array
    foretold: float | None = None
    """The share of known objects that the gallery said that it would keep."""


@dataclass(frozen=True)
class Outcome:
    """`best` and each of the `rivals` give a class's position for each query. The paper's recipe scores nothing."""

    episode: Episode
    best: Array
    scored: Scored | None
    rivals: dict[str, Array]
    centroid_scores: Array | None


def auroc(known: Array, strangers: Array) -> float:
    """The chance that a known query outscores a stranger, a tie counting half."""
    ordered = np.sort(strangers)
    below = np.searchsorted(ordered, known, "left") + np.searchsorted(ordered, known, "right")
    return float(below.mean() / (2 * len(strangers)))


def calibration_error(confidences: Array, right: Array, known: Array) -> float:
    """Strangers, if there are any, are weighed to be one query in ten."""
    bins = np.minimum((confidences * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    weights = np.where(known, (1 - STRANGERS) / max(known.sum(), 1), STRANGERS / max((~known).sum(), 1))
    return float(np.abs(np.bincount(bins, weights * (confidences - right))).sum() / weights.sum())


def interval(hits: list[Array]) -> float:
    """Half the width of the 95% interval in points: over episodes, or over the queries of a lone episode."""
    values = np.array([part.mean() for part in hits]) if len(hits) > 1 else hits[0]
    return round(float(196 * values.std(ddof=1) / len(values) ** 0.5), 2) if len(values) > 1 else 0.0


def _percent(hits: list[Array]) -> float | None:
    means = [part.mean() for part in hits if len(part)]
    return round(100 * float(np.mean(means)), 2) if means else None


def summarise(plan: Plan, outcomes: list[Outcome]) -> dict[str, Any]:
    """Accuracies and rates are in percent. A closed-set accuracy counts `best`, accepted or not."""
    truths = [np.array(outcome.episode.truth) for outcome in outcomes]

    def hits(rival: str | None = None, low: int = 0, high: float = np.inf) -> list[Array]:
        answers = [outcome.rivals[rival] if rival else outcome.best for outcome in outcomes]
        return [(a == t)[(t >= low) & (t < high)].astype(float) for a, t in zip(answers, truths, strict=True)]

    ours, rivals = hits(), outcomes[0].rivals
    summary: dict[str, Any] = {"accuracy": _percent(ours), "ci95": interval(ours), "centroid_accuracy": None}
    if CENTROID in rivals:
        plain = hits(CENTROID)
        gains = [mine - theirs for mine, theirs in zip(ours, plain, strict=True)]
        summary |= {"centroid_accuracy": _percent(plain), "centroid_ci95": interval(plain)}
        summary |= {"gain": _percent(gains), "gain_ci95": interval(gains)}
    if CENTRED in rivals:
        summary |= {"centred_accuracy": _percent(hits(CENTRED)), "centred_ci95": interval(hits(CENTRED))}
    if plan.text_only:
        summary |= {
            "text_only_recall": _percent(hits(high=plan.text_only)),
            "photo_recall": _percent(hits(low=plan.text_only)),
            "photo_recall_with_photos_for_all": _percent(hits(ALL_PHOTOS, low=plan.text_only)),
        }
    if plan.ablation:
        summary["ablation"] = {rival: _percent(hits(rival)) for rival in rivals}
        if plan.recipe == "fast":
            summary["ablation"]["shipped recipe"] = _percent(ours)
        summary["ablation_ci95"] = {rival: interval(hits(rival)) for rival in rivals}
        summary["ablation_gap_ci95"] = {
            rival: interval([mine - theirs for mine, theirs in zip(ours, hits(rival), strict=True)]) for rival in rivals
        }
    if scored := [outcome.scored for outcome in outcomes if outcome.scored]:
        known = np.concatenate(truths) != UNKNOWN
        scores, confidences, accepted = (
            np.concatenate([getattr(part, name) for part in scored]) for name in ("scores", "confidences", "accepted")
        )
        right = np.concatenate([outcome.best for outcome in outcomes]) == np.concatenate(truths)
        summary["ece"] = round(calibration_error(confidences, right, known), 4)
        summary["known_kept"] = _percent([accepted[known]])
        summary["kept_foretold"] = _percent([np.array([one.foretold]) for one in scored if one.foretold is not None])
        if not known.all():
            summary["false_accepts"] = _percent([accepted[~known]])
            summary["sure_false_accepts"] = _percent([(accepted & (confidences >= DOUBTFUL_BELOW))[~known]])
            summary["auroc"] = round(auroc(scores[known], scores[~known]), 4)
            summary["kept_at_5"] = _percent([scores[known] > np.quantile(scores[~known], 0.95)])
            if CENTROID in rivals:
                cosines = np.concatenate([np.asarray(outcome.centroid_scores) for outcome in outcomes])
                summary["centroid_auroc"] = round(auroc(cosines[known], cosines[~known]), 4)
    shape = {"way": len(outcomes[0].episode.labels), "shot": plan.shots[0] if len(plan.shots) == 1 else plan.shots}
    return summary | shape | {"episodes": len(outcomes), "queries": sum(map(len, truths)), "recipe": plan.recipe}
