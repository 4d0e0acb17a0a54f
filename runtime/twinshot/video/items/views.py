"""An item's best views, which are all that is kept of its frames."""

import math
from dataclasses import dataclass, replace

import numpy as np

from twinshot.arrays import Floats, Pixels
from twinshot.extras import opencv
from twinshot.results import Box

VIEWS = 3
_CUT = 0.3
_MARGIN = 0.25
_LEAST_SHARE_OF_BEST = 0.5
_SHARPNESS_SIDE = 128


@dataclass(frozen=True)
class Place:
    """When and where an item was seen, in pixels of that frame. The frame `arrived` by the monotonic clock."""

    arrived: float
    frame: int
    seconds: float
    box: Box


@dataclass(frozen=True)
class Surroundings:
    """A piece of a frame, with its `corner` in the frame and the item's `box` in the piece."""

    pixels: Pixels
    corner: tuple[int, int]
    box: Box

    @classmethod
    def of(cls, frame: Pixels, box: Box) -> "Surroundings":
        left, top, right, bottom = box
        margin = _MARGIN * max(right - left, bottom - top)
        x, y = max(0, math.floor(left - margin)), max(0, math.floor(top - margin))
        piece = cut_out(frame, (x, y, right + margin, bottom + margin))
        return cls(piece.copy(), (x, y), (left - x, top - y, right - x, bottom - y))


@dataclass(frozen=True)
class View:
    """The `crop` of the box, and the detector's `features` in it.

    The whole `frame` is held only for review, and the `surroundings` only for inspection.
    """

    quality: float
    place: Place
    crop: Pixels
    features: Floats | None
    cut: bool
    frame: Pixels | None = None
    surroundings: Surroundings | None = None
    nameable: bool = True
    """False once the crop has been shrunk for want of memory."""
    size: float = math.nan
    """Of the box, as a search takes it."""

    @property
    def nbytes(self) -> int:
        held = self.crop, self.frame, self.surroundings.pixels if self.surroundings else None
        return sum(one.nbytes for one in held if one is not None)


def cut_out(pixels: Pixels, box: Box) -> Pixels:
    """The pixels that `classify` takes for the box. They still belong to the frame."""
    return pixels[math.floor(box[1]) : math.ceil(box[3]), math.floor(box[0]) : math.ceil(box[2])]


def quality(crop: Pixels, frame: Pixels, objectness: float, *, cut: bool, overlapped: float, filled: float) -> float:
    """How good a view is beside others of the same item: whole, clear of other items, large, sharp and surely boxed.

    A box that takes in some scenery is large and sharp too, but less `filled` with what has come.
    """
    cv2, stride = opencv(), max(1, min(crop.shape[:2]) // _SHARPNESS_SIDE)
    grey = cv2.cvtColor(np.ascontiguousarray(crop[::stride, ::stride]), cv2.COLOR_RGB2GRAY)
    sharpness = 1 + cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1].item()
    share = crop.size / frame.size
    size = _CUT * share if cut else share**0.25  # of views that are cut, the largest shows the most
    return float(size * (1.05 - overlapped) ** 4 * (0.1 + filled) ** 2 * sharpness**0.5 * objectness)


class BestViews:
    def __init__(self) -> None:
        self._views: list[View] = []

    def wants(self, quality: float) -> bool:
        return len(self._views) < VIEWS or quality > self._views[-1].quality

    def add(self, view: View) -> None:
        best, *others = sorted([*self._views, view], key=lambda one: -one.quality)[:VIEWS]
        self._views = [best, *(one if one.frame is None else replace(one, frame=None) for one in others)]

    @property
    def best(self) -> View | None:
        return self._views[0] if self._views else None

    def take(self) -> list[View]:
        """The best first, and none that is much worse: half an item would only spoil the vote."""
        views, self._views = self._views, []
        return [one for one in views if one.quality >= _LEAST_SHARE_OF_BEST * views[0].quality]
