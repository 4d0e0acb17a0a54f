"""A gallery together with its model. The library, the commands and the service all drive this."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from twinshot.bundle.folder import BACKBONE, Bundle
from twinshot.classify.gallery_index import GalleryIndex, is_fitted
from twinshot.classify.model import Model
from twinshot.errors import BundleError
from twinshot.options import RuntimeOptions
from twinshot.store.binding import bind, check_match, locate
from twinshot.store.gallery import Gallery

T = TypeVar("T")
_INHERITED: list[Model] = []
"""Never let go of, since freeing a session waits for its threads."""


class ConflictError(Exception):
    """Another writer changed what a result was worked out from. It rolls a change back, to be tried again."""


class Pipeline:
    def __init__(self, gallery: Gallery, model: Model) -> None:
        self.gallery, self._model, self._process = gallery, model, os.getpid()
        self.indexed = GalleryIndex(gallery, model.bundle)
        self._parts: dict[object, Any] = {}

    def part(self, make: Callable[[Gallery], T]) -> T:
        """What a feature keeps for as long as this gallery is open. It is made when it is first asked for."""
        part: T = self._parts[make] if make in self._parts else self._parts.setdefault(make, make(self.gallery))
        return part

    @property
    def model(self) -> Model:
        """A forked child loads its own: the parent's may be locked by, or waiting for, threads that are not there."""
        if self._process != os.getpid():
            _INHERITED.append(self._model)
            self._model, self._process = Model(self._model.bundle, self._model.options), os.getpid()
        return self._model

    @classmethod
    def open(
        cls, path: Path, bundle: Path | None, options: RuntimeOptions, *, create: bool = False, any_model: bool = False
    ) -> "Pipeline":
        """Without `bundle`, the gallery's own record finds it. With `create`, the first change makes the file."""
        with ExitStack() as stack:
            gallery = stack.enter_context(closing(Gallery(path, create=create and bundle is not None)))
            given = None if bundle is None else Bundle(bundle)
            with gallery.reading():
                found = given or locate(gallery)
                if not any_model:
                    check_match(gallery, found)
            if BACKBONE not in found.manifest.graphs:
                raise BundleError(
                    f"{found.path} was trained on ready-made features and has no backbone, so it cannot read photos. "
                    "It serves 'twinshot evaluate' on those feature files."
                )
            pipeline = cls(gallery, Model(found, options))
            stack.pop_all()
        return pipeline

    def create(self) -> None:
        """Make the file now, if there is none."""
        if self.gallery.is_new:
            with self.changing():
                pass

    @contextmanager
    def changing(
        self, action: str = "change", *, whole: bool = False, slight: bool = False, any_model: bool = False
    ) -> Iterator[None]:
        """One short transaction, in which no graph may run. A change to the `whole` gallery is fitted at once.

        A `slight` one leaves the fit as it is. `action` is the word for the change in the gallery's history.
        """
        with self.gallery.writing(action):
            if not any_model:
                check_match(self.gallery, self.model.bundle)
            bind(self.gallery, self.model.bundle)
            yield
            if whole or not slight or not is_fitted(self.gallery.settings):
                self.indexed.refit(always=whole)

    def close(self) -> None:
        self.gallery.close()
        self.model.close()
