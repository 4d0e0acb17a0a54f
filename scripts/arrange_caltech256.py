"""Copy Caltech-256 into 150 training, 56 validation and 50 test classes, under names that read as words.

Usage: python scripts/arrange_caltech256.py 256_ObjectCategories DESTINATION
"""

import hashlib
import re
import shutil
import sys
from pathlib import Path

PARTS = ["train"] * 150 + ["val"] * 56 + ["test"] * 50
FOLDER = re.compile(r"\d{3}\.(.+?)(-101)?")
"""Such as `251.airplanes-101`: the ending marks a class that came from Caltech-101."""


def main(source: Path, destination: Path) -> None:
    matches = ((FOLDER.fullmatch(folder.name), folder) for folder in source.glob("*") if folder.is_dir())
    classes = {match[1].replace("-", " "): folder for match, folder in matches if match and match[1] != "clutter"}
    if len(classes) != len(PARTS):
        sys.exit(f"{source} has {len(classes)} class folders named like 001.ak47, and Caltech-256 has {len(PARTS)}.")
    if destination.exists():
        sys.exit(f"{destination} already exists.")
    shuffled = sorted(classes, key=lambda name: hashlib.sha256(name.encode()).digest())
    for part, name in zip(PARTS, shuffled, strict=True):
        shutil.copytree(classes[name], destination / part / name)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
