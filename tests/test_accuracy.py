"""The presets on real photos. docs/accuracy.md has the full tables; these are the parts that are quick."""

import json
import shutil

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def half(data, tmp_path_factory):
    """The first 25 photos of each test class of mini-imagenet. Embedding them is most of these tests' time."""
    target = tmp_path_factory.mktemp("mini")
    for folder in (data / "mini-imagenet" / "test").iterdir():
        (target / folder.name).mkdir()
        for path in sorted(folder.iterdir())[:25]:
            shutil.copy(path, target / folder.name)
    return target


@pytest.fixture
def mini(ok, dinov2_bundle, half):
    def evaluate(*options, episodes=100):
        return json.loads(ok("evaluate", dinov2_bundle, half, "--episodes", episodes, "--json", *options))

    return evaluate


def test_the_default_preset_tells_look_alike_products_from_one_photo_and_keeps_birds_out(
    ok, default_bundle, data, tmp_path
):
    for folder in sorted((data / "grocery" / "enrol").iterdir())[:15]:
        for part, count in (("enrol", 1), ("query", 5)):
            (tmp_path / part / folder.name).mkdir(parents=True)
            for path in sorted((data / "grocery" / part / folder.name).iterdir())[:count]:
                shutil.copy(path, tmp_path / part / folder.name)
    (birds := tmp_path / "birds").mkdir()
    for folder in sorted((data / "cub" / "test").iterdir())[:12]:
        shutil.copy(min(folder.iterdir()), birds)
    command = ["evaluate", default_bundle, tmp_path / "enrol", "--queries", tmp_path / "query", "--strangers", birds]
    summary = json.loads(ok(*command, "--json"))
    assert summary["accuracy"] >= max(63, summary["centroid_accuracy"] + 4)  # the first classes are the most alike
    assert summary["known_kept"] >= 88
    assert summary["false_accepts"] == 0


def test_one_shot_beats_the_plain_and_the_whitened_centroid(mini):
    summary = mini("--ablation")
    assert summary["accuracy"] >= summary["centroid_accuracy"] + 3
    assert summary["accuracy"] >= summary["ablation"]["whitened centroid"] + 1.5
    assert summary["known_kept"] >= 88


@pytest.mark.parametrize("shot", [1, 5])
def test_the_default_keeps_known_objects_and_confidence_holds_among_strangers(mini, shot):
    summary = mini("--shot", shot, "--unknown", 3, episodes=40)
    assert summary["known_kept"] >= (88 if shot == 1 else 92)
    assert summary["sure_false_accepts"] <= 30
    assert summary["ece"] <= 0.05


def test_names_alone_classify(mini):
    assert mini("--shot", 0)["accuracy"] >= 68


@pytest.mark.parametrize("names", ["--meaningless-names", "--misleading-names", "--no-text"])
@pytest.mark.parametrize("shot", [1, 5])
def test_it_is_never_worse_than_the_plain_centroid(mini, shot, names):
    assert mini("--shot", shot, names, episodes=50)["gain"] >= -0.5


def test_text_only_classes_live_beside_classes_with_photos(mini):
    summary = mini("--text-only", 2)
    assert summary["text_only_recall"] >= 70
    assert summary["photo_recall"] >= summary["photo_recall_with_photos_for_all"] - 3


def test_a_false_accept_rate_set_on_validation_classes_holds_on_unseen_ones(mini, data, tmp_path):
    for number, path in enumerate(sorted(data.glob("mini-imagenet/val/*/*"))[::5]):
        shutil.copy(path, tmp_path / f"{number}{path.suffix}")
    summary = mini("--shot", 5, "--unknown", 5, "--false-accept", 0.05, "--reject", tmp_path, episodes=50)
    assert 2 <= summary["false_accepts"] <= 10
    assert summary["known_kept"] >= 80
