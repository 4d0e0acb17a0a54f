"""Class splits from a file."""

import json

import pytest

from twinshot import InputError
from twinshot.folders import Finder
from twinshot.splits import read_split


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_classes_are_found_at_any_depth_even_one_called_train(tmp_path, encoding, caplog):
    for folder in ("train/train", "train/Oak_Tree/young", "train/unlisted", "test/oak-tree", "val/bus"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "1.jpg").touch()
    parts = {"train": ["bus", "komondor"], "test": ["oak tree", "train"]}
    (tmp_path / "split.json").write_text(json.dumps(parts), encoding=encoding)
    split = read_split(tmp_path / "split.json")
    found = split.classes("test", [tmp_path], Finder())
    assert {label: [path.parent.name for path in paths] for label, paths in found.items()} == {
        "oak tree": ["oak-tree", "young"],
        "train": ["train"],
    }
    assert list(split.classes("train", [tmp_path], Finder())) == ["bus"]
    assert "1 of the 2 'train' classes, such as 'komondor'" in caplog.text
    with pytest.raises(InputError, match="lists no 'val'"):
        split.classes("val", [tmp_path], Finder())


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("bus, train", "as JSON"),
        ('["bus"]', "lists of class names"),
        ('{"training": ["bus"]}', "lists of class names"),
        ('{"train": [1]}', "lists of class names"),
        ('{"train": ["oak_tree"], "test": ["Oak Tree"]}', "under both"),
    ],
)
def test_a_wrong_split_names_its_fault(tmp_path, text, problem):
    (tmp_path / "split.json").write_text(text)
    with pytest.raises(InputError, match=problem):
        read_split(tmp_path / "split.json")
