"""What a gallery's scores mean: where its known objects and its strangers lie, and how much a lead is worth.

Each is a prior that holds across domains, which the gallery's own photos then move.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from twinshot.arrays import Array
from twinshot.search.fit import Calibration
from twinshot.search.holdout import HeldOut
from twinshot.search.index import Index
from twinshot.search.names import emphasis

KEEP = 0.95
"""The share of known objects that the default threshold keeps."""
KNOWN = 0.65
"""The prior closeness of a known object to a class of one photo."""
SPREAD, NAMES_SPREAD = 3.3, 0.04
"""The prior deviation of those scores, and what each unit of the names' weight adds to it."""
PRIOR_PHOTOS = 8
"""As how many held-out photos the prior deviation counts."""
TOGETHER, MOST_PHOTOS = 1.4, 8
"""Photos that are enrolled together flatter each other. So the prior score counts as this many of a class's photos,
of which no more than so many count."""
SMALLER_CLASS = (0.15, 0.4)
"""In deviations: what a held-out photo loses by meeting its class with fewer photos, as a rule and at the most."""
OFF_CENTRE = 5.0
"""What any two photos score without a metric, where a model with a text tower has only roughly centred them."""
SEPARATION = (1.0, 2.0)
"""In deviations: the least and the prior distance from strangers to known objects."""
SHARPNESS, NAME_WEIGHT = 1.0, 160.0
"""The prior sharpness, and the weight of names that halves it."""
_SHARPNESS_DOUBT = 0.5
_FACTORS = np.exp(np.linspace(-3, 3, 25) * _SHARPNESS_DOUBT)


@dataclass(frozen=True)
class Evidence:
    """A gallery's answers to its `held` photos, and the best scores of strangers.

    Those are its own photos when their class is `left_out`, and the photos to reject.
    `studio` pictures score each other far higher than a camera's photos will, so they are no evidence of those.
    """

    held: HeldOut
    left_out: Array
    rejects: Array
    studio: bool = False

    @property
    def known(self) -> Array:
        return np.empty(0) if self.studio else self.held.scores[:, :1].ravel()


def calibrate(index: Index, evidence: Evidence) -> Calibration:
    counts, fit, scores = index.n_photos[index.n_photos > 0], index.fitted.fit, evidence.known
    names = float(index.scoring.name_weights(counts.tolist() or [1]).mean()) if index.scoring.names else 0.0
    known, spread = _prior(index, evidence, names * (fit.trust if len(counts) else 1))
    if len(scores):
        middle = float(np.median(scores))
        below = np.clip(middle - scores, 0, 3 * spread)  # the threshold lies on this side, and a wrong photo far out
        spread = math.sqrt((2 * float(below @ below) + PRIOR_PHOTOS * spread**2) / (len(scores) + PRIOR_PHOTOS))
        towards_prior = (known - middle) * TOGETHER / min(float(counts[counts > 1].mean()), MOST_PHOTOS)
        known = middle + min(SMALLER_CLASS[0] * spread + towards_prior, SMALLER_CLASS[1] * spread)
    apart = SEPARATION[1] * spread
    if len(evidence.left_out) and not evidence.studio:
        # It is the strangers that score highest which get in, so their curve is laid through the upper quartile.
        strangers = float(np.quantile(evidence.left_out, 0.75)) - NormalDist().inv_cdf(0.75) * spread
        apart = max(known - strangers, SEPARATION[0] * spread)
    guess = SHARPNESS / (1 + names * (emphasis(fit) if len(counts) else 0) / NAME_WEIGHT)
    doubt = 1 / (len(evidence.left_out) + len(scores) + 2)  # the rule of succession
    return Calibration(known, spread, known - apart, doubt, fit_sharpness(evidence.held, guess))


def _prior(index: Index, evidence: Evidence, names: float) -> tuple[float, float]:
    """With no two classes to compare, nothing but the threshold turns other domains away, so it is the bundle's."""
    spread = math.hypot(SPREAD, NAMES_SPREAD * names)
    if not len(evidence.left_out):
        off_centre = OFF_CENTRE if index.scoring.names and index.metric is None else 0.0
        return index.scoring.default_threshold(len(index)) + off_centre + NormalDist().inv_cdf(KEEP) * SPREAD, spread
    scale, offset = index.scoring.lines([1])[:, 0]
    return float(scale * KNOWN + offset), spread


def fit_sharpness(held: HeldOut, guess: float) -> float:
    """The factor, near `guess`, under which the leads best foretell which answers were right."""
    if held.scores.shape[1] < 2:
        return guess
    behind = held.scores[:, 1:] - held.scores[:, :1]
    against = np.logaddexp.reduce(guess * _FACTORS[:, None, None] * behind, axis=2)
    loss = np.logaddexp(0, np.where(held.right, against, -against)).sum(axis=1)
    loss += (np.log(_FACTORS) / _SHARPNESS_DOUBT) ** 2 / 2
    return guess * float(np.exp(np.average(np.log(_FACTORS), weights=np.exp(loss.min() - loss))))
