"""Putting concurrent requests' photos through the backbone together."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

from twinshot.gallery.opened import BATCH, OpenGallery, Query
from twinshot.results import Prediction


@dataclass(frozen=True)
class _Job:
    query: Query
    top: int
    answer: Future[Prediction]


class Batcher:
    """A batch is whatever came while the last one ran, so a lone request never waits for company."""

    def __init__(self, gallery: OpenGallery, observe: Callable[[int], object]) -> None:
        """`observe` is told the size of each batch."""
        self._gallery, self._observe = gallery, observe
        self._waiting: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._worker.start()

    def submit(self, query: Query, top: int) -> Future[Prediction]:
        job = _Job(query, top, Future())
        self._waiting.put(job)
        return job.answer

    def close(self) -> None:
        self._waiting.put(None)
        self._worker.join()

    def _work(self) -> None:
        while True:
            jobs = [self._waiting.get()]
            while len(jobs) < BATCH and not self._waiting.empty():
                jobs.append(self._waiting.get())
            if wanted := [job for job in jobs if job and job.answer.set_running_or_notify_cancel()]:
                self._answer(wanted)
            if any(job is None for job in jobs):
                return

    def _answer(self, jobs: list[_Job]) -> None:
        self._observe(len(jobs))
        try:
            for job, row in zip(jobs, self._gallery.rows([job.query for job in jobs]), strict=True):
                job.answer.set_result(self._gallery.mirror.predict(row[None], [job.query.path], job.top)[0])
        except Exception as error:  # the requests report it, and the worker lives on
            for job in jobs:
                if not job.answer.done():
                    job.answer.set_exception(error)
