"""Trained heads in one safetensors file, with their spec in its metadata. The backbone is named, not copied."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch

from twinshot.arrays import Tensors
from twinshot.bundle.manifest import ModelSpec
from twinshot.errors import BundleError, InputError
from twinshot_training.backbones import PRESETS, Backbone, load_backbone
from twinshot_training.checkpoints.tensor_files import read_tensor_file, write_tensor_file
from twinshot_training.dcvae.model import Dcvae
from twinshot_training.pretrain.file import is_backbone_file

SHIPPED = Path(__file__).parents[1] / "heads"
KEY = "card"
READY_MADE = "ready-made features"
"""In place of a backbone's source, for heads that were trained on feature files."""


@dataclass(frozen=True)
class CheckpointSpec(ModelSpec):
    """`training` records the settings, and `validation` the accuracies in percent that they reached."""

    kl_weight: float
    training: dict[str, str]
    validation: dict[str, float]
    tensors: str


@dataclass(frozen=True)
class Checkpoint:
    spec: CheckpointSpec
    tensors: Tensors

    def model(self) -> Dcvae:
        model = Dcvae(self.spec.dim, self.spec.semantics.dim, self.spec.kl_weight)
        model.load_state_dict({name: torch.tensor(self.tensors[name]) for name in model.state_dict()})
        return model.eval().requires_grad_(False)

    def backbone(self, source: str | None = None) -> Backbone:
        """The backbone that the heads were trained on, from where it was then or from `source`."""
        if self.spec.backbone == READY_MADE:
            raise InputError(f"{self.spec.name} was trained on ready-made features, and has no backbone.")
        backbone = load_backbone(source or self.spec.backbone, self.spec.identities.backbone)
        if backbone.identity != self.spec.identities.backbone:
            raise BundleError(f"The weights of {backbone.source} are not those that {self.spec.name} was trained on.")
        return backbone

    def save(self, path: Path) -> None:
        write_tensor_file(path, KEY, self.spec, self.tensors)


def read_checkpoint(source: str | Path) -> Checkpoint:
    """A preset's shipped heads, or a file from `twinshot train dcvae` or `trinet`."""
    path = SHIPPED / f"{source}.safetensors" if source in PRESETS else Path(source)
    if not path.is_file():
        raise InputError(f"{source} is neither a checkpoint file nor a preset ({', '.join(PRESETS)}).")
    if is_backbone_file(path):
        raise InputError(f"{path} is a backbone without heads. Give it some with 'twinshot train dcvae --backbone'.")
    spec, tensors = read_tensor_file(path, KEY, CheckpointSpec)
    return Checkpoint(replace(spec, backbone=_found(spec.backbone, path.parent)), tensors)


def _found(backbone: str, folder: Path) -> str:
    """A backbone file that is no longer where it was may have moved together with its checkpoint."""
    was = Path(backbone)
    moved = (was.is_absolute() or was.suffix == ".safetensors") and not was.exists() and (folder / was.name).is_file()
    return str((folder / was.name).resolve()) if moved else backbone


def named_backbone(name: str) -> Backbone:
    """Anything that `load_backbone` takes, or a checkpoint for the backbone that it names."""
    is_checkpoint = Path(name).is_file() and not is_backbone_file(Path(name))
    backbone = read_checkpoint(Path(name)).backbone() if is_checkpoint else load_backbone(name)
    if torch.cuda.is_available():
        backbone.network.cuda()
    return backbone
