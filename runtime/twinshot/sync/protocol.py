"""What one gallery tells another, and the checks that refuse what should never have been sent.

Records are small, and name the large values, or parts, that go with them. Each check raises ValueError, to be explained
by `blaming`.
"""

import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from twinshot.encoders.embeddings import COLOUR_DIM
from twinshot.errors import GalleryError, InputError, TwinshotError, reason
from twinshot.labels import MAX_LABEL_LENGTH, MAX_TEXT_LENGTH, Description
from twinshot.metadata import clean_metadata, updated
from twinshot.search.fit import read_fit
from twinshot.store.classes import refuse_too_many
from twinshot.store.damage import DamageError
from twinshot.store.edits import (
    FALSE_ALARMS,
    KEPT_STAMPS,
    LABEL,
    METADATA,
    TEXT,
    THRESHOLD,
    Edits,
    Values,
    class_values,
    gallery_values,
    stamped,
)
from twinshot.store.packing import unpack, unpack_photo
from twinshot.store.photos import EMPTY, FAULTY, PHOTO, REJECT, FaultBox, Kind
from twinshot.store.revisions import Origin, trailing_crc
from twinshot.store.uids import REJECTS_UID
from twinshot.teach.examples import MAX_FAULTS

PROTOCOL = 2
MAX_PART_BYTES, BATCH_BYTES = 128 * 2**20, 4 * 2**20
MAX_RECORDS, MAX_UIDS = 200, 2000
"""What one request may ask for: so many classes' records, and so many parts or tombstones."""
CHECKSUM_HEADER = "Twinshot-CRC32"
FIT_BLOBS = ("fit_metric",)
DETECTOR = "detector"
DERIVED = ("centre", "semantics", "synthetic")
_FILES = ("file", "scene", "detector")


class SourceChangedError(GalleryError):
    """A source no longer holds what it listed a moment ago."""


@dataclass(frozen=True)
class Part:
    """`name` is a kind and an owner, such as `features/UID`. Features end in their CRC; a file's covers all of it."""

    name: str
    size: int
    crc: int

    @classmethod
    def of(cls, name: str, data: bytes) -> "Part":
        return cls(name, len(data), zlib.crc32(data) if name.partition("/")[0] in _FILES else trailing_crc(data))


@dataclass(frozen=True)
class BoxRecord:
    scene: Part
    box: tuple[float, ...]


@dataclass(frozen=True)
class FaultRecord:
    box: tuple[float, ...]
    name: str | None

    def stored(self) -> FaultBox:
        left, top, right, bottom = self.box
        return FaultBox((left, top, right, bottom), self.name)


@dataclass(frozen=True)
class PhotoRecord:
    uid: str
    name: str
    digest: str
    features: Part
    file: Part
    boxed: BoxRecord | None
    kind: Kind
    faults: tuple[FaultRecord, ...]
    confirmed: bool

    def files(self) -> list[Part]:
        return [self.file, self.boxed.scene] if self.boxed else [self.file]

    @property
    def is_correction(self) -> bool:
        """Whether a person has said what this very picture is, and has not merely enrolled it."""
        return self.confirmed or self.kind != PHOTO

    def covers(self, other: "PhotoRecord") -> bool:
        """Of two records of the same pixels: whether this one says all that the other does."""
        return self.kind == other.kind and other.faults in ((), self.faults) and self.confirmed >= other.confirmed


@dataclass(frozen=True)
class ClassRecord:
    """`derived` holds the class's `centre` and `synthetic`, and its `semantics` where it has any.

    The record of what belongs to no class has the gallery's `aims`, and no label.
    """

    uid: str
    version: str
    label: str
    text: str | None
    attributes: dict[str, float] | None
    metadata: dict[str, str]
    derived: dict[str, Part]
    photos: tuple[PhotoRecord, ...]
    by_photos: bool
    aims: dict[str, float]
    edits: Edits

    @property
    def description(self) -> Description | None:
        return self.text if self.attributes is None else self.attributes

    @property
    def good_photos(self) -> list[PhotoRecord]:
        """Those from which the class is learnt."""
        return [photo for photo in self.photos if photo.kind == PHOTO]

    @property
    def values(self) -> Values:
        if self.uid == REJECTS_UID:
            return gallery_values(self.aims)
        return class_values(self.label, self.description, self.metadata)

    def with_value(self, field: str, value: Any, stamps: Sequence[str]) -> "ClassRecord":
        edits = {name: own for name, own in (self.edits | {field: tuple(stamps)}).items() if own}
        record, values = replace(self, edits=edits), {**self.values, field: value}
        if self.uid == REJECTS_UID:
            aims = {**(values[THRESHOLD] or {}), FALSE_ALARMS: values[FALSE_ALARMS]}
            return replace(record, aims={name: aim for name, aim in aims.items() if aim is not None})
        metadata = {name.removeprefix(METADATA): own for name, own in values.items() if name.startswith(METADATA)}
        text, attributes = (None, values[TEXT]) if isinstance(values[TEXT], dict) else (values[TEXT], None)
        kept = {key: own for key, own in metadata.items() if own is not None}
        return replace(record, label=values[LABEL], text=text, attributes=attributes, metadata=kept)


@dataclass(frozen=True)
class Head:
    """All that a gallery which is up to date has to fetch.

    `file` is a hash that tells a gallery's file from its copies, and
    `detector` one of what its box head was tuned on. `place` is a
    hash of its machine and path, and `masters_place` that of the master that it follows.
    """

    protocol: int
    revision: str
    follows: bool
    local_changes: bool
    stamp: str
    file: str
    place: str
    masters_place: str | None
    origin: Origin | None
    model: str
    identities: dict[str, str | None]
    detector: str | None

    @property
    def token(self) -> str:
        """Tuning the box head is no change of revision, but it is something to fetch."""
        return f"{self.stamp} {self.detector}"


@dataclass(frozen=True)
class FitSettings:
    """What a gallery has fitted to itself, besides the BLOBs."""

    threshold: float | None
    threshold_source: str | None
    fit: str | None
    fit_colour: float | None


@dataclass(frozen=True)
class Listing:
    """A gallery at one moment: each class's version by uid, and its fit with the parts by name."""

    head: Head
    versions: dict[str, str]
    settings: FitSettings
    blobs: dict[str, Part]


@dataclass(frozen=True)
class Records:
    classes: tuple[ClassRecord, ...]


@dataclass(frozen=True)
class Tombstone:
    """Of a class or a photo. `successor` is the class that a class lives on in, and `edits` are its last stamps."""

    successor: str | None
    inherited: bool
    edits: Edits


@dataclass(frozen=True)
class Removed:
    """By uid, what a gallery once had."""

    tombstones: dict[str, Tombstone]


@dataclass(frozen=True)
class Detector:
    support: str | None
    part: Part | None


@dataclass(frozen=True)
class Join:
    """A class of the master's, at the `version` that the device saw, whose photos all went `into` another there."""

    uid: str
    version: str
    into: str


@dataclass(frozen=True)
class Offer:
    """What was changed on a device, for its master. `identities` are those of the model that made the features.

    `removed` are the uids of the master's photos that were removed or corrected on the device.
    """

    protocol: int
    identities: dict[str, str | None]
    classes: tuple[ClassRecord, ...]
    removed: tuple[str, ...] = ()
    joins: tuple[Join, ...] = ()

    def parts(self) -> list[Part]:
        """In the order in which they travel. A scene goes once, however many boxes it has."""
        photos = (photo for record in self.classes for photo in record.photos)
        return list(dict.fromkeys(part for photo in photos for part in (photo.features, *photo.files())))


@dataclass(frozen=True)
class Receipt:
    warnings: tuple[str, ...]


class Source(Protocol):
    """A master. It is free to change between any two calls, and `parts` then may raise SourceChangedError."""

    name: str

    def head(self) -> Head: ...
    def listing(self) -> Listing: ...
    def removed(self, uids: Sequence[str]) -> Removed: ...
    def records(self, uids: Sequence[str]) -> Records: ...
    def detector(self) -> Detector: ...
    def parts(self, parts: Sequence[Part]) -> bytes: ...


def in_batches(parts: Iterable[Part]) -> Iterator[list[Part]]:
    batch: list[Part] = []
    size = 0
    for part in parts:
        if batch and (size + part.size > BATCH_BYTES or len(batch) == MAX_UIDS):
            yield batch
            batch, size = [], 0
        batch.append(part)
        size += part.size
    if batch:
        yield batch


def split_parts(parts: Sequence[Part], data: bytes) -> dict[Part, bytes]:
    """Raises ValueError unless `data` is these very parts, one after another."""
    found, start = {}, 0
    for part in parts:
        found[part], start = data[start : start + part.size], start + part.size
        if Part.of(part.name, found[part]) != part:
            raise ValueError(f"{part.name} does not match its checksum")
    if start != len(data):
        raise ValueError("it is longer than it was announced to be")
    return found


_NAME_LENGTH, _SUPPORT_LENGTH = 4200, 2**16


@contextmanager
def blaming(source: str, kind: type[TwinshotError] = GalleryError) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise kind(f"The data from {source} is damaged: {reason(error)}. Nothing was changed.") from error


def require(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def check_word(word: object, what: str) -> None:
    require(isinstance(word, str) and re.fullmatch(r"[\w+-]{1,128}", word, re.ASCII), f"{word!r:.40} is not {what}")


def check_protocol(protocol: int, source: str, kind: type[TwinshotError] = GalleryError) -> None:
    if protocol != PROTOCOL:
        raise kind(f"The release of {source} syncs in another way. Run one release on both sides.")


def check_head(head: Head, source: str) -> None:
    check_protocol(head.protocol, source)
    require(re.fullmatch(r"\d{1,18}-[0-9a-f]{8}", head.revision, re.ASCII), f"{head.revision!r:.40} is not a revision")
    for word in (head.stamp, head.place, *([head.origin.uid, head.origin.place] if head.origin else [])):
        check_word(word, "a stamp")
    _check_text(head.model, MAX_LABEL_LENGTH, "its model's name")
    if head.detector is not None:
        check_word(head.detector, "a box head's hash")


def check_listing(listing: Listing, source: str) -> None:
    check_head(listing.head, source)
    refuse_too_many(len(listing.versions) - 1)
    require(REJECTS_UID in listing.versions, "it lists no photos to reject")
    for uid, version in listing.versions.items():
        check_word(uid, "a uid")
        check_word(version, "a version")
    for name, part in listing.blobs.items():
        require(name in FIT_BLOBS, f"{name!r:.40} is not a setting")
        check_part(part, f"setting/{name}")
    settings = listing.settings
    require("fit_metric" not in listing.blobs or settings.fit_colour is not None, "its fit is not whole")
    _check_text(settings.threshold_source or "", MAX_LABEL_LENGTH, "its threshold's source")
    if settings.fit is not None:
        _check_text(settings.fit, MAX_TEXT_LENGTH, "its fit")
        read_fit(settings.fit)


def check_detector(detector: Detector) -> None:
    require((detector.support is None) == (detector.part is None), "its box head is not whole")
    if detector.part:
        _check_text(detector.support, _SUPPORT_LENGTH, "what its box head was tuned on")
        check_part(detector.part, "detector/")


def check_record(record: ClassRecord, *, derived: bool = True) -> None:
    """Without `derived` it is part of an offer, which holds only what the master lacks."""
    check_word(record.uid, "a uid")
    if record.uid != REJECTS_UID:
        _check_label(record.label)
        learnable = record.good_photos or record.description is not None
        require(not derived or learnable, f"{record.label!r} has neither photos nor text")
        require(not derived or {"centre", "synthetic"} <= record.derived.keys(), f"{record.label!r} has no features")
    _check_text(record.text or "", MAX_TEXT_LENGTH, "a class's text")
    require(np.isfinite(list((record.attributes or {}).values())).all(), "an attribute is not a number")
    try:
        updated({}, clean_metadata(record.metadata))
    except InputError as error:
        raise ValueError(str(error)) from error
    for kind, part in record.derived.items():
        require(kind in DERIVED, f"{kind!r:.40} is not a part of a class")
        check_part(part, f"{kind}/{record.uid}")
    require(record.aims.keys() <= {"keep", "false_accept", THRESHOLD, FALSE_ALARMS}, "an aim is unknown")
    require(all(0 < share < 1 for name, share in record.aims.items() if name != THRESHOLD), "a share is wrong")
    check_edits(record.edits)
    fields = (THRESHOLD, FALSE_ALARMS) if record.uid == REJECTS_UID else (LABEL, TEXT, METADATA)
    require(all(field.startswith(fields) for field in record.edits), "an edit is of no known value")
    require(stamped(record.edits, record.values) == record.edits, "a value does not match its stamp")
    kinds = (REJECT, EMPTY) if record.uid == REJECTS_UID else (PHOTO, FAULTY)
    for photo in record.photos:
        require(photo.kind in kinds, f"an example of the kind {photo.kind!r} is out of place")
        _check_photo(photo)


def check_edits(edits: Edits) -> None:
    for field, stamps in edits.items():
        _check_text(field, MAX_LABEL_LENGTH, "a value's name")
        require(len(stamps) <= KEPT_STAMPS, "a value has too many stamps")
        require(all(re.fullmatch("[0-9a-f]{16}", stamp) for stamp in stamps), "a value's stamp is wrong")


def _check_photo(photo: PhotoRecord) -> None:
    check_word(photo.uid, "a uid")
    check_word(photo.digest, "a photo's hash")
    _check_text(photo.name, _NAME_LENGTH, "a photo's name")
    check_part(photo.features, f"features/{photo.uid}")
    check_part(photo.file, f"file/{photo.uid}")
    if photo.boxed:
        check_word(scene := photo.boxed.scene.name.partition("/")[2], "a scene's hash")
        check_part(photo.boxed.scene, f"scene/{scene}")
        _check_box(photo.boxed.box)
    require(len(photo.faults) <= MAX_FAULTS, "a part has too many faults")
    for fault in photo.faults:
        _check_box(fault.box)
        if fault.name is not None:
            _check_label(fault.name)


def _check_box(box: Sequence[float]) -> None:
    left, top, right, bottom = box
    require(0 <= left < right <= 1 and 0 <= top < bottom <= 1, "a box lies outside its picture")


def _check_label(label: str) -> None:
    """It need not pass today's rules for a new one, since a master may hold older labels."""
    _check_text(label, MAX_LABEL_LENGTH, "a label")
    plain = all(unicodedata.category(character) != "Cc" for character in label)
    require(plain and label.strip(), f"{label!r:.40} is not a label")


def check_part(part: Part, name: str) -> None:
    require(part.name == name, f"{part.name!r:.60} stands where {name} should")
    require(0 <= part.size <= MAX_PART_BYTES, f"{name} is larger than the limit of {MAX_PART_BYTES >> 20} MiB")


def check_values(part: Part, data: bytes, dim: int) -> None:
    """That features are whole rows of finite numbers, as many as their kind has."""
    kind, width = part.name.partition("/")[0], dim + COLOUR_DIM
    if kind not in (*DERIVED, "features", "setting"):
        return
    try:
        rows = unpack([data], dim if kind in ("semantics", "synthetic") else width)
        expected = {"centre": 1, "semantics": 1}
        whole = len(rows) == expected.get(part.name, expected.get(kind, len(rows)))
        whole = whole and (kind != "features" or len(unpack_photo(data, dim).views) > 0)
    except DamageError as error:
        raise ValueError(f"{part.name} is cut short or does not match its checksum") from error
    require(whole and np.isfinite(rows).all(), f"{part.name} does not hold features of this model")


def _check_text(text: object, limit: int, what: str) -> None:
    require(isinstance(text, str) and len(text) <= limit, f"{what} is not a text of at most {limit:,} characters")
    str(text).encode()
