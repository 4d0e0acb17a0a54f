"""Unknown objects, thresholds, and the warnings of enrolment."""

import json

import cv2
import numpy as np
import pytest

from samples import photograph, save
from twinshot import Classifier
from twinshot.images.photos import read_photo

pytestmark = pytest.mark.slow


@pytest.fixture
def classifier(tmp_path, dinov2_bundle):
    with Classifier.open(tmp_path / "shop.gallery", dinov2_bundle) as opened:
        yield opened


@pytest.fixture
def gallery(tmp_path, classifier, photos):
    for label in ("cat", "coffee", "rocket"):
        classifier.enroll(label, [photos / label / "0.jpg"])
    return tmp_path / "shop.gallery"


def test_a_single_class_of_one_photo_tells_known_from_unknown(classifier, photos):
    classifier.enroll("cat", photos / "cat" / "0.jpg")
    known, *strangers = classifier.classify([photos / name / "3.jpg" for name in ("cat", "rocket", "coins", "coffee")])
    assert (known.label, known.confidence > 0.8) == ("cat", True)
    for stranger in strangers:
        assert (stranger.label, stranger.best) == (None, "cat")
        assert stranger.score < classifier.threshold < known.score
        assert stranger.confidence < known.confidence - 0.3


def test_a_photo_to_reject_turns_away_its_like(classifier, gallery, photos):
    default = classifier.threshold
    queries = [photos / "coins" / "2.jpg", photos / "cat" / "2.jpg"]
    assert classifier.set_threshold(value=-100) == -100
    assert classifier.classify(queries)[0].label is not None
    classifier.set_threshold(reject=[photos / "coins" / "0.jpg"])
    assert [(one.label, round(one.confidence, 1)) for one in classifier.classify(queries)] == [(None, 0), ("cat", 1)]
    assert classifier.set_threshold(reset=True) == default


def test_a_false_accept_rate_is_met_on_the_photos_to_reject(classifier, gallery, ok, photos):
    strangers = sorted(photos.glob("[am]*/*.jpg"))
    assert classifier.set_threshold(false_accept=0.01) > classifier.set_threshold(false_accept=0.25)
    ok("gallery", "threshold", gallery, "--reject", photos / "astronaut", "--reject", photos / "motorcycle")
    shown = json.loads(ok("gallery", "threshold", gallery, "--json"))
    assert (shown["fitted_on"], shown["rejects"], shown["false_accept"]) == ("the photos to reject", 12, 0.25)
    assert sum(one.score > shown["threshold"] for one in classifier.classify(strangers)) == 3

    classifier.enroll("motorcycle", photograph("motorcycle_right.png"))
    assert classifier.threshold > shown["threshold"]


def test_different_classes_and_views_raise_no_warning(classifier, gallery, photos):
    assert classifier.enroll("motorcycle", [photos / "motorcycle" / f"{n}.jpg" for n in (0, 3, 5)]).warnings == ()


def test_a_duplicate_is_named_and_not_added(classifier, gallery, photos, tmp_path):
    (tmp_path / "copy.jpg").write_bytes((photos / "cat" / "0.jpg").read_bytes())
    enrolment = classifier.enroll("cat", tmp_path / "copy.jpg")
    assert (enrolment.photos, enrolment.added) == (1, 0)
    assert all(word in enrolment.warnings[0] for word in ("duplicate", "copy.jpg", "0.jpg"))


def test_a_resized_copy_in_another_class_names_both_photos_and_both_classes(classifier, gallery, tmp_path):
    smaller = save(tmp_path / "small.jpg", cv2.resize(photograph("cat"), None, fx=0.8, fy=0.8))
    duplicate, look_alike = classifier.enroll("kitten", smaller).warnings
    assert all(word in duplicate for word in ("duplicate", "small.jpg", "0.jpg", "'kitten'", "'cat'"))
    assert "'kitten' looks like 'cat'" in look_alike


def test_a_photo_that_does_not_fit_its_class_is_named(classifier, photos):
    odd = photos / "rocket" / "0.jpg"
    (warning,) = classifier.enroll("cat", [photos / "cat" / "0.jpg", odd, photos / "cat" / "3.jpg"]).warnings
    assert warning.startswith(f"{odd} does not fit the other photos of 'cat'")


def test_one_class_is_never_certain_and_another_domain_gets_next_to_no_confidence(classifier, ok, photos, tmp_path):
    classifier.enroll("cat", photos / "cat" / "0.jpg")
    same, stranger = classifier.classify([photos / "cat" / "0.jpg", photos / "coins" / "3.jpg"])
    assert 0.8 < same.confidence < 0.99
    assert stranger.confidence < 0.1
    assert f"cat ({same.confidence:.0%})" in ok("classify", tmp_path / "shop.gallery", photos / "cat" / "0.jpg")


def test_a_part_number_matches_nothing_until_it_has_a_photo(classifier, gallery, photos):
    strangers = sorted(photos.glob("[am]*/*.jpg"))
    (warning,) = classifier.enroll("PN 4471-B").warnings
    assert "matches nothing until it has a photo" in warning
    assert classifier.enroll("zebra").warnings == ()
    assert "PN 4471-B" not in {one.best for one in classifier.classify(strangers)}
    Classifier.rebuild(gallery)
    assert "PN 4471-B" not in {one.best for one in classifier.classify(strangers)}
    classifier.enroll("PN 4471-B", photos / "astronaut" / "0.jpg")
    assert classifier.classify(photos / "astronaut" / "3.jpg")[0].label == "PN 4471-B"


def test_only_a_doubtful_photo_gets_a_second_look(classifier, gallery, photos, monkeypatch):
    classifier.enroll("kitten", photos / "cat" / "1.jpg")
    embedder, seen = classifier._pipeline.model.embedder, []
    backbone = embedder.backbone
    monkeypatch.setattr(embedder, "backbone", lambda views: seen.extend(views) or backbone(views))

    def passes(photo):
        seen.clear()
        return classifier.classify(photo)[0], len(seen)

    flat = np.full((200, 200, 3), 90, np.uint8)
    mixed = (read_photo(photos / "cat" / "0.jpg").pixels, read_photo(photos / "cat" / "1.jpg").pixels)
    between = sum(cv2.resize(one, (224, 224)) // 2 for one in mixed)
    assert [passes(photo)[1] for photo in (photos / "coffee" / "2.jpg", flat, between)] == [1, 1, 2]
    stages = classifier.stages
    (once,), (twice, _) = stages.search(stages.embed([stages.view(between)]), 1), passes(between)
    assert twice.score == pytest.approx(once.score, abs=1e-3)
    assert twice.confidence != pytest.approx(once.confidence, abs=1e-3)
    assert passes(cv2.resize(between, (100, 100), interpolation=cv2.INTER_AREA))[1] == 1
