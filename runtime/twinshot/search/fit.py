"""What a gallery has learnt from its own photos, besides its metric."""

import json
from dataclasses import dataclass, field

from twinshot.bundle.records import parse

NAME_LEVEL = 0.13
"""The usual cosine between a photo and a name that fits it."""


@dataclass(frozen=True)
class Calibration:
    """What scores mean in one gallery.

    The best score of a known object has the mean `known` and the deviation `spread`, and that of a stranger of the
    same kind the mean `strangers`. However high the score, the odds of such a stranger stay above the share `doubt`
    of what they are at first. `sharpness` turns the differences between classes' scores into log odds.
    """

    known: float = 0.0
    spread: float = 1.0
    strangers: float = -1.0
    doubt: float = 0.5
    sharpness: float = 1.0


@dataclass(frozen=True)
class Fit:
    """`trust` in names, and their `anchoring`, run from 0 to 1.

    `name_level` is the usual cosine between a class's photos and its name, `name_gap` how far that exceeds the name's
    cosine to any photo, and `name_mean` the mean over all photos and names. Where `names_mislead`, the search passes
    over the synthetic features that a name has moved. `tightness` is the usual cosine between two photos of a class.
    A query whose plain cosine to its best class is below `unrelated` is of another domain. `size_spread` is the
    deviation of the logarithm of a box's size within a class, or None where size tells no classes apart.
    """

    trust: float = 0.0
    anchoring: float = 1.0
    name_level: float = NAME_LEVEL
    name_gap: float = 0.0
    name_mean: float = 0.0
    names_mislead: bool = False
    tightness: float | None = None
    unrelated: float = -1.0
    size_spread: float | None = None
    calibration: Calibration = field(default_factory=Calibration)


def read_fit(text: str | None) -> Fit | None:
    """None for no fit, and for one of an earlier release, which has no calibration and must be made again."""
    fields = None if text is None else json.loads(text)
    return None if fields is None or (isinstance(fields, dict) and "calibration" not in fields) else parse(Fit, fields)
