"""DCVAE on the device, fine-tuned through its exported optimiser steps."""

import numpy as np

from twinshot.arrays import Floats, unit
from twinshot.augment.augmenter import Augmenter
from twinshot.augment.dcvae import fast, joint
from twinshot.augment.dcvae.base_classes import MIN_CLASSES, RIDGE_WEIGHTS, BaseClasses
from twinshot.augment.dcvae.heads import Heads
from twinshot.encoders.support import Support
from twinshot.lazy import lazy


class DcvaeAugmenter(Augmenter):
    title, reads_semantics, tunes_jointly = "DCVAE", True, True

    @lazy
    def heads(self) -> Heads:
        return Heads(self.graphs.bundle.manifest, self.graphs.bundle.heads, self.graphs.session)

    @lazy
    def base_classes(self) -> BaseClasses:
        return BaseClasses(self.graphs.bundle.heads)

    def synthesise(self, support: Support) -> Floats:
        if not support.photos and support.semantics is None:  # a search passes over a class of zeros
            return np.zeros((1, self.heads.spec.dim), np.float32)
        return fast.augment(self.heads, support)

    def picture(self, semantics: Floats | None) -> Floats | None:
        spec = self.graphs.bundle.manifest
        if semantics is None or spec.semantics.paired:
            return semantics
        return unit(self.heads.semantic_twins({}, semantics, np.zeros((1, spec.latent_dim), np.float32))[0])

    @property
    def has_base_classes(self) -> bool:
        """With a text tower they may be captions, and have no photos to lend."""
        return not self.heads.spec.semantics.paired and len(self.heads.tensors[RIDGE_WEIGHTS]) >= MIN_CLASSES

    def synthesise_with_base_classes(self, support: Support) -> Floats:
        if not self.has_base_classes:
            return self.synthesise(support)
        return joint.augment(self.heads, self.base_classes, support)
