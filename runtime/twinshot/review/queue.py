"""The queue of recent doubtful pictures, and what an operator does with them."""

from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import PurePath

from twinshot.boxes import checked_box
from twinshot.classify.pipeline import Pipeline
from twinshot.errors import InputError, NotFoundError
from twinshot.images.crops import crop
from twinshot.images.in_memory import Channels
from twinshot.images.photos import Image, Upload, decode, encode_image
from twinshot.labels import Twins, clean_label, twins_for
from twinshot.options import DOUBTFUL_BELOW, finite_number, whole_number
from twinshot.results import Correction, Detection, Doubtful, Prediction
from twinshot.review.collecting import Collector
from twinshot.review.queue_file import ReviewFile, Row
from twinshot.store.gallery import Gallery
from twinshot.teach.correct import correct, embed_pictures

MAX_WAITING = 10_000
_KEPT_SETTLED = 8


class ReviewQueue:
    """The recent pictures whose answer was unknown or doubtful, as `Classifier.review` and `Gallery.review` have them.

    It keeps up to `limit`. With a limit of 0 it collects nothing, but still shows what another process has collected.
    """

    def __init__(self, gallery: Pipeline | Gallery, limit: int = 0, below: float = DOUBTFUL_BELOW) -> None:
        self.limit = whole_number(limit, "review", 0, MAX_WAITING)
        if isinstance(limit, bool) and limit:
            raise InputError("review is the number of pictures to keep, such as 100, not True.")
        if not 0 <= (below := finite_number(below, "review_below")) <= 1:
            raise InputError(f"review_below is a confidence from 0 to 1, such as 0.8, not {below:g}.")
        pipeline, store = (gallery, gallery.gallery) if isinstance(gallery, Pipeline) else (None, gallery)
        self._with_model, self._file = pipeline, ReviewFile(store.path, _Classes(store))
        self._collector = Collector(self._file, pipeline.model, self.limit, below) if pipeline and self.limit else None
        self._settled: deque[Row] = deque(maxlen=_KEPT_SETTLED)

    @property
    def _pipeline(self) -> Pipeline:
        if self._with_model is None:
            raise InputError("That needs the gallery's model. Open it with Classifier.open, not Gallery.open.")
        return self._with_model

    def offer(
        self,
        image: Image | Upload,
        answers: Sequence[Prediction | Detection],
        path: str | None = None,
        channels: Channels = "rgb",
    ) -> None:
        """Show the queue an image with the answers that it got. This never raises, and never waits."""
        if self._collector:
            self._collector.offer(image, answers, path, channels)

    def count(self) -> int:
        """How many are stored now. Unlike `waiting`, this does not wait for those that were offered just before."""
        return self._file.count()

    def waiting(self) -> list[Doubtful]:
        """The newest first. A class that was renamed meanwhile has its new label."""
        self.catch_up()
        return self._file.listing()

    def picture(self, id: int, *, whole: bool = False) -> bytes:
        """A JPEG of what the model saw, or of the `whole` stored picture."""
        entry, file = self._file.picture(whole_number(id, "id", 0))
        pixels = decode(file, f"Picture {id}")
        if whole:
            return encode_image(pixels, ".jpg")
        preprocessing = self._pipeline.model.spec.preprocessing
        if entry.box:
            box = checked_box(entry.box, pixels.shape[1], pixels.shape[0], f"picture {id}")
            pixels = crop(pixels, box, preprocessing.size)
        return encode_image(preprocessing.whole(pixels), ".jpg")

    def correct(self, id: int, label: str, *, allow_twin: bool = False) -> Correction:
        """Add the picture to a class, which may be new, and take it off the queue."""
        return self._move(id, clean_label(label), twins_for(allow_twin))

    def reject(self, id: int) -> Correction:
        """Add the picture to the photos to reject, and take it off the queue."""
        return self._move(id, None, "allow")

    def put_back(self, id: int) -> None:
        """Return one of the last few pictures that were corrected or rejected here, as after that was undone."""
        id = whole_number(id, "id", 0)
        if not (rows := [row for row in list(self._settled) if row[0] == id]):
            raise NotFoundError(f"Picture {id} is not among the last {_KEPT_SETTLED} that left the review queue.")
        self._file.put_back(rows[-1])

    def dismiss(self, id: int) -> None:
        """Delete one picture."""
        self._file.remove(self._file.picture(whole_number(id, "id", 0))[0].id)

    def clear(self, *, up_to: int | None = None) -> None:
        """Delete all pictures, or those `up_to` an id, so that none is lost which came after you looked."""
        self.catch_up()
        self._file.clear(None if up_to is None else whole_number(up_to, "up_to", 0, 2**63 - 1))

    def close(self) -> None:
        """Store what has been offered, and stop collecting."""
        if self._collector:
            self._collector.close()

    def catch_up(self) -> None:
        """Store the pictures that have been offered so far."""
        if self._collector:
            self._collector.catch_up()

    def _move(self, id: int, label: str | None, twins: Twins) -> Correction:
        entry, file = self._file.picture(whole_number(id, "id", 0))
        picture = Upload(f"{PurePath(entry.path or 'picture').name} of {entry.time}", BytesIO(file))
        photos = embed_pictures(self._pipeline.model, [picture], [[entry.box]] if entry.box else None)
        correction = correct(self._pipeline, label, photos, twins)
        self._settled.extend(self._file.remove(entry.id))
        return correction


class _Classes:
    """Translates between the labels of a gallery's classes and their lasting ids."""

    def __init__(self, gallery: Gallery) -> None:
        self._gallery = gallery

    def ids(self, labels: Iterable[str]) -> dict[str, str]:
        with self._gallery.reading():
            return {label: stored.uid for label in labels if (stored := self._gallery.classes.find(label))}

    def labels(self, ids: Iterable[str]) -> dict[str, str]:
        found = {}
        with self._gallery.reading():
            for id_ in ids:
                with suppress(NotFoundError):
                    found[id_] = self._gallery.classes.by_uid(id_).label
        return found
