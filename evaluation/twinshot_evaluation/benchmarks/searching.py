"""What a search holds in memory, and how often its shortlist loses the answer."""

import tracemalloc
from dataclasses import dataclass

from twinshot.classify.photos import predict
from twinshot.classify.pipeline import Pipeline
from twinshot.encoders.embeddings import Embeddings

_MEMORY_QUERIES = 200


@dataclass(frozen=True)
class Agreement:
    """Of so many real `queries` to real classes, the search gave the exhaustive search's class for `agreed`."""

    classes: int
    queries: int
    agreed: int


def search_memory(pipeline: Pipeline, queries: Embeddings) -> float:
    """The megabytes that a fresh reader of the gallery holds after a run of queries."""
    tracemalloc.start()
    try:
        fresh = Pipeline(pipeline.gallery, pipeline.model)
        for row in range(min(len(queries), _MEMORY_QUERIES)):
            predict(fresh, queries[[row]], [None], 1)
        return round(tracemalloc.get_traced_memory()[0] / 2**20, 3)
    finally:
        tracemalloc.stop()


def agreement(pipeline: Pipeline, queries: Embeddings) -> Agreement:
    with pipeline.gallery.reading():
        pipeline.indexed.refresh()
        index = pipeline.indexed.index
        agreed = int((index.search(queries).classes == index.search(queries, top=len(index)).classes[:, :1]).sum())
    return Agreement(len(index), len(queries), agreed)
