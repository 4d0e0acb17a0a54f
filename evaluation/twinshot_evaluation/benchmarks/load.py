"""The HTTP service under concurrent clients, beside the library on the same work."""

import http.client
import json
import os
import re
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from twinshot.arrays import Progress
from twinshot.classify.model import Model
from twinshot.classify.photos import classify, classify_queries, read_query
from twinshot.classify.pipeline import Pipeline
from twinshot.errors import BackendError
from twinshot.files import cache_folder
from twinshot.images.photos import encode_image, read_file
from twinshot.results import Prediction
from twinshot.store.backup import copy
from twinshot.store.gallery import Gallery
from twinshot.teach.enroll import EnrollRequest, enroll_photos
from twinshot_evaluation.benchmarks.galleries import probe_files

ROUNDS = 4
ENROLL_EVERY_SECONDS = 2.0
_FIRST_CLASSES, _MAX_PHOTOS = 10, 64
_SAME_SCORE = 1e-3


@dataclass(frozen=True)
class Load:
    """Rates are photos a second. `differing` counts answers whose best class or score is not what it is alone.

    `megabytes` is the server's resident memory after a warm-up, and then after each round.
    """

    clients: int
    seconds: float
    requests: int
    errors: int
    differing: int
    enrolled: int
    lost: int
    p50: float
    p99: float
    service_per_second: float
    library_per_second: float
    ratio: float
    megabytes: list[float]


def _noise(number: int) -> bytes:
    """A picture to enrol that no real photo is nearest to, so that the right answers stay as they are."""
    return encode_image(np.random.default_rng(number).integers(0, 256, (256, 256, 3), np.uint8), ".jpg")


def _ask(connection: http.client.HTTPConnection, path: str, photo: bytes | None = None, **fields: str) -> bytes:
    if photo is None:
        connection.request("GET", path)
    else:
        mark = uuid.uuid4().hex
        opening = f"--{mark}\r\nContent-Disposition: form-data; name="
        texts = "".join(f'{opening}"{name}"\r\n\r\n{value}\r\n' for name, value in fields.items())
        body = f'{texts}{opening}"photos"; filename="photo"\r\n\r\n'.encode() + photo + f"\r\n--{mark}--\r\n".encode()
        connection.request("POST", path, body, {"Content-Type": f"multipart/form-data; boundary={mark}"})
    response = connection.getresponse()
    answer = response.read()
    if response.status != http.HTTPStatus.OK:
        raise http.client.HTTPException(answer.decode(errors="replace"))
    return answer


class _Clients:
    """Each asks about one photo at a time, as fast as it is answered. The first also enrols."""

    def __init__(self, address: str, photos: Sequence[bytes], alone: Sequence[Prediction]) -> None:
        self._address, self._photos, self._alone = address, photos, alone
        self._numbers = count()
        self.waits: list[float] = []
        self.errors: list[Exception] = []
        self.differing: list[int] = []
        self.enrolled: list[str] = []

    def run(self, clients: int, seconds: float) -> None:
        end = time.monotonic() + seconds
        with ThreadPoolExecutor(clients) as pool:
            list(pool.map(lambda number: self._client(end, enrolling=number == 0), range(clients)))

    def get(self, path: str) -> bytes:
        with closing(http.client.HTTPConnection(self._address)) as connection:
            return _ask(connection, path)

    def megabytes(self) -> float:
        found = re.search(rb"^process_resident_memory_bytes (\S+)", self.get("/metrics"), re.MULTILINE)
        return round(float(found[1]) / 2**20, 1) if found else 0.0

    def _client(self, end: float, *, enrolling: bool) -> None:
        due = time.monotonic()
        with closing(http.client.HTTPConnection(self._address, timeout=300)) as connection:
            while (now := time.monotonic()) < end:
                number = next(self._numbers)
                try:
                    if enrolling and now >= due:
                        due += ENROLL_EVERY_SECONDS
                        _ask(connection, "/classes", _noise(number), label=f"new {number}")
                        self.enrolled.append(f"new {number}")
                    else:
                        self._classify(connection, number % len(self._photos))
                except (OSError, http.client.HTTPException) as error:
                    self.errors.append(error)
                    connection.close()

    def _classify(self, connection: http.client.HTTPConnection, index: int) -> None:
        start, alone = time.perf_counter(), self._alone[index]
        (answer,) = json.loads(_ask(connection, "/classify", self._photos[index]))
        self.waits.append(time.perf_counter() - start)
        # A new class may shift all of a query's scores, but not the leads among the others.
        leads = {one["label"]: answer["score"] - one["score"] for one in answer["top"]}
        moved = [abs(alone.score - one.score - leads[one.label]) for one in alone.top if one.label in leads]
        if answer["best"] != alone.best or max(moved) > _SAME_SCORE:
            self.differing.append(index)


def _library(pipeline: Pipeline, photos: Sequence[bytes], seconds: float, numbers: Iterator[int]) -> int:
    """Classify in long calls, which is the library at its fastest, and enrol as often as the clients do."""
    due, done, batch = time.monotonic(), 0, pipeline.model.graphs.max_batch
    end = due + seconds
    while True:
        for _ in classify(pipeline, list(photos) * batch, 3, "rgb"):
            done += 1
            if done % batch == 0 and time.monotonic() >= end:
                return done
            if time.monotonic() >= due:
                due, number = due + ENROLL_EVERY_SECONDS, next(numbers)
                enroll_photos(pipeline, EnrollRequest(f"new {number}"), [_noise(number)])


@contextmanager
def _server(command: Sequence[str]) -> Iterator[str]:
    environment = {name: value for name, value in os.environ.items() if name != "TWINSHOT_TOKEN"}
    with tempfile.TemporaryFile("w+") as said:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=said, text=True, env=environment)
        try:
            url = process.stdout.readline() if process.stdout else ""
            if "://" not in url:
                said.seek(0)
                raise BackendError(f"The service did not start: {said.read().strip().rpartition(os.linesep)[2]}")
            yield url.strip().partition("://")[2]
        finally:
            process.terminate()
            process.communicate()


def _timed(work: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def measure_load(
    model: Model,
    paths: Sequence[Path],
    clients: int,
    seconds: float,
    command: Callable[[Path], Sequence[str]],
    progress: Progress,
) -> Load:
    """`command` serves a gallery on a free loopback port. The library and the service take turns."""
    with tempfile.TemporaryDirectory(dir=cache_folder("benchmark")) as name:
        folder, numbers = Path(name), count()
        paths = paths or probe_files(model.bundle, folder)
        photos = [read_file(path) for path in paths[:: -(-len(paths) // _MAX_PHOTOS)]]
        pipeline = Pipeline(Gallery(folder / "library.gallery", create=True), model)
        with closing(pipeline.gallery):
            first = photos[:: -(-len(photos) // _FIRST_CLASSES)]
            for n, photo in enumerate(first):
                enroll_photos(pipeline, EnrollRequest(f"class {n}"), [photo])
            with pipeline.changing():  # or each new class would refit the gallery, and rightly move every score
                pipeline.gallery.settings.update(fitted_revision=2**60)
            alone = [classify_queries(pipeline, [read_query(model, photo)], 3)[0] for photo in photos]
            copy(pipeline.gallery, folder / "served.gallery")
            with _server(command(folder / "served.gallery")) as address:
                crowd = _Clients(address, photos, alone)
                crowd.run(clients, seconds / ROUNDS / 3)
                crowd.waits.clear()
                megabytes, library, library_seconds, service_seconds = [crowd.megabytes()], 0, 0.0, 0.0
                for done in range(1, ROUNDS + 1):
                    answered, taken = _timed(_library, pipeline, photos, seconds / ROUNDS, numbers)
                    library, library_seconds = library + answered, library_seconds + taken
                    service_seconds += _timed(crowd.run, clients, seconds / ROUNDS)[1]
                    megabytes.append(crowd.megabytes())
                    progress("Loading the service", done, ROUNDS)
        with closing(Gallery(folder / "served.gallery")) as served:
            kept = {stored.label for stored in served.list_classes()}
    p50, p99 = np.percentile(crowd.waits or [0], (50, 99)) * 1000
    rates = len(crowd.waits) / service_seconds, library / library_seconds
    return Load(
        clients=clients,
        seconds=round(service_seconds, 1),
        requests=len(crowd.waits),
        errors=len(crowd.errors),
        differing=len(crowd.differing),
        enrolled=len(crowd.enrolled),
        lost=len(set(crowd.enrolled) - kept),
        p50=round(p50, 1),
        p99=round(p99, 1),
        service_per_second=round(rates[0], 2),
        library_per_second=round(rates[1], 2),
        ratio=round(rates[0] / rates[1], 3),
        megabytes=megabytes,
    )
