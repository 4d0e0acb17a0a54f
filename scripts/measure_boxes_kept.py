"""Measure what the default threshold keeps of a set's true boxes, and lets in of another domain's photos.

Each gallery is taught so many boxes a class, drawn at random from SET/enrol, and is asked about the boxes of SET/query.
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from twinshot import Classifier, read_boxes
from twinshot.arrays import Floats, Pixels
from twinshot.datasets.folders import Finder
from twinshot.encoders.embedder import Embedder
from twinshot_evaluation.episodes import evenly

DRAWS, STRANGERS = 8, 100


def embed_each_view_once() -> None:
    backbone, seen = Embedder.backbone, dict[bytes, Floats]()

    def remembered(self: Embedder, views: Sequence[Pixels]) -> Floats:
        if new := [view for view in views if view.tobytes() not in seen]:
            seen.update(zip((view.tobytes() for view in new), backbone(self, new), strict=True))
        return np.stack([seen[view.tobytes()] for view in views])

    Embedder.backbone = remembered  # type: ignore[method-assign]


def measure(bundle: Path, folder: Path, strangers: Sequence[Path], shot: int) -> str:
    taught, asked = defaultdict(list), read_boxes(folder, folder / "query")
    for photo in read_boxes(folder, folder / "enrol")[:30]:
        for one in photo.singles:
            taught[one.label].append((photo.path, one.box))
    truth, rows = [one.label for photo in asked for one in photo.singles], []
    for draw in range(DRAWS):
        generator = np.random.default_rng(draw)
        with tempfile.TemporaryDirectory() as scratch, Classifier.open(Path(scratch) / "g", bundle) as classifier:
            for label, boxes in taught.items():
                chosen = [boxes[at] for at in generator.permutation(len(boxes))[:shot]]
                classifier.enroll(label, [path for path, _ in chosen], boxes=[[box] for _, box in chosen])
            answers = classifier.classify(
                [photo.path for photo in asked], boxes=[[one.box for one in photo.singles] for photo in asked]
            )
            right = np.mean([one.best == label for one, label in zip(answers, truth, strict=True)])
            kept, let_in = (
                np.mean([bool(one.label) for one in own]) for own in (answers, classifier.classify(strangers))
            )
            rows.append((right, kept, let_in))
    right, kept, let_in = 100 * np.mean(rows, axis=0)
    return f"{shot} a class: right {right:.1f}, kept {kept:.1f}, other domain {let_in:.1f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("bundle", "set", "strangers"):
        parser.add_argument(name, type=Path)
    given = parser.parse_args()
    embed_each_view_once()
    for shot in (1, 5):
        strangers = evenly(Finder().photos([given.strangers]), STRANGERS)
        sys.stdout.write(measure(given.bundle, given.set, strangers, shot) + "\n")
