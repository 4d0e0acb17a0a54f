"""Trained heads in one safetensors file, with their card in its metadata. The backbone is named, not copied."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from twinshot.arrays import Tensors
from twinshot.errors import BundleError, InputError, reason
from twinshot.files import digest, write_atomically
from twinshot.manifest import Card, from_json, to_json
from twinshot_training.backbones import PRESETS, Backbone, load_backbone
from twinshot_training.dcvae.model import Dcvae

SHIPPED = Path(__file__).parent / "heads"


@dataclass(frozen=True)
class CheckpointCard(Card):
    """`training` records the settings, and `validation` the accuracies in percent that they reached."""

    kl_weight: float
    training: dict[str, str]
    validation: dict[str, float]
    tensors: str


@dataclass(frozen=True)
class Checkpoint:
    card: CheckpointCard
    tensors: Tensors

    def model(self) -> Dcvae:
        model = Dcvae(self.card.dim, self.card.semantics.dim, self.card.kl_weight)
        model.load_state_dict({name: torch.tensor(self.tensors[name]) for name in model.state_dict()})
        return model.eval().requires_grad_(False)

    def backbone(self, source: str | None = None) -> Backbone:
        """The backbone that the heads were trained on, from where it was then or from `source`."""
        backbone = load_backbone(source or self.card.backbone)
        if backbone.identity != self.card.identities.backbone:
            raise BundleError(f"The weights of {backbone.source} are not those that {self.card.name} was trained on.")
        return backbone

    def save(self, path: Path) -> None:
        write_atomically(path, save(self.tensors, {"card": to_json(self.card)}))


def tensors_digest(tensors: Tensors) -> str:
    return digest(*(part for name in sorted(tensors) for part in (name, np.ascontiguousarray(tensors[name]).tobytes())))


def read_checkpoint(source: str | Path) -> Checkpoint:
    """A preset's shipped heads, or a file from `twinshot train dcvae`."""
    path = SHIPPED / f"{source}.safetensors" if source in PRESETS else Path(source)
    if not path.is_file():
        raise InputError(f"{source} is neither a checkpoint file nor a preset ({', '.join(PRESETS)}).")
    try:
        with safe_open(path, "numpy") as file:
            card = from_json(CheckpointCard, (file.metadata() or {}).get("card", "{}"), path)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise BundleError(f"{path} is damaged, or is not a checkpoint: {reason(error)}.") from error
    if tensors_digest(tensors) != card.tensors:
        raise BundleError(f"{path} is damaged: its tensors do not match their hash. Copy or train it again.")
    return Checkpoint(card, tensors)
