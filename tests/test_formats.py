"""Files that earlier releases wrote: format 1 is 2d236f3, and format 2 is a0621a7. They are never regenerated."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

import released
from released import FORMATS, unpacked
from twinshot import Classifier, ClassInfo
from twinshot.bundle.manifest import Manifest, from_json
from twinshot.store.packing import unpack

VERSIONS = sorted(FORMATS.iterdir())
MODELS = ["1/words", "2/words", "2/tower"]


def alike(answers):
    """Features are stored in FP16, so another CPU's rounding moves a score in its third decimal."""
    return [pytest.approx(answer, abs=0.02) for answer in answers]


@pytest.mark.parametrize("state", ["taught", "adapted"])
@pytest.mark.parametrize("model", MODELS)
def test_a_released_gallery_is_whole_and_answers_as_a_new_one(tmp_path, model, state):
    bundle, record = unpacked(model, tmp_path)
    gallery = Path(f"{bundle}-{state}.gallery")
    content = gallery.read_bytes()
    with Classifier.open(gallery, backend="cpu") as old:
        assert [[one.label, one.photos, one.text, one.metadata] for one in old.classes()] == record["classes"]
        assert old.check() == (len(record["classes"]), sum(photos for _, photos, _, _ in record["classes"]) + 2)
        assert (len(old.rejects()), old.threshold_info().false_accept) == (2, 0.2)
        answers, ids = released.answers(old), [one.id for one in old.classes()]
        assert gallery.read_bytes() == content
        old.upgrade()
    with Classifier.open(gallery, backend="cpu") as migrated:
        assert (released.answers(migrated), [one.id for one in migrated.classes()]) == (answers, ids)
    if model.startswith("2"):
        assert [one[1] for one in answers] == [one[1] for one in record["answers"]]  # scores are fitted again
    else:
        with Classifier.open(tmp_path / "new.gallery", bundle, backend="cpu") as new:
            released.teach(new)
            assert [one[:3] for one in answers] == alike(one[:3] for one in released.answers(new))


def test_a_released_gallery_keeps_its_boxes_and_its_tuned_head(tmp_path):
    bundle, _ = unpacked("2/words", tmp_path)
    with Classifier.open(f"{bundle}-taught.gallery") as classifier, (store := classifier._pipeline.gallery).reading():
        (photo,) = store.photos.wholes(store.classes.require("bright green").id)
        head = store.derived.get("detector")
    assert photo.scene.box == (0, 0, 0.5, 1)
    assert (json.loads(head.key)["detector"], unpack([head.data], 8).tolist()) == ("a detector", [list(range(8))])


@pytest.mark.parametrize("model", MODELS)
def test_a_released_bundle_and_gallery_classify_on_read_only_media(tmp_path, model):
    bundle, _ = unpacked(model, tmp_path)
    cv2.imwrite(str(tmp_path / "query.png"), released.swatch("dark red", 1)[..., ::-1])
    paths = [tmp_path, *tmp_path.rglob("*")]
    obedient = ["setpriv", "--bounding-set=-dac_override"] if tmp_path.stat().st_uid == 0 else []
    command = [sys.executable, "-m", "twinshot_cli", "classify", f"{bundle}-adapted.gallery", tmp_path / "query.png"]
    try:
        for path in paths:
            path.chmod(0o555 if path.is_dir() else 0o444)
        ran = subprocess.run([*obedient, *command, "--json"], capture_output=True, text=True)
    finally:
        for path in paths:
            path.chmod(0o700)
    assert (ran.returncode, ran.stdout and json.loads(ran.stdout)["best"]) == (0, "dark red"), ran.stderr


@pytest.mark.slow
@pytest.mark.usefixtures("quick_export")
@pytest.mark.parametrize("model", ["1/words", "2/tower"])
def test_a_released_checkpoint_exports_a_bundle_that_opens_its_galleries(ok, tmp_path, model):
    bundle, _ = unpacked(model, tmp_path)
    tower = ["--text-model", f"{bundle}-backbone"] if bundle.name == "tower" else []
    ok("export", tmp_path / "new", "--from", f"{bundle}.safetensors", "--backbone", f"{bundle}-backbone", *tower)
    with Classifier.open(f"{bundle}-taught.gallery", bundle, backend="cpu") as classifier:
        expected = released.answers(classifier)
    with Classifier.open(f"{bundle}-taught.gallery", tmp_path / "new", backend="cpu") as classifier:
        assert released.answers(classifier) == alike(expected)
        assert classifier.enroll("dark yellow", released.swatch("dark yellow", 1)).photos == 1


def stripes(colour, spacing):
    pixels = np.zeros((48, 48, 3), np.uint8)
    pixels[:, ::spacing] = colour
    return pixels


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
@pytest.mark.slow
def test_a_stored_gallery_moves_to_another_model(ok, bundle, tmp_path, folder):
    gallery = shutil.copy(folder / "shop.sqlite", tmp_path / "shop.gallery")
    ok("gallery", "rebuild", gallery, "--bundle", bundle)
    with Classifier.open(gallery) as classifier:
        assert classifier.classes() == [
            ClassInfo("red stripes", 2, "red stripes on black", None),
            ClassInfo("zebra", 0, "zebra", None),
            ClassInfo("緑", 1, None, None),
        ]
        answers = classifier.classify([stripes((250, 0, 0), 4), stripes((0, 250, 0), 16), stripes(255, 1)])
    assert [one.label for one in answers] == ["red stripes", "緑", None]
    assert "20% false accepts" in ok("gallery", "threshold", gallery)


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_a_stored_manifest_is_read(folder):
    manifest = from_json(Manifest, (folder / "manifest.json").read_bytes(), folder)
    assert (manifest.name, manifest.dim) == {"1": ("resnet18", 512), "2": ("siglip2-base", 768)}[folder.name]
    assert manifest.graphs["backbone"][0].file == "backbone.onnx"


@pytest.mark.slow
@pytest.mark.parametrize("folder", VERSIONS[:1], ids=lambda folder: folder.name)  # its format has not moved since
def test_a_stored_backbone_keeps_its_identity_and_features(folder):
    from twinshot_training.backbones import load_backbone

    backbone = load_backbone(str(folder / "backbone.safetensors"))
    assert backbone.identity == "20883385ab884677e871d5591e74105f78763f382087370c27bbcd7b17b3c7e4"
    features = backbone.embed([stripes((250, 0, 0), 4)[:16, :16].copy()])
    assert features[0] == pytest.approx([0.890, 1.784, 1.024, -0.043], abs=0.01)
