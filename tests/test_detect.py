"""Detecting with the shipped detector, and keeping its head tuned."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

import samples
from twinshot import BundleError, Classifier
from twinshot.boxes import overlaps
from twinshot.detect import tuned_head as detector
from twinshot.detect import tuning
from twinshot.detect.objects import propose
from twinshot.detect.options import DetectOptions
from twinshot.images.photos import read_photo
from twinshot_cli.samples.objects import PRODUCTS
from twinshot_cli.samples.scenes import COUNTER, Placed, photograph, posed
from twinshot_evaluation.frames import Frame

pytestmark = pytest.mark.slow
LABELS = ("corn flakes", "orange", "tomato soup")
COINS = [(305, 16, 365, 72), (315, 156, 380, 218)]
"""Two of the 24 in scikit-image's photograph, which the detector was not trained on."""


@pytest.fixture
def tunings(monkeypatch):
    """The examples of each tuning, which is cut down to one made scene."""
    made, tune = [], tuning.tune
    monkeypatch.setattr(tuning, "SCENES", (1, 1))
    monkeypatch.setattr(tuning, "tune", lambda finder, shown, meter: made.append(shown) or tune(finder, shown, meter))
    return made


@pytest.fixture
def classifier(tmp_path, default_bundle):
    with Classifier.open(tmp_path / "shop.gallery", default_bundle, backend="cpu") as opened:
        yield opened


@pytest.fixture(scope="module")
def frame():
    places = zip(LABELS, ((110, 130), (330, 350), (530, 160)), strict=True)
    placed = [Placed(posed(PRODUCTS[label](), 0.4, 10), *place) for label, place in places]
    pixels = photograph(placed, (640, 480), COUNTER, np.random.default_rng(0))
    return Frame(pixels, [(label, one.box) for label, one in zip(LABELS, placed, strict=True)])


@pytest.fixture
def gallery(classifier, tmp_path):
    """One close-up of each product, with no box."""
    for label in LABELS:
        placed = Placed(posed(PRODUCTS[label](), 0.5, -5), 128, 128)
        classifier.enroll(label, [photograph([placed], (256, 256), COUNTER, np.random.default_rng(1))])
    return tmp_path / "shop.gallery"


def head(classifier):
    return classifier._pipeline.model.part(detector.open_detector).flattened(
        detector.head_in_force(classifier._pipeline)[0]
    )


def test_the_pretrained_head_finds_what_plain_photos_name_and_the_command_draws(ok, run, gallery, frame):
    folder = gallery.parent
    photo = samples.save(folder / "in" / "frame.png", frame.pixels)
    samples.save(folder / "in" / "empty.png", np.full((480, 640, 3), 128, np.uint8))
    shown = ok("detect", gallery, folder / "in", "--json", "--no-tune", "--draw", folder / "drawn")
    empty, busy = samples.json_lines(shown)
    assert (empty["objects"], busy["path"]) == ([], str(photo))
    found = {one["label"]: one["box"] for one in busy["objects"]}
    assert (len(busy["objects"]), found.keys()) == (3, set(LABELS))
    assert all(overlaps(np.array([found[label]]), np.array([box])) > 0.7 for label, box in frame.objects)
    assert all(
        0 < one["confidence"] == one["top"][0]["confidence"] and 0 < one["objectness"] <= 1 for one in busy["objects"]
    )
    drawn = (folder / "drawn" / "frame.jpg").read_bytes()
    assert np.abs(read_photo(folder / "drawn" / "frame.jpg").pixels.astype(int) - frame.pixels).max() > 100

    (folder / "broken.jpg").write_text("no photo")
    options = ["--no-tune", "--max-objects", 1, "--draw", folder / "drawn"]
    ran = run("detect", gallery, folder / "broken.jpg", photo, *options)
    assert (ran.status, len(ran.out.splitlines()), "broken.jpg" in ran.err) == (1, 1, True)
    assert ((folder / "drawn" / "frame.jpg").read_bytes(), (folder / "drawn" / "frame-2.jpg").exists()) == (drawn, True)
    run("detect", gallery, photo, "--draw", photo).failed_with("cannot go into")


def test_two_boxes_teach_it_to_find_the_objects_that_were_left_unboxed(classifier):
    coins = samples.photograph("coins")
    classifier.enroll("coin", [coins], boxes=[COINS])
    (objects,) = classifier.detect([coins[::-1, ::-1]])
    assert 21 <= len(objects) <= 25
    assert all(30 < one.box[2] - one.box[0] < 80 for one in objects)


def test_tiles_find_what_is_too_small_in_the_whole_frame(classifier, frame):
    large = np.pad(frame.pixels, ((0, 1920), (0, 3560), (0, 0)), "edge")
    true = np.array([box for _, box in frame.objects])

    def closeness(tiles):
        (found,) = propose(classifier._pipeline, [large], DetectOptions(tiles=tiles))
        return overlaps(true, np.reshape([one.box for one in found], (-1, 4))).max(axis=1, initial=0).mean()

    assert closeness(3) > max(0.75, closeness(1))


def test_the_head_is_tuned_once_stored_and_follows_the_examples(classifier, default_bundle, photos, tunings, tmp_path):
    pretrained = head(classifier)
    classifier.tune_detector()
    classifier.enroll("coin", [samples.photograph("coins")], boxes=[COINS])
    revision = classifier.revision
    classifier.tune_detector()
    tuned = head(classifier)
    assert (np.array_equal(tuned, pretrained), classifier.revision) == (False, revision)

    classifier.rename("coin", "drachma")
    with Classifier.open(tmp_path / "shop.gallery", backend="cpu") as again:
        again.tune_detector()
        np.testing.assert_array_equal(head(again), tuned)
    classifier.enroll("cat", [photos / "cat" / "0.jpg"])
    classifier.tune_detector()
    classifier.remove("cat")
    classifier.tune_detector()
    np.testing.assert_array_equal(head(classifier), tuned)
    assert [(len(one.scenes), len(one.photos)) for one in tunings] == [(1, 0), (1, 1), (1, 0)]
    classifier.remove("drachma")
    np.testing.assert_array_equal(head(classifier), pretrained)


@pytest.mark.parametrize("damage", ["zeroblob(length(data))", "substr(data, 1, 5000)"])
def test_a_damaged_head_is_tuned_again(classifier, photos, tunings, tmp_path, damage):
    classifier.enroll("cat", [photos / "cat" / "0.jpg"])
    classifier.tune_detector()
    tuned = head(classifier)
    with closing(sqlite3.connect(tmp_path / "shop.gallery")) as file, file:
        assert file.execute(f"UPDATE derived SET data = {damage} WHERE feature = 'detector'").rowcount == 1
    with Classifier.open(tmp_path / "shop.gallery", backend="cpu") as again:
        again.tune_detector()
        np.testing.assert_array_equal(head(again), tuned)
    assert len(tunings) == 2


def test_tuning_in_the_background_stores_the_head(classifier, photos, tunings):
    classifier.enroll("cat", [photos / "cat" / "0.jpg"])
    classifier.tune_detector(wait=False)
    classifier.tune_detector(wait=False)
    classifier._finder._thread.join()
    classifier.tune_detector(wait=False)
    assert not classifier.tuning
    assert (len(tunings), detector.is_stale(classifier._pipeline)) == (1, False)


def test_the_exported_step_follows_torchs_adam_from_a_cold_start(classifier):
    import torch

    from twinshot_training.detection.backbone import DIM
    from twinshot_training.detection.head import BoxHead

    finder, rng = classifier._pipeline.model.part(detector.open_detector), np.random.default_rng(0)
    lesson = tuning.targets(np.float32([[30, 50, 200, 300]]), np.zeros((0, 4)), finder.spec.grid, finder.spec.stride)
    lesson["features"] = rng.normal(size=(*[finder.spec.size // finder.spec.patch] * 2, DIM))
    batches = list(tuning._batches([lesson], 4, 1e-2))
    reference = BoxHead()
    reference.load_state_dict({name.partition(".")[2]: torch.tensor(w) for name, w in finder.pretrained.items()})
    optimiser = torch.optim.Adam(reference.parameters())
    for batch in batches:
        optimiser.zero_grad()
        optimiser.param_groups[0]["lr"] = float(batch["rate"][0])
        reference({name: torch.tensor(values) for name, values in batch.items()}).backward()
        optimiser.step()
    expected = finder.flattened({f"detector.{name}": w.numpy() for name, w in reference.state_dict().items()})
    moved = np.linalg.norm(expected - finder.flattened(finder.pretrained))
    assert np.linalg.norm(finder.flattened(finder.step(finder.pretrained, batches)) - expected) < 0.02 * moved


def test_tuning_and_detecting_need_no_torch(gallery, photos):
    program = (
        "import sys, twinshot, twinshot.detect.tuning as tuning; tuning.SCENES = 1, 1\n"
        "twinshot.Classifier.open(sys.argv[1]).detect(sys.argv[2]); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program, gallery, photos / "cat" / "1.jpg"], text=True)
    assert {"torch", "onnx", "skimage"}.isdisjoint(loaded.split())


def test_a_bundle_without_a_detector_says_how_to_get_one(run, bundle, photos, tmp_path):
    with Classifier.open(tmp_path / "g", bundle) as plain:
        plain.enroll("cat", [photos / "cat" / "0.jpg"])
        with pytest.raises(BundleError, match=r"has no detector.*--detector"):
            plain.detect(photos / "cat" / "1.jpg")
    for options in ([], ["--no-tune"]):
        run("detect", tmp_path / "g", photos / "cat", *options).failed_with("has no detector")
