"""What the library returns. The fields are those of the commands' JSON."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, in pixels of the upright picture."""


@dataclass(frozen=True)
class Candidate:
    """One of an answer's `top` classes."""

    label: str
    score: float
    confidence: float


@dataclass(frozen=True)
class Prediction:
    """The answer for a picture or a box. `label` is None when the object is unknown.

    `best` is the nearest class regardless. A higher `score` is more surely known. `confidence` is the probability that
    `best` is right, where the object may also be of no class. `path` is None for bytes and arrays. `box` is the part of
    the picture that was asked about, if one was. `metadata` is that of the class `label`, so an unknown object has
    none.
    """

    path: str | None
    label: str | None
    best: str
    score: float
    confidence: float
    top: tuple[Candidate, ...]
    box: Box | None = None
    metadata: dict[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Detection:
    """An object in a picture. `objectness` is the probability that the box holds an object at all.

    The other fields are those of the box's `Prediction`.
    """

    box: Box
    label: str | None
    best: str
    score: float
    confidence: float
    top: tuple[Candidate, ...]
    objectness: float
    metadata: dict[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Enrolment:
    """What teaching did to a class. `photos` counts all of its photos, and `added` those that were new."""

    label: str
    photos: int
    added: int
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Correction:
    """Like an `Enrolment`, but `label` is None for the photos to reject and for frames of the empty scene."""

    label: str | None
    photos: int
    added: int
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Doubtful:
    """A picture that waits for review, with the answer that it got at `time` (ISO 8601, in UTC).

    `box` is in pixels of the stored picture, which may be smaller than the camera's.
    """

    id: int
    time: str
    path: str | None
    label: str | None
    best: str
    score: float
    confidence: float
    top: tuple[Candidate, ...]
    box: Box | None


@dataclass(frozen=True)
class ClassInfo:
    """A class, with the number of its `photos`. Its `id` stays the same over a rename, a copy, a sync and an undo."""

    label: str
    photos: int
    text: str | None
    attributes: dict[str, float] | None
    metadata: dict[str, str] = field(default_factory=dict, hash=False)
    id: str = field(default="", compare=False)


@dataclass(frozen=True)
class HistoryEntry:
    """A change that can be undone. `time` is ISO 8601, in UTC. `action` is one word, and `summary` what it did."""

    number: int
    time: str
    action: str
    summary: str


@dataclass(frozen=True)
class PhotoInfo:
    """A stored photo. Its `id` is never used again in its gallery, and `name` is that of its file, if it had one."""

    id: int
    name: str


@dataclass(frozen=True)
class ThresholdInfo:
    """The threshold for unknown objects. `keep`, `false_accept` and `fixed` say what you asked for.

    `fitted_on` names the evidence, and `rejects` counts the photos to reject. `kept` and `let_in` are the shares of
    known objects and of strangers that pass, or None if the stored photos are too few to tell. Each comes with the
    range in which the share of new photos is likely to lie.
    """

    threshold: float
    false_accept: float | None
    fitted_on: str | None
    rejects: int
    fixed: bool
    keep: float | None
    kept: float | None
    let_in: float | None
    kept_range: tuple[float, float] | None = None
    let_in_range: tuple[float, float] | None = None


@dataclass(frozen=True)
class ThresholdCost:
    """What a threshold would keep and let in, as in `ThresholdInfo`."""

    threshold: float
    kept: float | None
    let_in: float | None


@dataclass(frozen=True)
class ModelInfo:
    """A model as it runs. `image_size` is the side of the square that its backbone sees, in pixels.

    `max_batch` photos pass through the backbone at once. `detector` says whether the bundle can find objects.
    """

    name: str
    bundle: Path
    backend: str
    device: str
    precision: str
    max_batch: int
    image_size: int
    detector: bool

    def __str__(self) -> str:
        return f"{self.name} in {self.precision} on the {self.backend} back end ({self.device})"


def as_json(result: Any) -> dict[str, Any]:
    """A result's fields. `box` and `metadata` are left out where there is none."""
    return {name: value for name, value in asdict(result).items() if value or name not in ("box", "metadata")}
