"""A gallery's own fit, through the library and the commands."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from twinshot import Classifier, InputError
from twinshot.classify import gallery_index
from twinshot.search.fitting import Sample
from twinshot.store.gallery import Gallery

pytestmark = pytest.mark.slow


@pytest.fixture
def colours(classifier, swatches):
    """Six look-alike classes of three photos, and a further photo of each."""
    folders = sorted((swatches / "classes").iterdir())[:6]
    for folder in folders:
        classifier.enroll(folder.name, sorted(folder.iterdir())[:3], use_text=False)
    return [max(folder.iterdir()) for folder in folders]


def scores(classifier, queries):
    return [one.score for one in classifier.classify(queries)]


def test_a_removal_answers_alike_with_and_without_the_bundle_at_hand(classifier, colours, bundle, tmp_path):
    before, label = scores(classifier, colours), colours[0].parent.name
    other = Path(shutil.copy(tmp_path / "shop.gallery", tmp_path / "other"))
    classifier.remove(label)
    with closing(Gallery(other)) as bare:
        bare.remove(label)
    assert scores(classifier, colours)[1:] != pytest.approx(before[1:], abs=0.01)
    with Classifier.open(other, bundle, backend="cpu") as opened:
        assert (opened.classify(colours), opened.threshold_info()) == (
            classifier.classify(colours),
            classifier.threshold_info(),
        )


def test_a_share_to_keep_is_set_shown_and_replaced(classifier, colours, ok, tmp_path):
    default, gallery = classifier.threshold, tmp_path / "shop.gallery"
    assert classifier.set_threshold(keep=0.99) < classifier.set_threshold(keep=0.5)
    shown = json.loads(ok("gallery", "threshold", gallery, "--json"))
    assert shown["kept_range"][0] < shown["kept"] < shown["kept_range"][1]
    assert (shown["keep"], shown["fixed"], shown["kept"]) == (0.5, False, pytest.approx(0.5, abs=0.1))
    said = ok("gallery", "threshold", gallery, "--value", -100)
    assert "keeps about 100% (100% to 100%) of known objects, and lets in about 100% (90% to 100%)" in said
    classifier.enroll("one more", colours[0])
    assert (classifier.threshold, classifier.threshold_info().keep) == (-100, None)
    assert classifier.set_threshold(reset=True) != -100
    classifier.remove("one more")
    assert classifier.threshold == default


def test_a_share_to_keep_needs_photos_to_spare_and_no_other_aim(classifier, gallery):
    for wrong, words in [({}, "two or more photos"), ({"false_accept": 0.1}, "by itself"), ({"keep": 95}, "between")]:
        with pytest.raises(InputError, match=words):
            classifier.set_threshold(**{"keep": 0.9} | wrong)
    assert classifier.threshold_info().keep is None


def test_a_large_gallery_fits_again_only_when_enough_has_changed(classifier, colours, monkeypatch):
    fits, fit = [], Sample.fit
    monkeypatch.setattr(gallery_index, "CHANGE_BETWEEN_FITS", 0.5)
    monkeypatch.setattr(Sample, "fit", lambda *given: fits.append(1) or fit(*given))
    for photo in colours:
        classifier.enroll(photo.parent.name, photo)
    assert len(fits) == 2
