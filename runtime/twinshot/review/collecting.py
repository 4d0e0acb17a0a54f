"""Collecting the pictures of doubtful answers, beside classifying and never in its way."""

import logging
import math
import os
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from io import IOBase
from typing import Any, cast

import numpy as np

from twinshot.arrays import Pixels
from twinshot.classify.model import Model
from twinshot.errors import reason
from twinshot.extras import opencv
from twinshot.files import read_path, read_stream
from twinshot.images.in_memory import Channels, as_array, is_array, is_pillow
from twinshot.images.photos import KEPT_FILE_BYTES, MAX_FILE_BYTES, Image, Photo, Upload, encode_image, read_photo
from twinshot.images.position import without_position
from twinshot.results import Box, Detection, Doubtful, Prediction
from twinshot.review.duplicates import Repeats, look_of
from twinshot.review.queue_file import ReviewFile

log = logging.getLogger("twinshot")
_BACKLOG, _BACKLOG_BYTES = 64, 64 * 2**20
_REST = 9
"""The thread rests this many times as long as it has worked, so it takes a tenth of a core at most."""
_OBJECTS_A_PICTURE = 4
_SCENE_SIDE = 1280
_MOST_PIXELS = 9_000_000
"""No larger picture waits or is stored. A 4K frame is within it."""
_FILE_BYTES_IN_MEMORY = 16 * 2**20


@dataclass(frozen=True)
class _Offer:
    image: Any
    size: int
    scale: float
    channels: Channels
    path: str | None
    answers: list[Prediction | Detection]
    time: str


class Collector:
    """Pictures wait in a short backlog for a thread of their own. While that is full, more are passed over."""

    def __init__(self, file: ReviewFile, model: Model, limit: int, below: float) -> None:
        self._file, self._limit, self._below = file, limit, below
        self._preprocessing, self._bit_depth = model.spec.preprocessing, model.options.bit_depth
        self._repeats: Repeats | None = None
        self._logged, self._process = "", 0

    def offer(
        self,
        image: Image | Upload,
        answers: Sequence[Prediction | Detection],
        path: str | None = None,
        channels: Channels = "rgb",
    ) -> None:
        """Take a copy of the image if any of its answers is doubtful. This never raises, and never waits."""
        if doubtful := [one for one in answers if one.label is None or one.confidence < self._below]:
            self._guarded(lambda: self._take(image, doubtful, path, channels))

    def catch_up(self) -> None:
        """Store what has been offered so far."""
        if self._process == os.getpid():
            for _ in range(len(self._backlog) + 1):
                self._store_next()

    def close(self) -> None:
        if self._process == os.getpid():
            self._closed.set()
            self._offered.release()
            self._thread.join()
            self.catch_up()

    def _take(self, image: Any, answers: list[Prediction | Detection], path: str | None, channels: Channels) -> None:
        with _starting:
            if self._process != os.getpid():  # the first offer, or the first in a forked child
                self._start()
        waiting = self._backlog.copy()
        if len(waiting) < _BACKLOG and sum(one.size for one in waiting) < _BACKLOG_BYTES:
            now = datetime.now(timezone.utc).isoformat(timespec="seconds")
            self._backlog.append(_Offer(*_copy_of(image), channels, path, answers, now))
            self._offered.release()

    def _start(self) -> None:
        self._backlog: deque[_Offer] = deque()
        self._storing, self._offered, self._closed = threading.Lock(), threading.Semaphore(0), threading.Event()
        self._thread = threading.Thread(target=self._work, name="review queue", daemon=True)
        self._thread.start()
        self._process = os.getpid()

    def _work(self) -> None:
        while self._offered.acquire() and not self._closed.is_set():
            started = time.thread_time()
            self._store_next()
            self._closed.wait(_REST * (time.thread_time() - started))

    def _store_next(self) -> None:
        with self._storing:
            if self._backlog:
                self._guarded(lambda: self._store(self._backlog.popleft()))

    def _store(self, offer: _Offer) -> None:
        photo, answers = self._read(offer)
        self._repeats, stored = self._repeats or Repeats(self._file.looks()), 0
        for one in answers:
            if stored < _OBJECTS_A_PICTURE and not self._repeats.is_repeat(photo.pixels, one.box):
                look, (file, box) = look_of(photo.pixels, one.box), self._reduced(photo, one.box)
                entry = Doubtful(
                    0, offer.time, offer.path, one.label, one.best, one.score, one.confidence, one.top, box
                )
                self._file.add(entry, look.tobytes(), file, self._limit)
                self._repeats.remember(look, one.box)
                stored += 1

    def _read(self, offer: _Offer) -> tuple[Photo, list[Prediction | Detection]]:
        """The picture at a bounded size, and the answers with their boxes in its pixels."""
        side = None if any(one.box for one in offer.answers) else self._preprocessing.useful_side
        with offer.image if isinstance(offer.image, IOBase) else nullcontext(offer.image) as image:
            photo = read_photo(
                cast(Image, image), offer.channels, side=side, bit_depth=self._bit_depth, whole_digest=True
            )
        step = _step(*photo.pixels.shape[:2])
        if step > 1:
            photo = Photo(_resized(photo.pixels, 1 / step), photo.path, None)
        scale = offer.scale / step
        return photo, [replace(one, box=_scaled(one.box, scale)) if one.box else one for one in offer.answers]

    def _reduced(self, photo: Photo, box: Box | None) -> tuple[bytes, Box | None]:
        """A file with as much as enrolling can use, and the box in its pixels."""
        if box is None:
            return photo.reduced(self._preprocessing.useful_side), None
        if photo.encoded is not None and len(photo.encoded) <= KEPT_FILE_BYTES:
            return without_position(photo.encoded), box
        left, top, right, bottom = box
        for_box = self._preprocessing.size / max(right - left, bottom - top)
        scale = min(1.0, max(_SCENE_SIDE / max(photo.pixels.shape), for_box))
        return encode_image(_resized(photo.pixels, scale), ".jpg"), _scaled(box, scale)

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:  # whatever it is, such as a full disk, classifying goes on
            if (problem := reason(error)) != self._logged:
                self._logged = problem
                log.warning("A doubtful picture was not kept for review: %s.", problem)


_starting = threading.Lock()


def _step(height: int, width: int) -> int:
    """By how much each side must shrink."""
    return max(1, math.ceil(math.sqrt(height * width / _MOST_PIXELS)))


def _resized(pixels: Pixels, scale: float) -> Pixels:
    size = [max(1, round(side * scale)) for side in pixels.shape[1::-1]]
    return np.asarray(opencv().resize(pixels, size, interpolation=opencv().INTER_AREA))


def _scaled(box: Box, scale: float) -> Box:
    left, top, right, bottom = box
    return left * scale, top * scale, right * scale, bottom * scale


def _copy_of(image: Any) -> tuple[Any, int, float]:
    """With its size in bytes and its scale. A camera's buffer, or its file, may hold the next frame at once.

    Of a huge picture only every few pixels are copied, which keeps the caller waiting least.
    """
    if is_pillow(image):
        step = _step(image.height, image.width)
        small = image.resize((-(-image.width // step), -(-image.height // step)), resample=0)
        return small, 4 * small.width * small.height, 1 / step
    if isinstance(image, str | os.PathLike):
        data = read_path(image, MAX_FILE_BYTES)
    elif isinstance(image, bytes | bytearray | memoryview):
        data = bytes(image)
    elif is_array(image):
        whole = as_array(image)
        step = _step(*whole.shape[:2])
        array = np.array(whole[::step, ::step])
        return array, array.nbytes, 1 / step
    else:
        data = read_stream(image.file if isinstance(image, Upload) else image, MAX_FILE_BYTES, "The file")
    if len(data) <= _FILE_BYTES_IN_MEMORY:
        return data, len(data), 1.0
    file = tempfile.TemporaryFile()  # noqa: SIM115  # it has no name, and is closed once it has been read
    file.write(data)
    return file, len(data), 1.0
