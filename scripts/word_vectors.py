"""Take the word vectors out of a Dual TriNet checkpoint, so that it can be passed on without them, or put them back.

Usage: python scripts/word_vectors.py remove CHECKPOINT OUTPUT
       python scripts/word_vectors.py add STRIPPED OUTPUT WORD_VECTORS

`add` takes the same embedding with any choice of words that covers the base classes. The checkpoint's backbone must be
a file from `twinshot train`, since that lists the base classes.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from twinshot.arrays import no_progress
from twinshot.augment.trinet import SPACES, VOCABULARY, base_classes
from twinshot.errors import InputError, TwinshotError
from twinshot.files import refuse_existing
from twinshot_training.checkpoints.checkpoint import Checkpoint, CheckpointSpec, read_checkpoint
from twinshot_training.checkpoints.tensor_files import read_tensor_file, tensors_digest, write_tensor_file
from twinshot_training.data.classes import ClassFiles
from twinshot_training.data.semantics import WORDS_PREFIX
from twinshot_training.data.sources import Sources
from twinshot_training.pretrain.file import read_backbone
from twinshot_training.trinet.spaces import open_spaces

KEY = "without word vectors"
MEAN = "space.semantic_mean"


def with_backbone(spec: CheckpointSpec, path: str) -> CheckpointSpec:
    terms = spec.licences["backbone"].replace(spec.backbone, path, 1)
    return replace(spec, backbone=path, licences=spec.licences | {"backbone": terms})


def remove(path: Path, output: Path) -> None:
    checkpoint, derived = read_checkpoint(path), (WORDS_PREFIX, VOCABULARY, *map(base_classes, SPACES.values()))
    spec = checkpoint.spec
    if spec.method != "trinet-name" or spec.semantics.kind != "words":
        raise InputError(f"{path} was not trained with --word-vectors and the strategy name.")
    kept = {name: tensor for name, tensor in checkpoint.tensors.items() if not name.startswith(derived)}
    spec = replace(with_backbone(spec, Path(spec.backbone).name), tensors=tensors_digest(kept))
    write_tensor_file(output, KEY, spec, kept)


def add(path: Path, output: Path, words: Path) -> None:
    spec, tensors = read_tensor_file(path, KEY, CheckpointSpec)
    backbone = (path.parent / spec.backbone).resolve()
    classes = [ClassFiles(label, 0, []) for label in read_backbone(backbone)[0].classes]
    assert spec.trinet
    spaces = open_spaces(Sources([], words=words), classes, spec.trinet.strategies, None, no_progress)
    assert spaces.names
    mean = np.mean([found[0] for files in classes if (found := spaces.names.of(files.label)) is not None], axis=0)
    if mean.shape != tensors[MEAN].shape or not np.allclose(mean, tensors[MEAN], atol=1e-3):
        raise InputError(f"{words} does not hold the vectors that {path.name} was trained with.")
    tensors |= {name: value.astype(np.float16) for name, value in spaces.tensors.items()} | spaces.names.tensors
    identities = replace(spec.identities, semantics=spaces.identity)
    spec = replace(with_backbone(spec, str(backbone)), identities=identities, tensors=tensors_digest(tensors))
    Checkpoint(spec, tensors).save(output)


if __name__ == "__main__":
    action, *paths = sys.argv[1:] or [""]
    if (action, len(paths)) not in (("remove", 2), ("add", 3)):
        sys.exit(__doc__)
    try:
        refuse_existing(Path(paths[1]))
        remove(*map(Path, paths)) if action == "remove" else add(*map(Path, paths))
    except TwinshotError as error:
        sys.exit(f"Error: {error}")
