"""The steps of `classify` and `detect` one at a time, for a caller that schedules them itself, as `watch` does."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from twinshot.arrays import Floats, Pixels, Progress, no_progress
from twinshot.classify.crops import crop_queries
from twinshot.classify.photos import Query, classify_queries, predict, read_query
from twinshot.classify.pipeline import Pipeline
from twinshot.detect.finder import BoxFinder
from twinshot.detect.options import DetectOptions
from twinshot.detect.proposals import Proposal
from twinshot.encoders.embeddings import Embeddings
from twinshot.errors import EmptyGalleryError
from twinshot.images.photos import decode_stored
from twinshot.options import RuntimeOptions
from twinshot.results import Box, Prediction
from twinshot.review.queue import ReviewQueue
from twinshot.search.sizes import box_size

_MOST_SCENES = 16


class Stages:
    """Pictures are upright RGB arrays. Any thread may call any step."""

    def __init__(self, pipeline: Callable[[], Pipeline]) -> None:
        self._pipeline = pipeline

    @property
    def gallery(self) -> Path:
        return self._pipeline().gallery.path

    @property
    def options(self) -> RuntimeOptions:
        return self._pipeline().model.options

    @property
    def max_batch(self) -> int:
        return self._pipeline().model.graphs.max_batch

    def check_open(self) -> None:
        """Raises a `GalleryError` if the Classifier has been closed."""
        self._pipeline()

    def view(self, pixels: Pixels, box: Box | None = None) -> Pixels:
        """What the backbone sees of a picture, or of a box in it."""
        model = self._pipeline().model
        return (read_query(model, pixels) if box is None else crop_queries(model, pixels, [box])[0]).view

    def query(self, pixels: Pixels) -> Query:
        """A whole picture, ready for `classify`."""
        return read_query(self._pipeline().model, pixels)

    def classify(self, queries: Sequence[Query], top: int) -> list[Prediction]:
        """`embed` and `search`, with a second look at each picture that lies between two classes."""
        return classify_queries(self._pipeline(), queries, top)

    def embed(self, views: Sequence[Pixels]) -> Embeddings:
        return self._pipeline().model.embedder.embed(views)

    def search(self, embeddings: Embeddings, top: int, sizes: Sequence[float] | None = None) -> list[Prediction]:
        """The answers of the gallery as it is now. `sizes` are from `size_of`, for the views of boxes."""
        given = None if sizes is None else np.array(sizes)
        return predict(self._pipeline(), embeddings, [None] * len(embeddings), top, given)

    @staticmethod
    def size_of(box: Box, width: int, height: int) -> float:
        """The size of a box in a frame of these sides, as a search takes it."""
        return box_size(box, width, height)

    def load_detector(self, progress: Progress = no_progress) -> None:
        """Tune the detector, unless it is current, and run each graph that finds and names an item once."""
        pipeline = self._pipeline()
        with pipeline.gallery.reading():
            pipeline.indexed.refresh()
            if not pipeline.indexed.ids:
                raise EmptyGalleryError(f"{pipeline.gallery.path} has no classes yet. Enrol one first.")
        finder = BoxFinder(pipeline)
        finder.tune(progress)
        finder.find(blank := np.zeros((64, 64, 3), np.uint8))
        self.embed([self.view(blank)])

    @property
    def min_objectness(self) -> float:
        """The least with which a track should begin."""
        return BoxFinder(self._pipeline()).min_objectness

    def find(self, frame: Pixels, window: Box, options: DetectOptions) -> list[Proposal]:
        """Where the objects are in a `window` of the frame, whatever their class. The work follows its area."""
        return BoxFinder(self._pipeline()).find(frame, options, region=window)

    def taught_boxes(self) -> tuple[list[str | None], Floats] | None:
        """The labels of the boxes that were taught, with None for one to reject, and the detector's features in them.

        Each class is shown by a few of its scenes. It is None if a class has no box, or if there are too many classes.
        """
        pipeline = self._pipeline()
        with pipeline.gallery.reading():
            pipeline.indexed.refresh()
            indexed, photos = pipeline.indexed, pipeline.gallery.photos
            if len(indexed.ids) > _MOST_SCENES:
                return None
            boxes, scenes = photos.scenes.boxes(), defaultdict[str, list[tuple[str | None, Box]]](list)
            share = max(1, _MOST_SCENES // max(1, len(indexed.ids)))
            for class_id, label in [*zip(indexed.ids, indexed.labels, strict=True), (None, None)]:
                own = [boxes[photo] for photo in photos.digests(class_id) if photo in boxes]
                if label is not None and not own:
                    return None
                chosen = sorted({scene for scene, _ in own})[:share]
                for scene, box in own:
                    if scene in chosen:
                        scenes[scene].append((label, box))
            files = [photos.scenes.file(scene) for scene in scenes]
        features, finder = [], BoxFinder(pipeline)
        for file, labelled in zip(files, scenes.values(), strict=True):
            pixels = decode_stored(file, f"A scene in {pipeline.gallery.path}")
            features.append(finder.describe(pixels, np.array([box for _, box in labelled]) * (pixels.shape[1::-1] * 2)))
        return [label for labelled in scenes.values() for label, _ in labelled], np.concatenate(features)

    def review_queue(self, limit: int, below: float) -> ReviewQueue:
        """A queue like `Classifier.review`, with limits of its own. Close it after use."""
        return ReviewQueue(self._pipeline(), limit, below)
