"""The parts of a bundle that the pipeline runs."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from twinshot.arrays import Floats, Pixels
from twinshot.augment import open_augmenter
from twinshot.bundle.folder import Bundle
from twinshot.bundle.graphs import Graphs
from twinshot.encoders.embedder import Embedder
from twinshot.encoders.embeddings import EmbeddedPhoto
from twinshot.encoders.semantics import SemanticEncoder
from twinshot.errors import InputError
from twinshot.labels import Description
from twinshot.options import RuntimeOptions

T = TypeVar("T")


class Model:
    def __init__(self, bundle: Bundle, options: RuntimeOptions) -> None:
        self.bundle, self.spec, self.options = bundle, bundle.manifest, options
        self.graphs = Graphs(bundle, options)
        self.embedder, self.semantics = Embedder(self.graphs), SemanticEncoder(bundle, options.threads)
        self.augmenter = open_augmenter(self.graphs)
        self._parts: dict[object, Any] = {}

    def part(self, make: Callable[["Model"], T]) -> T:
        """What a feature keeps for as long as this model is open. It is made when it is first asked for."""
        part: T = self._parts[make] if make in self._parts else self._parts.setdefault(make, make(self))
        return part

    def embed_photos(self, photos: Sequence[Sequence[Pixels]]) -> list[EmbeddedPhoto]:
        """From each photo's views, which all pass through the backbone together."""
        rows = self.embedder.embed([view for views in photos for view in views]).as_stored()
        embedded = []
        for views in photos:
            embedded.append(EmbeddedPhoto(rows[: len(views)], self.augmenter.from_photo(views[0])))
            rows = rows[len(views) :]
        return embedded

    def understand(self, label: str, description: Description | None, n_photos: int) -> tuple[Floats | None, str]:
        """A class's semantics, and a warning or the empty string. Without photos, they must be read.

        A class with neither photos nor semantics matches nothing.
        """
        if not n_photos and not self.augmenter.reads_semantics:
            raise InputError(
                f"The class {label!r} has no photos, which needs a DCVAE bundle: {self.bundle.path} holds "
                f"{self.augmenter.title}."
            )
        if description is None or not self.augmenter.reads_semantics:
            if not n_photos:
                raise InputError(f"The class {label!r} would have neither photos nor text.")
            return None, ""
        read = self.semantics.encode(description)
        if read.vector is not None and not n_photos and self.semantics.is_code(read.vector):
            return None, (
                f"{label!r} matches nothing until it has a photo: the model cannot picture {description!r}. "
                "Give it a photo, or a text that says what it looks like."
            )
        if read.vector is not None:
            return read.vector, f"{label!r}: {read.note}." if read.note else ""
        if not n_photos:
            raise InputError(f"The class {label!r} has no photos, and {read.note}. Give it a photo or another text.")
        return None, f"{label!r} is learnt from its photos alone: {read.note}."

    def readable(self, label: str, description: Description | None) -> Description | None:
        """Attributes from another model mean nothing to one that reads text, so the label stands in for them."""
        foreign = isinstance(description, dict) and self.spec.semantics.kind != "attributes"
        return label if foreign and self.augmenter.reads_semantics else description

    def close(self) -> None:
        self.graphs.close()
