"""Naming an item with no more work than it needs: from a look-alike, from one view, or by a vote of its best views."""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from twinshot import DOUBTFUL_BELOW, Classifier, Prediction
from twinshot.video.frames.classifying import patiently
from twinshot.video.items.look_alikes import LookAlikes
from twinshot.video.items.views import View

_SURELY_KNOWN, _SURELY_UNKNOWN = 0.5, 2.0
"""How far a score must lie from the threshold for no other view to be asked."""
_SMALL_PIXELS = 48
"""Another view of a crop this small shows nothing new."""
_CROWD, _CROWD_SECONDS = 3, 2.0
"""Unless so many items have come just before it, within this time by the source's clock, the backbone sees an item.

In a crowd it still checks one look-alike in each such time.
"""


class Namer:
    """For one source. What it answers depends only on the items so far and on the gallery, unless it is `hurried`."""

    def __init__(self, classifier: Classifier, top: int, patience: float) -> None:
        self.patience = patience
        """For how many seconds a gallery that cannot be read is waited for."""
        self._classifier, self._stages, self._top = classifier, classifier.stages, top
        self._look_alikes = LookAlikes(self._stages)
        self._came = deque([-math.inf] * _CROWD, _CROWD)
        self._asked = -math.inf

    def name(self, views: Sequence[View], *, hurried: bool = False) -> Prediction | None:
        """None if the item's pixels had to be dropped, and it has no look-alike."""
        return patiently(partial(self._name, views, hurried), self._stages, self.patience)

    def as_class(self, view: View, label: str | None) -> Prediction:
        """The scores of a whole region, under the `label` that inspection has given its part."""
        stages = self._stages
        (answer,) = stages.search(stages.embed([stages.view(view.crop)]), self._top)
        return replace(answer, label=label, metadata=self._classifier.class_info(label).metadata if label else {})

    def _name(self, views: Sequence[View], hurried: bool) -> Prediction | None:
        best, look_alikes = views[0], self._look_alikes
        now = max(best.place.seconds, self._came[-1])
        spared = now - min(self._came[0], self._asked) < _CROWD_SECONDS
        self._came.append(now)
        look_alikes.follow(self._classifier.version)
        if (hurried or spared or not best.nameable) and (passed := look_alikes.answer_for(best)):
            return replace(passed, metadata=dict(passed.metadata))
        if not best.nameable:
            return None
        self._asked = now
        (answer,) = self._ask(views[:1])
        small = max(best.crop.shape[:2]) <= _SMALL_PIXELS
        if len(views) > 1 and not (hurried or small or self._is_sure(answer)):
            answer = vote([answer, *self._ask(views[1:])])
        look_alikes.add(best, answer)
        return answer

    def _ask(self, views: Sequence[View]) -> list[Prediction]:
        stages = self._stages
        seen = [stages.view(one.crop, (0, 0, one.crop.shape[1], one.crop.shape[0])) for one in views]
        return stages.search(stages.embed(seen), self._top, [one.size for one in views])

    def _is_sure(self, answer: Prediction) -> bool:
        lead = answer.score - self._classifier.threshold
        if answer.label is None:
            return lead <= -_SURELY_UNKNOWN
        return lead >= _SURELY_KNOWN and answer.confidence >= DOUBTFUL_BELOW


def vote(predictions: Sequence[Prediction]) -> Prediction:
    """Of the views that give the class with the most confidence in all, the one with the median score.

    The threshold was fitted to single photos. The highest of several scores would let more strangers in.
    """
    totals: defaultdict[str, float] = defaultdict(float)
    for one in predictions:
        totals[one.best] += one.confidence
    winner = max(totals, key=totals.__getitem__)
    agreeing = sorted((one for one in predictions if one.best == winner), key=lambda one: one.score)
    return agreeing[len(agreeing) // 2]
