"""Every frame of a recording, and the newest frame of a live source."""

import logging
import math
import threading
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any

from twinshot.arrays import Pixels
from twinshot.errors import InputError
from twinshot.extras import opencv
from twinshot.video.source import Source

log = logging.getLogger("twinshot")
USUAL_RATE = 25.0
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 5.0


@dataclass(frozen=True)
class Frame:
    """BGR pixels. `number` also counts the frames that were passed over, and `connection` the reconnections.

    `seconds` is the place in a recording, or the time since a live source was first opened. `rate` is what the
    source claims, in frames a second.
    """

    pixels: Pixels
    number: int
    seconds: float
    rate: float
    live: bool
    connection: int = 0


def frames(source: Source, timeout: float, give_up: float | None) -> Generator[Frame, None, None]:
    """A live source that ends, or is silent for `timeout` seconds, is opened again for up to `give_up` seconds.

    A source that gives no first frame is an error, since it is more likely mistyped than down.
    """
    capture = source.connect(timeout)
    if capture is None:
        problem = "it is damaged, or not a video" if source.kind == "file" else "check its address, and that it is on"
        raise InputError(f"Cannot open {source}: {problem}.")
    length = capture.get(opencv().CAP_PROP_FRAME_COUNT)
    if source.kind == "file" or (source.kind != "camera" and length > 1):
        yield from _recorded(source, capture, length)
    else:
        yield from _live(source, capture, timeout, math.inf if give_up is None else give_up)


def _rate(capture: Any) -> float:
    rate = float(capture.get(opencv().CAP_PROP_FPS))
    return rate if 0 < rate <= 1000 else USUAL_RATE


def _recorded(source: Source, capture: Any, length: float) -> Iterator[Frame]:
    number, rate = 0, _rate(capture)
    try:
        while (pixels := capture.read()[1]) is not None:
            seconds = capture.get(opencv().CAP_PROP_POS_MSEC) / 1000
            yield Frame(pixels, number, seconds if seconds > 0 else number / rate, rate, live=False)
            number += 1
    finally:
        capture.release()
    if not number:
        raise InputError(f"{source} holds no frame that can be read.")
    if number < 0.9 * length:  # many containers only estimate their length
        log.warning("%s ended after %d of about %d frames. It may be cut short.", source, number, length)


class _Reader:
    """Reads as fast as the source sends, so that no queue of stale frames builds up behind a slow model."""

    def __init__(self, capture: Any, timeout: float) -> None:
        self.rate, self.count, self._timeout = _rate(capture), 0, timeout
        self._newest: tuple[Pixels, int, float] | None = None
        self._ended = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._read, args=(capture,), daemon=True)
        self._thread.start()

    def take(self) -> tuple[Pixels, int, float] | None:
        """The newest frame that was not yet taken, with its number and the time it came, or None if none comes."""
        with self._changed:
            self._changed.wait_for(lambda: self._newest is not None or self._ended, self._timeout)
            newest, self._newest = self._newest, None
        return newest

    def close(self) -> None:
        self._ended = True
        self._thread.join(self._timeout)

    def _read(self, capture: Any) -> None:
        try:
            while not self._ended:
                asked, pixels, came = time.monotonic(), capture.read()[1], time.monotonic()
                if pixels is None or came - asked >= self._timeout:  # a read that times out may flush an old frame
                    break
                with self._changed:
                    self._newest = (pixels, self.count, came)
                    self.count += 1
                    self._changed.notify()
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify()
            capture.release()


def _live(source: Source, capture: Any, timeout: float, give_up: float) -> Iterator[Frame]:
    started, before, connection = time.monotonic(), 0, 0
    lost: float | None = None
    pause = FIRST_PAUSE
    while True:
        if capture is not None:
            reader = _Reader(capture, timeout)
            try:
                while newest := reader.take():
                    if lost is not None:
                        log.info("Reconnected to %s after %.1f s.", source, time.monotonic() - lost)
                        lost, pause, connection = None, FIRST_PAUSE, connection + 1
                    pixels, number, came = newest
                    yield Frame(pixels, before + number, came - started, reader.rate, True, connection)
            finally:
                reader.close()
            before += reader.count
        if not before:
            raise InputError(f"{source} opened, but sent no frame in {timeout:g} s.")
        if lost is None:
            lost = time.monotonic()
            log.warning("Lost %s.%s", source, " Reconnecting." if give_up else "")
        if time.monotonic() - lost >= give_up:
            raise InputError(f"Gave up on {source}, which did not come back in {give_up:g} s.")
        time.sleep(min(pause, give_up))
        pause = min(2 * pause, LONGEST_PAUSE)
        capture = source.connect(timeout)
