"""What a gallery made of each query photo, and the figures of them all."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from twinshot.datasets.box_files.labelled import LabelledBox, LabelledPhoto
from twinshot.results import Detection, Prediction
from twinshot_evaluation.detection.precision import (
    FALSE,
    OVERLAP,
    Matching,
    average_precision,
    match,
    precision_and_recall,
)


@dataclass(frozen=True)
class Outcome:
    """`found` is what detection gave. `named` holds each true box that counts, with the answer for that very box."""

    photo: LabelledPhoto
    found: Sequence[Detection]
    named: Sequence[tuple[LabelledBox, Prediction]]

    def class_blind(self) -> Matching:
        return match([one.box for one in self.found], [one.objectness for one in self.found], self.photo.objects)

    def of_class(self, label: str, *, accepted: bool) -> Matching:
        """An object goes to its nearest class, or with `accepted` only to the class that the threshold lets it have."""
        own = [one for one in self.found if (one.label if accepted else one.best) == label]
        return match([one.box for one in own], [one.confidence * one.objectness for one in own], self.truths(label))

    def truths(self, label: str) -> list[LabelledBox]:
        return [one for one in self.photo.objects if one.label == label]

    @property
    def labels(self) -> set[str]:
        return {one.label for one in self.photo.objects} | {one.best for one in self.found}


def summarise(outcomes: Sequence[Outcome], taught: Collection[str]) -> dict[str, Any]:
    """Shares are in percent. Mean AP is over the classes that the queries show, whether they were taught or not."""
    showing: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        for label in outcome.labels:
            showing.setdefault(label, []).append(outcome)
    classes, precisions, accepted = {}, [], []
    for label, own in sorted(showing.items()):
        precision = average_precision(one.of_class(label, accepted=False) for one in own)
        matchings = [one.of_class(label, accepted=True) for one in own]
        classes[label] = {"ap": _percent(precision), **_at_threshold(matchings), **_naming(own, label)}
        classes[label]["taught"] = label in taught
        precisions += [] if precision is None else [precision]
        accepted += matchings
    blind = [one.class_blind() for one in outcomes]
    return {
        "overlap": OVERLAP,
        "photos": len(outcomes),
        "objects": sum(len(one.found) for one in outcomes),
        "class_blind_ap": _percent(average_precision(blind)),
        **{f"class_blind_{name}": value for name, value in _at_threshold(blind).items()},
        "mean_ap": _percent(sum(precisions) / len(precisions)),
        **_at_threshold(accepted),
        "false_per_photo": round(sum(list(one.matches).count(FALSE) for one in accepted) / len(outcomes), 3),
        **_naming(outcomes, None),
        "classes": classes,
    }


def _at_threshold(matchings: Sequence[Matching]) -> dict[str, float | None]:
    return dict(zip(("precision", "recall"), map(_percent, precision_and_recall(matchings)), strict=True))


def _naming(outcomes: Sequence[Outcome], label: str | None) -> dict[str, Any]:
    pairs = [pair for one in outcomes for pair in one.named if label in (None, pair[0].label)]

    def share(right: int) -> float | None:
        return _percent(right / len(pairs)) if pairs else None

    return {
        "boxes": len(pairs),
        "named": share(sum(answer.best == truth.label for truth, answer in pairs)),
        "named_and_kept": share(sum(answer.label == truth.label for truth, answer in pairs)),
    }


def _percent(share: float | None) -> float | None:
    return None if share is None else round(100 * share, 2)
