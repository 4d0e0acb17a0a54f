"""From what a class is said to be to the vector that a bundle's heads take."""

from functools import lru_cache

import numpy as np

from twinshot.arrays import Floats, Tensors, unit
from twinshot.backends.ort import usable_cores
from twinshot.bundle.folder import TEXT_ENCODER, TOKENIZER, WORDS, Bundle
from twinshot.bundle.manifest import Semantics
from twinshot.bundle.probes import PROBE_TEXT, Probes
from twinshot.datasets.tables import Table
from twinshot.encoders.semantic_spaces import (
    SemanticSpace,
    SemanticVector,
    TextEncoder,
    open_attributes,
    open_paired_text,
    open_words,
)
from twinshot.labels import Description
from twinshot.lazy import lazy

REMEMBERED_TEXTS = 256
"""A class's text is read again with each further photo, and a text tower takes as long as the backbone."""
CODES, CODE_LIKENESS = ("SKU-48213", "B-7720 xq"), 0.3
"""Texts that mean nothing, and the cosine to them that most others of their kind exceed and real names seldom do."""


def condition(vectors: Floats, space: Tensors) -> Floats:
    """From a semantic space's vectors to the heads' conditions: without what all training classes share."""
    return unit(vectors - space["space.semantic_mean"])


def describe(table: Table, label: str, semantics: Semantics) -> Description | None:
    """What the table says of a class, in the form that a model of these semantics reads."""
    return table.attributes(label, semantics.attributes) if semantics.kind == "attributes" else table.description(label)


class SemanticEncoder:
    """The semantic space is loaded when the first description is read, so classifying never pays for it."""

    def __init__(self, bundle: Bundle, threads: int | None = None) -> None:
        self._bundle, self._threads = bundle, threads
        self._read_text = lru_cache(maxsize=REMEMBERED_TEXTS)(self._read)

    def encode(self, description: Description) -> SemanticVector:
        """A class's condition for the heads."""
        return self._read_text(description) if isinstance(description, str) else self._read(description)

    def is_code(self, vector: Floats) -> bool:
        """Whether a text reads like a part number, which says nothing of how a thing looks."""
        return self._bundle.manifest.semantics.kind == "text" and float(vector @ self._codes) > CODE_LIKENESS

    @lazy
    def _codes(self) -> Floats:
        return unit(np.sum([np.asarray(self._read(code).vector) for code in CODES], axis=0))

    def check(self) -> dict[str, float]:
        """The error of the text encoder on its probe, if the bundle has one."""
        if TEXT_ENCODER not in self._bundle.manifest.graphs:
            return {}
        return Probes(self._bundle).check_text(np.asarray(self._space.encode(PROBE_TEXT).vector))

    def _read(self, description: Description) -> SemanticVector:
        manifest = self._bundle.manifest
        if manifest.semantics.kind == "text" and TEXT_ENCODER not in manifest.graphs:
            return SemanticVector(None, f"the bundle {self._bundle.path} was exported without its text encoder")
        read = self._space.encode(description)
        return read if read.vector is None else SemanticVector(condition(read.vector, self._bundle.space), read.note)

    @lazy
    def _space(self) -> SemanticSpace:
        bundle, semantics = self._bundle, self._bundle.manifest.semantics
        if semantics.kind == "text":
            files = bundle.file(bundle.manifest.graphs[TEXT_ENCODER][0].file), bundle.file(TOKENIZER)
            if semantics.prompts:
                return open_paired_text(*files, semantics.prompts, self._threads or usable_cores())
            return TextEncoder(*files)
        if semantics.kind == "words":
            return open_words(bundle.file(WORDS))
        return open_attributes(semantics.attributes, bundle.space)
