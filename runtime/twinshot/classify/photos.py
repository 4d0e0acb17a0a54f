"""Classifying: inputs, embedding, search, results."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from twinshot.arrays import Array, Floats, Pixels
from twinshot.classify.model import Model
from twinshot.classify.pipeline import Pipeline
from twinshot.classify.second_look import closer, doubtful, has_detail, reconsidered
from twinshot.encoders.batches import in_batches
from twinshot.encoders.colour import histograms, thumbnails
from twinshot.encoders.embedder import project, projected
from twinshot.encoders.embeddings import Embeddings
from twinshot.errors import EmptyGalleryError, InputError
from twinshot.extras import opencv
from twinshot.images.in_memory import Channels
from twinshot.images.photos import Image, Upload, read_photo
from twinshot.options import whole_number
from twinshot.results import Candidate, Prediction


@dataclass(frozen=True)
class Query:
    """A photo that is ready for the backbone. `size` is that of its box, and a `detailed` one may get a second look."""

    path: str | None
    view: Pixels
    thumbnail: Pixels
    detailed: bool
    size: float = math.nan


_SMALL_BYTES = 2**19
_Frame = tuple[str | None, Pixels, bool]
"""A photo that has been read: its path, its pixels, and whether they are still BGR."""
_Seen = tuple[Query, Floats]
"""A query with the backbone's output."""


def classify(
    pipeline: Pipeline, images: Sequence[Image], top: int, channels: Channels = "rgb"
) -> Iterator[Prediction | InputError]:
    """An answer for each image in order, or the reason why it cannot be read."""
    top, model = whole_number(top, "top", 1), pipeline.model
    return in_batches(
        images,
        lambda image: _read(model, image, channels),
        lambda queries: _look(model, queries),
        model.graphs.max_batch,
        prepare=lambda frames: queries_of(model, frames),
        finish=lambda seen: _answer(pipeline, seen, top),
    )


def read_query(model: Model, image: Image | Upload, channels: Channels = "rgb") -> Query:
    return queries_of(model, [_read(model, image, channels)])[0]


def classify_queries(pipeline: Pipeline, queries: Sequence[Query], top: int) -> list[Prediction]:
    return _answer(pipeline, _look(pipeline.model, queries), top)


def embed_queries(model: Model, queries: Sequence[Query]) -> Embeddings:
    return _embeddings(model, _look(model, queries))


def _read(model: Model, image: Image | Upload, channels: Channels) -> _Frame:
    """Small photos are left to be resized together. A frame's channels are swapped once it is small."""
    preprocessing = model.spec.preprocessing
    bgr = isinstance(image, np.ndarray) and image.shape[2:] == (3,) and isinstance(channels, str) and channels == "bgr"
    photo = read_photo(image, "rgb" if bgr else channels, side=preprocessing.size, bit_depth=model.options.bit_depth)
    return photo.path, photo.pixels if photo.pixels.size <= _SMALL_BYTES else preprocessing.whole(photo.pixels), bgr


def queries_of(model: Model, frames: Sequence[_Frame]) -> list[Query]:
    if not frames:
        return []
    paths, pixels, swapped = zip(*frames, strict=True)
    views = model.spec.preprocessing.wholes(pixels)
    for view in compress(views, swapped):
        view[:] = opencv().cvtColor(view, opencv().COLOR_BGR2RGB)
    detailed = [has_detail(one.shape[:2], model.spec.preprocessing) for one in pixels]
    return list(map(Query, paths, views, thumbnails(views), detailed))


def _look(model: Model, queries: Sequence[Query]) -> list[_Seen]:
    outputs = model.embedder.backbone([query.view for query in queries])
    return list(zip(queries, outputs, strict=True))


def _answer(pipeline: Pipeline, seen: Sequence[_Seen], top: int) -> list[Prediction]:
    """The backbone takes its second looks between two transactions, and holds no writer up."""
    queries, embeddings, model = [query for query, _ in seen], _embeddings(pipeline.model, seen), pipeline.model
    paths, sizes = [query.path for query in queries], np.array([query.size for query in queries])
    answers, in_doubt = _predict(pipeline, embeddings, paths, top, sizes, {})
    if again := [at for at in np.flatnonzero(in_doubt).tolist() if queries[at].detailed]:
        features = project(model.embedder.backbone(closer([queries[at].view for at in again])), model.bundle.space)
        better, _ = _predict(
            pipeline, embeddings[again], [paths[at] for at in again], top, None, dict(enumerate(features))
        )
        for at, answer in zip(again, better, strict=True):
            answers[at] = answer
    return answers


def _embeddings(model: Model, seen: Sequence[_Seen]) -> Embeddings:
    colours = histograms([query.thumbnail for query, _ in seen])
    return projected(Embeddings(np.array([output for _, output in seen]), colours), model.bundle.space)


def predict(
    pipeline: Pipeline, queries: Embeddings, paths: Sequence[str | None], top: int, sizes: Array | None = None
) -> list[Prediction]:
    return _predict(pipeline, queries, paths, top, sizes, {})[0]


def _predict(
    pipeline: Pipeline,
    queries: Embeddings,
    paths: Sequence[str | None],
    top: int,
    sizes: Array | None,
    second_looks: dict[int, Floats],
) -> tuple[list[Prediction], Array]:
    """The answers, and whether each lies between two classes."""
    indexed = pipeline.indexed
    with pipeline.gallery.reading():
        indexed.refresh()
        if not indexed.ids:
            raise EmptyGalleryError(f"{pipeline.gallery.path} has no classes yet. Enrol one first.")
        ranking = indexed.index.search(queries, max(top, 2), sizes=sizes)
        ranking = reconsidered(indexed.index, queries, ranking, second_looks)
        accepted, ranking = indexed.rejection.judge(queries, ranking)
        labels = [[indexed.labels[at] for at in row] for row in ranking.classes[:, :top].tolist()]
        metadata = [indexed.metadata[at] for at in ranking.classes[:, 0].tolist()]
    predictions = []
    for path, known, own, *columns in zip(
        paths, accepted, metadata, labels, ranking.scores.tolist(), ranking.confidences.tolist(), strict=True
    ):
        best, *_ = ranked = tuple(map(Candidate, *columns))
        label, own = (best.label, dict(own)) if known else (None, {})
        predictions.append(Prediction(path, label, best.label, best.score, best.confidence, ranked, None, own))
    return predictions, doubtful(ranking)


def features(model: Model, images: Sequence[Image], channels: Channels) -> Iterator[Floats | InputError]:
    """For each image in order, the (dim,) feature of the view that is classified, or why it cannot be read."""
    return in_batches(
        images,
        lambda image: read_query(model, image, channels).view,
        lambda views: list(model.embedder.backbone(views)),
        model.graphs.max_batch,
    )
