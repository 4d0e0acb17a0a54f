"""Detecting: inputs, the box head, the crops' embeddings, search, results."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from twinshot.arrays import Pixels
from twinshot.classify.crops import name_boxes
from twinshot.classify.pipeline import Pipeline
from twinshot.detect.options import DetectOptions
from twinshot.detect.proposals import Proposal
from twinshot.detect.tuned_head import head_in_force, open_detector
from twinshot.errors import InputError
from twinshot.images.in_memory import Channels
from twinshot.images.photos import Image, Photo, Upload, read_photo
from twinshot.options import whole_number
from twinshot.results import Detection

DEFAULTS = DetectOptions()
_LARGE_BYTES = 60 * 2**20
"""While a picture of this size is held, the next is not read."""


@dataclass(frozen=True)
class Detected:
    """A picture's objects, the surest first."""

    path: str | None
    pixels: Pixels
    objects: list[Detection]


def propose(pipeline: Pipeline, frames: Sequence[Pixels], options: DetectOptions = DEFAULTS) -> list[list[Proposal]]:
    """Where the objects of each RGB frame are, whatever their class."""
    detector, (weights, sizes) = pipeline.model.part(open_detector), head_in_force(pipeline)
    return [detector.propose(frame, weights, sizes, options) for frame in frames]


def detect(
    pipeline: Pipeline,
    images: Sequence[Image | Upload],
    top: int,
    channels: Channels = "rgb",
    options: DetectOptions = DEFAULTS,
) -> Iterator[Detected | InputError]:
    """For each image in order, its objects or the reason why it cannot be read. The box head is used as it is."""
    top, bit_depth = whole_number(top, "top", 1), pipeline.model.options.bit_depth

    def read(image: Image | Upload) -> Photo | InputError:
        try:
            return read_photo(image, channels, bit_depth=bit_depth)
        except InputError as error:
            return error

    def answers() -> Iterator[Detected | InputError]:
        with ThreadPoolExecutor(1) as reader:
            ahead: Future[Photo | InputError] | None = None
            for number, image in enumerate(images, 1):
                photo, ahead = ahead.result() if ahead else read(image), None
                if isinstance(photo, InputError):
                    yield photo
                    continue
                if number < len(images) and photo.pixels.nbytes < _LARGE_BYTES:
                    ahead = reader.submit(read, images[number])
                yield _detected(pipeline, photo, top, options)
                del photo

    return answers()


def _detected(pipeline: Pipeline, photo: Photo, top: int, options: DetectOptions) -> Detected:
    (found,) = propose(pipeline, [photo.pixels], options)
    (named,) = name_boxes(pipeline, [(photo.path, photo.pixels, [one.box for one in found])], top)
    objects = [
        Detection(at.box, it.label, it.best, it.score, it.confidence, it.top, at.objectness, it.metadata)
        for at, it in zip(found, named, strict=True)
    ]
    return Detected(photo.path, photo.pixels, sorted(objects, key=lambda one: -one.confidence * one.objectness))
