"""The door to a gallery for all that needs no model. `Classifier` adds the rest."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, TypeVar, get_args

from twinshot.errors import GalleryError, InputError
from twinshot.files import StrPath, as_path
from twinshot.labels import clean_label, twins_for
from twinshot.metadata import MetadataValues, clean_metadata, updated
from twinshot.options import by_label, flag, whole_number
from twinshot.results import ClassInfo, HistoryEntry, PhotoInfo
from twinshot.review.queue import ReviewQueue
from twinshot.store import backup
from twinshot.store.binding import locate
from twinshot.store.gallery import Gallery as Store
from twinshot.store.revisions import Revision

log = logging.getLogger("twinshot")
ExampleKind = Literal["photo", "faulty", "reject", "empty"]
"""What a stored picture shows: a class's object, a faulty part of it, a thing to turn away, or the empty scene."""
Opened = TypeVar("Opened", bound="Gallery")


class Gallery:
    """A gallery's file, to list, rename, check and copy. It loads no model and needs no bundle.

    It is safe to share between threads. Every change is on the disk when its call returns, and a call that raises has
    changed nothing. Call `close`, or use a `with` block.
    """

    def __init__(self, store: Store, review: ReviewQueue) -> None:
        """Use `Gallery.open`."""
        self._held_store, self._closed = store, False
        self.path: Path = store.path
        """The gallery's file."""
        self.review: ReviewQueue = review
        """The doubtful pictures that wait for a correction."""

    @classmethod
    def open(cls, gallery: StrPath) -> "Gallery":
        """Open a gallery that exists."""
        store = Store(as_path(gallery, "gallery"))
        return Gallery(store, ReviewQueue(store))

    def _check_open(self) -> None:
        if self._closed:
            raise GalleryError(f"The {type(self).__name__} of {self.path} is closed.")

    @property
    def _store(self) -> Store:
        self._check_open()
        return self._held_store

    def close(self) -> None:
        """Let go of the file. All later calls are refused."""
        self._closed = True
        self.review.close()
        self._held_store.close()

    def __enter__(self: Opened) -> Opened:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Classes and their photos

    def classes(self, search: str = "") -> list[ClassInfo]:
        """All, in label order. With `search`, those whose label, text or metadata hold its words, the closest first."""
        return self._store.list_classes(search)

    def class_info(self, label: str | None = None, *, id: str | None = None) -> ClassInfo:
        """One class, by its label or by its lasting `id`."""
        with (store := self._store).reading():
            if label is not None and id is None:
                return store.classes.require(label).info()
            if id is not None and label is None:
                return store.classes.by_uid(id).info()
        raise InputError("Give either a class's label or its id.")

    def count(self) -> int:
        """The number of classes, without reading them."""
        return self._store.count()

    def similar_labels(self, label: str) -> list[str]:
        """The labels from which a new one would differ only in case, spacing or punctuation."""
        return self._store.similar_labels(label)

    def photos(self, label: str) -> list[PhotoInfo]:
        """The photos of a class."""
        return self._store.list_photos(label)

    def rejects(self) -> list[PhotoInfo]:
        """The photos of things to turn away."""
        return self._store.list_examples("reject")

    def examples(self, kind: ExampleKind, label: str | None = None) -> list[PhotoInfo]:
        """The stored pictures of any kind. `label` is for the kinds that belong to a class."""
        return self._store.list_examples(checked_kind(kind, label), label)

    def rename(
        self, label: str, new_label: str, *, allow_twin: bool = True, metadata: MetadataValues | None = None
    ) -> None:
        """Change a label. The class keeps its text, so no answer changes, and `metadata` replaces its own if given.

        A new label that is another's twin is logged as a warning, or with `allow_twin=False` is a `TwinLabelError`.
        """
        store, twins, values = self._store, twins_for(allow_twin), clean_metadata(metadata)
        self.review.catch_up()  # a picture that is still on its way knows its classes only by their labels
        with store.writing("rename"):
            if metadata is not None:
                store.classes.set_metadata(store.classes.require(label).id, updated({}, values))
            warnings = store.classes.rename(label, new_label, twins)
        for warning in warnings:
            log.warning("%s", warning)

    def set_metadata(self, label: str, metadata: MetadataValues, *, replace: bool = False) -> None:
        """Set these keys, where None takes one away. The class keeps its other keys, unless they are to be replaced."""
        self.update_metadata({clean_label(label): metadata}, replace=replace)

    def update_metadata(self, metadata: Mapping[str, MetadataValues], *, replace: bool = False) -> None:
        """`set_metadata` by label for many classes, such as from a price list: all or none."""
        changes = {clean_label(label): clean_metadata(own) for label, own in by_label(metadata, "metadata").items()}
        self._store.set_metadata(changes, replace=flag(replace, "replace"))

    def remove(self, label: str, *others: str) -> None:
        """Remove classes with their photos."""
        self._store.remove(label, *others)

    # The history

    def history(self) -> list[HistoryEntry]:
        """The changes that can be undone, the newest first."""
        return self._store.list_changes()

    def undo(self, number: int | None = None) -> HistoryEntry:
        """Take back the last change, and return it. With a `number`, only if that change is still the last."""
        return self._store.undo(None if number is None else whole_number(number, "number", 0))

    def erase_history(self) -> int:
        """Erase for good all that was removed, after which no change can be undone. Returns the number of changes."""
        return self._store.erase_history()

    # The whole file

    @property
    def revision(self) -> Revision:
        """The gallery's revision. One that follows a master has the master's, and says if it has changes of its own."""
        return self._store.revision()

    @property
    def version(self) -> str:
        """Differs after any change by any process, even one that leaves the revision as it is. It is cheap to poll."""
        with (store := self._store).reading():
            return store.version()

    def bundle_path(self) -> Path:
        """Where the bundle is that the gallery was made with."""
        with (store := self._store).reading():
            return locate(store).path

    def check(self) -> tuple[int, int]:
        """Read every photo and feature, and raise if one is damaged. Returns the numbers of classes and of photos."""
        return backup.check(self._store)

    def copy(self, path: StrPath) -> None:
        """Check the gallery and write it to a new file, whatever other threads and processes are doing to it."""
        backup.copy(self._store, as_path(path, "path"))

    @staticmethod
    def restore(gallery: StrPath, copy: StrPath) -> None:
        """Check a copy and put it in a gallery's place, even while that is in use, damaged or missing."""
        backup.restore(as_path(gallery, "gallery"), as_path(copy, "copy"))

    def upgrade(self) -> tuple[int, int]:
        """Bring the file to the newest format now, and not at its next change. Returns its format before and after."""
        return self._store.upgrade()

    def detach(self) -> None:
        """Stop following a master. The gallery counts its own revisions again."""
        self._store.detach()


def checked_kind(kind: ExampleKind, label: str | None) -> ExampleKind:
    if not isinstance(kind, str) or kind not in get_args(ExampleKind):
        raise InputError(f"kind must be one of {', '.join(get_args(ExampleKind))}, not {kind!r:.60}.")
    if (label is None) == (kind in ("photo", "faulty")):
        raise InputError(f"Pictures of the kind {kind!r} need {'a' if label is None else 'no'} label.")
    return kind
