"""The gallery as a search sees it, kept in step with the file, which other processes may change."""

import json
from dataclasses import asdict

import numpy as np

from twinshot.bundle.folder import Bundle
from twinshot.classify.box_sizes import BoxSizes
from twinshot.encoders.embeddings import Embeddings, whole_views
from twinshot.encoders.support import Support
from twinshot.search.fit import Fit, read_fit
from twinshot.search.fitting import Sample
from twinshot.search.index import Fitted, Index
from twinshot.search.metric import Metric
from twinshot.search.threshold import Goal, Rejection
from twinshot.store.binding import check_match
from twinshot.store.damage import DamageError
from twinshot.store.gallery import Gallery
from twinshot.store.packing import pack, unpack_embeddings
from twinshot.store.photos import EMPTY, REJECTS
from twinshot.store.settings import Settings

CHANGE_BETWEEN_FITS = 0.1
"""A fit reads much of the gallery. Waiting until this share of it has changed keeps the cost of an enrolment flat."""


def goal_of(settings: Settings) -> Goal:
    fixed = settings["false_accept"] is None and settings["threshold_source"] is None
    return Goal(settings["keep"], settings["false_accept"], settings["threshold"] if fixed else None)


def is_fitted(settings: Settings) -> bool:
    return read_fit(settings["fit"]) is not None


class GalleryIndex:
    """`ids`, `labels` and `metadata` are by position in `index`. All hold only in a transaction, after `refresh`.

    A gallery's file holds what was fitted to it: the metric, the calibration and the threshold. Where it holds
    none, as when it is of an old format, the same is fitted here and kept in memory.
    """

    def __init__(self, gallery: Gallery, bundle: Bundle) -> None:
        self.gallery, self.bundle = gallery, bundle
        self._box_sizes = BoxSizes(gallery)
        self._seen: tuple[int, int, int] | None = None
        self._fitted_in_memory: tuple[float | None, str | None] | None = None
        """The threshold and its source, where the file holds no fit."""
        self._calibrated = False

    def refresh(self) -> None:
        self.catch_up()
        if not self._calibrated:
            self._fit()

    def catch_up(self) -> None:
        """Like `refresh`, but this fits nothing. It is for use within a change, which is fitted at its end."""
        settings = self.gallery.settings
        now = (self.gallery.generation, settings["epoch"] or 0, settings["revision"] or 0)
        if now == self._seen:
            return
        seen, self._seen = self._seen, None  # so that a failure below leads to a fresh start
        if seen and seen[:2] == now[:2]:
            self._read_classes(since=seen[2])
        else:
            check_match(self.gallery, self.bundle)
            fit = read_fit(settings["fit"])
            self._fitted_in_memory, self._calibrated = None, fit is not None
            self._start_afresh(fit or Fit(), _stored_metric(settings))
        self._set_threshold(*self._fitted_in_memory or (settings["threshold"], settings["threshold_source"]))
        self._seen = now

    def refit(self, *, always: bool = False) -> None:
        """Fit the gallery and store that, if it is due. Call this at the end of a write transaction."""
        settings = self.gallery.settings
        changes = (settings["revision"] or 0) - (settings["fitted_revision"] or 0)
        if always or not is_fitted(settings) or changes >= CHANGE_BETWEEN_FITS * self.gallery.classes.count():
            self.catch_up()
            threshold, source = self._fit()
            _store_fit(settings, self.index.fitted.fit, self.index.metric)
            revision = settings.advance(afresh=True)
            settings.update(threshold=threshold, threshold_source=source, fitted_revision=revision)
            self._seen, self._fitted_in_memory = (self.gallery.generation, revision, revision), None

    def sample(self) -> Sample:
        """In label order, so that the order of enrolment is immaterial."""

        def read(position: int) -> Support:
            (semantics,) = self.gallery.classes.semantics([self.ids[position]])
            return Support(self.gallery.photos.embedded(self.ids[position]), semantics if semantics.any() else None)

        pictured = sorted(np.flatnonzero(self.index.n_photos).tolist(), key=self.labels.__getitem__)
        return Sample(self.bundle.manifest, self.bundle.space, pictured, read, self._sizes)

    def _fit(self) -> tuple[float | None, str | None]:
        """Put a new fit in force, and return its threshold and that threshold's source."""
        seen, self._seen = self._seen, None
        sample, goal, ids = self.sample(), goal_of(self.gallery.settings), self.ids
        found = sample.fit()
        self._start_afresh(found.fit, found.metric)
        sample.positions = [self.positions[ids[position]] for position in sample.positions]
        chosen = sample.calibrate(self.index, found.held, goal, self.rejects)
        self._fitted_in_memory, self._calibrated = (chosen.value, chosen.source), True
        self._set_threshold(*self._fitted_in_memory)
        self._seen = seen
        return self._fitted_in_memory

    def _start_afresh(self, fit: Fit, metric: Metric | None) -> None:
        self.ids: list[int] = []
        self.labels: list[str] = []
        self.metadata: list[dict[str, str]] = []
        self.positions: dict[int, int] = {}
        spec, photos = self.bundle.manifest, self.gallery.photos
        self.index = Index(spec, metric, self._rows, Fitted(fit, self.bundle.space, self._wholes, self._sizes))
        self.rejects = whole_views(photos.embedded(REJECTS), spec.dim)
        self._empty_frames = whole_views(photos.embedded(None, EMPTY), spec.dim)
        self._read_classes(since=None)

    def _read_classes(self, since: int | None) -> None:
        changed, centres = self.gallery.classes.changed_since(since)
        for stored in changed:
            if self.positions.setdefault(stored.id, len(self.ids)) == len(self.ids):
                self.ids.append(stored.id)
                self.labels.append(stored.label)
                self.metadata.append(stored.metadata)
            self.labels[self.positions[stored.id]] = stored.label
            self.metadata[self.positions[stored.id]] = stored.metadata
        if len(set(self.labels)) < len(self.labels):
            raise DamageError("two classes have one label")
        if changed:
            ids = [one.id for one in changed]
            semantics = self.gallery.classes.semantics(ids) if self.bundle.manifest.semantics.paired else None
            self.index.put([self.positions[id_] for id_ in ids], centres, [one.photos for one in changed], semantics)

    def _set_threshold(self, threshold: float | None, source: str | None) -> None:
        """An empty frame is turned away as a photo to reject is, but is too easy a stranger to set the threshold by."""
        self.threshold_source = source
        self.rejection = Rejection(self.index, threshold, Embeddings.concatenate([self.rejects, self._empty_frames]))

    def _wholes(self, position: int) -> Embeddings:
        return whole_views(self.gallery.photos.embedded(self.ids[position]))

    def _sizes(self, position: int) -> list[float]:
        return self._box_sizes.of(self.ids[position])

    def _rows(self, position: int) -> Embeddings:
        gallery, class_id = self.gallery, self.ids[position]
        photos = gallery.photos.embedded(class_id)
        if len(photos) != self.index.n_photos[position]:
            raise DamageError(f"a photo of {self.labels[position]!r} is missing")
        return Support(photos).rows(gallery.classes.synthetic(class_id))


def _stored_metric(settings: Settings) -> Metric | None:
    if (packed := settings["fit_metric"]) is None:
        return None
    rows = unpack_embeddings([packed], settings.dim)
    return Metric(rows[:1], rows[1:].matrix(), settings["fit_colour"])


def _store_fit(settings: Settings, fit: Fit, metric: Metric | None) -> None:
    packed = pack(np.vstack([metric.centre.matrix(), metric.directions])) if metric else None
    settings.update(fit=json.dumps(asdict(fit)), fit_metric=packed, fit_colour=metric.colour if metric else None)
