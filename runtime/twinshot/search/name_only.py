"""Classes that have a name and no photo, beside classes with photos, where the model has its own text tower.

The classes with both show how names turn into pictures in this gallery. So a kernel ridge regression foresees a centre
for each bare name, and the class is then searched as if it had that one photo. The gallery's photos are also known not
to show that class, so a query must suit the name better than they do.
"""

import math
from dataclasses import dataclass

import numpy as np

from twinshot.arrays import Array, Floats, similarities, unit
from twinshot.bundle.scoring import CLASS_RANGE
from twinshot.search.fit import NAME_LEVEL, Fit

RIDGE = 0.3
RIVALS = 3
"""The classes whose photos suit a bare name best, and so set its anchor."""
NAME_SPREAD = 0.024
"""The deviation of the cosines between a name and photos that it fits."""
LEAST_ANCHORING = 0.25
"""Even names that never err on the gallery's photos give way this far to a class that has none."""
HANDICAP = 1.7
"""What a class without photos loses in score, so that the others lose less than a point of recall to it."""
CROWDING = 0.01
"""Without any photo, the level of a name that fits rises by this much with the logarithm of the number of names."""
MAX_TEACHERS = 200


@dataclass(frozen=True)
class Teachers:
    """The classes with photos and a name. `names` and `photos` are the model's own, and `centres` as searched."""

    names: Floats
    photos: Floats
    centres: Floats

    def foresee(self, names: Floats) -> Floats:
        """A search vector for each name. It is zero where there are too few teachers to say anything."""
        mean = self.names.mean(axis=0)
        known = unit(self.names - mean)
        kernel = similarities(known, known) + np.float32(RIDGE) * np.eye(len(known), dtype=np.float32)
        weights = similarities(similarities(unit(names - mean), known), np.linalg.inv(kernel))
        return unit(similarities(weights, self.centres.T))

    def anchors(self, names: Floats, fit: Fit) -> Array:
        """Up to half-way from the level of a name that fits, to what each name reaches with its rivals' photos."""
        reached = np.sort(similarities(names, self.photos))[:, -RIVALS:].mean(axis=1)
        return np.asarray(fit.name_level + max(fit.anchoring, LEAST_ANCHORING) * (reached - fit.name_level) / 2)


def level_among(n_names: int) -> float:
    """Each further name is one more chance that a stranger suits one of them."""
    return NAME_LEVEL + CROWDING * math.log(min(max(n_names, CLASS_RANGE[0]), CLASS_RANGE[1]) / CLASS_RANGE[0])


def choose_teachers(names: Floats, candidates: Array) -> Array:
    """At most MAX_TEACHERS of these positions, by their names, so that the order of enrolment is immaterial."""
    return np.asarray(candidates[np.argsort(names[candidates, 0], kind="stable")[:MAX_TEACHERS]])
