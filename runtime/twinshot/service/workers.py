"""The work behind the routes, kept off the event loop."""

import asyncio
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from typing import Any, ParamSpec, TypeVar

from twinshot import Box, Classifier, Detected, Detection, InputError, Prediction, Query, TwinshotError
from twinshot.images import Upload, is_large, read_photo
from twinshot.service.monitoring import HealthChecks, Metrics
from twinshot.service.redaction import Redactor
from twinshot.video.cameras import Cameras
from twinshot.video.monitor.metrics import CameraMetrics

T = TypeVar("T")
P = ParamSpec("P")
_DECODERS = 2


class Workers:
    """Changes queue on a thread of their own, so classifying goes on while one runs or waits.

    Few photos are decoded at once, which bounds the memory that large ones take. Whole scenes, which take long, have
    threads of their own too, and huge ones take turns on a single one.
    """

    def __init__(self, classifier: Classifier, cameras: Cameras | None = None) -> None:
        self.classifier, self.cameras, self.metrics = classifier, cameras, Metrics(classifier.model.max_batch)
        if cameras:
            self.metrics.registry.register(CameraMetrics(cameras.monitor))
        self.redact = Redactor(classifier.path, classifier.model.bundle)
        self._detecting = False
        with ExitStack() as stack:
            self.health = stack.enter_context(closing(HealthChecks(classifier)))
            self._batcher = stack.enter_context(closing(_Batcher(classifier, self.metrics.batches.observe)))
            self._decoders, self._scenes, self._huge_scenes, self._measuring, self._reports, self._changes = (
                stack.enter_context(ThreadPoolExecutor(threads)) for threads in (_DECODERS, _DECODERS, 1, 1, 1, 1)
            )
            self.close = stack.pop_all().close

    async def classify(self, photos: Sequence[Upload], top: int) -> list[Prediction]:
        """A batch at a time, so that a long request takes turns with the short ones."""
        predictions: list[Prediction] = []
        size = self.classifier.model.max_batch
        for start in range(0, len(photos), size):
            queries = await self.decoding(lambda part: list(map(self._query, part)), photos[start:][:size])
            answers = [asyncio.wrap_future(self._batcher.submit(query, top)) for query in queries]
            predictions += await asyncio.gather(*answers)
        self._count(predictions)
        return [replace(one, path=photo.name) for one, photo in zip(predictions, photos, strict=True)]

    async def classify_boxes(self, photo: Upload, boxes: Sequence[Box], top: int) -> list[Prediction]:
        predictions = await self.scene(photo, _only, self.classifier.classify_each(photo, boxes=[boxes], top=top))
        self._count(predictions)
        return predictions

    async def detect(self, photo: Upload, finish: Callable[[Detected], T], **options: Any) -> T:
        """With the detector as it is now. `finish` runs on the same thread, so no decoded frame waits about."""

        def work() -> T:
            found = _only(self.classifier.detect_each(photo, tune=False, **options))
            self._detecting = True
            self._keep_tuned()
            self._count(found.objects)
            return finish(found)

        return await self.scene(photo, work)

    async def decoding(self, work: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
        return await asyncio.wrap_future(self._decoders.submit(work, *arguments, **keywords))

    async def scene(self, photo: Upload, work: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
        """For work that holds all of a photo's pixels."""
        threads = self._huge_scenes if await asyncio.to_thread(is_large, photo.file) else self._scenes
        return await asyncio.wrap_future(threads.submit(work, *arguments, **keywords))

    async def measuring(self, work: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
        return await asyncio.wrap_future(self._measuring.submit(work, *arguments, **keywords))

    async def reporting(self, work: Callable[[], T]) -> T:
        """For a long read of the event log."""
        return await asyncio.wrap_future(self._reports.submit(work))

    async def change(self, work: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
        def changed() -> T:
            result = work(*arguments, **keywords)
            self._keep_tuned()
            return result

        return await asyncio.wrap_future(self._changes.submit(changed))

    def _query(self, photo: Upload) -> Query:
        classifier = self.classifier
        read = read_photo(photo, side=classifier.model.image_size, bit_depth=classifier.options.bit_depth)
        return classifier.stages.query(read.pixels)

    def _keep_tuned(self) -> None:
        """Only once somebody detects, so that a service that classifies spends nothing on the detector."""
        if self._detecting:
            with suppress(TwinshotError):  # the request's own work is done, and the next one reports a bad gallery
                self.classifier.tune_detector(wait=False)

    def _count(self, answers: Sequence[Prediction | Detection]) -> None:
        for answer in answers:
            self.metrics.predictions.labels("unknown" if answer.label is None else "known").inc()


def _only(answers: Iterator[T | InputError]) -> T:
    (answer,) = answers
    if isinstance(answer, InputError):
        raise answer
    return answer


@dataclass(frozen=True)
class _Job:
    query: Query
    top: int
    answer: Future[Prediction]


class _Batcher:
    """Puts concurrent requests' photos through the backbone together.

    A batch is whatever came while the last one ran, so a lone request never waits for company.
    """

    def __init__(self, classifier: Classifier, observe: Callable[[int], object]) -> None:
        """`observe` is told the size of each batch."""
        self._stages, self._size, self._observe = classifier.stages, classifier.model.max_batch, observe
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
            while len(jobs) < self._size and not self._waiting.empty():
                jobs.append(self._waiting.get())
            if wanted := [job for job in jobs if job and job.answer.set_running_or_notify_cancel()]:
                self._answer(wanted)
            if any(job is None for job in jobs):
                return

    def _answer(self, jobs: list[_Job]) -> None:
        self._observe(len(jobs))
        try:
            for top in {job.top for job in jobs}:
                alike = [job for job in jobs if job.top == top]
                answers = self._stages.classify([job.query for job in alike], top)
                for job, answer in zip(alike, answers, strict=True):
                    job.answer.set_result(answer)
        except Exception as error:  # the requests report it, and the worker lives on
            for job in jobs:
                if not job.answer.done():
                    job.answer.set_exception(error)
