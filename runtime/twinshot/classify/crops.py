"""Classifying boxes: each is cut out, and goes on as a photo would."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from twinshot.arrays import Pixels
from twinshot.boxes import checked_box
from twinshot.classify.model import Model
from twinshot.classify.photos import Query, classify_queries, queries_of
from twinshot.classify.pipeline import Pipeline
from twinshot.encoders.batches import in_batches
from twinshot.errors import InputError
from twinshot.images.crops import crop
from twinshot.images.in_memory import Channels
from twinshot.images.photos import Image, Upload, read_photo
from twinshot.options import whole_number
from twinshot.results import Box, Prediction
from twinshot.search.sizes import box_size

_CROPS_AT_ONCE = 256
_Crops = tuple[Iterable[Query], Sequence[Box]]
"""One picture's crops, which may be cut only when they are asked for, and their boxes."""


def crop_queries(model: Model, pixels: Pixels, boxes: Sequence[Box], path: str | None = None) -> list[Query]:
    height, width = pixels.shape[:2]
    checked = [checked_box(box, width, height, path or "the picture") for box in boxes]
    queries = queries_of(model, [(path, crop(pixels, box, model.spec.preprocessing.size), False) for box in checked])
    sizes = [box_size(box, width, height) for box in checked]  # a second, closer look would cut the object off
    return [replace(query, detailed=False, size=size) for query, size in zip(queries, sizes, strict=True)]


def name_boxes(
    pipeline: Pipeline, scenes: Sequence[tuple[str | None, Pixels, Sequence[Box]]], top: int
) -> list[list[Prediction]]:
    """For each path, picture and its boxes, a prediction a box. The boxes of all pictures share batches."""
    return _name(
        pipeline, [(_cropped(pipeline.model, pixels, boxes, path), boxes) for path, pixels, boxes in scenes], top
    )


def _cropped(model: Model, pixels: Pixels, boxes: Sequence[Box], path: str | None) -> Iterator[Query]:
    return (crop_queries(model, pixels, [box], path)[0] for box in boxes)


def _name(pipeline: Pipeline, scenes: Sequence[_Crops], top: int) -> list[list[Prediction]]:
    queries = chain.from_iterable(own for own, _ in scenes)
    predictions: list[Prediction] = []
    while part := list(islice(queries, _CROPS_AT_ONCE)):
        predictions += classify_queries(pipeline, part, top)
    answers = iter(predictions)
    return [[replace(next(answers), box=box) for box in boxes] for _, boxes in scenes]


def classify_boxes(
    pipeline: Pipeline,
    images: Sequence[Image | Upload],
    boxes: Sequence[Sequence[Box]],
    top: int,
    channels: Channels = "rgb",
) -> Iterator[list[Prediction] | InputError]:
    """For each image in order, an answer for each of its boxes, or the reason why it or one of them cannot be used."""
    top, model = whole_number(top, "top", 1), pipeline.model

    def read(number: int) -> _Crops:
        """What waits for the backbone is the picture or its crops, whichever is smaller."""
        photo, own = read_photo(images[number], channels, bit_depth=model.options.bit_depth), boxes[number]
        height, width = photo.pixels.shape[:2]
        for box in own:
            checked_box(box, width, height, photo.path or "the picture")
        crops = _cropped(model, photo.pixels, own, photo.path)
        return (list(crops) if len(own) * model.spec.preprocessing.size**2 < height * width else crops), own

    return in_batches(range(len(images)), read, lambda scenes: _name(pipeline, scenes, top), 2)
