"""The default bundle on real photos. docs/accuracy.md has the full tables; these are the parts that are quick."""

import json
import shutil

import pytest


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
def mini(ok, default_bundle, half):
    def evaluate(*options, episodes=100):
        return json.loads(ok("evaluate", default_bundle, half, "--episodes", episodes, "--json", *options))

    return evaluate


def test_one_shot_beats_the_plain_and_the_whitened_centroid(mini):
    summary = mini("--ablation")
    assert summary["accuracy"] >= summary["centroid_accuracy"] + 3
    assert summary["accuracy"] >= summary["ablation"]["whitened centroid"] + 1.5
    assert summary["ece"] <= 0.05
    assert summary["known_kept"] >= 85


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


def test_adapting_pays_on_look_alike_products_and_birds_stay_out(ok, default_bundle, data, tmp_path):
    for folder in sorted((data / "grocery" / "enrol").iterdir())[:10]:
        for part in ("enrol", "query"):
            shutil.copytree(data / "grocery" / part / folder.name, tmp_path / part / folder.name)
    birds = tmp_path / "birds"
    birds.mkdir()
    for folder in (data / "cub" / "test").iterdir():
        shutil.copy(min(folder.iterdir()), birds)
    command = ["evaluate", default_bundle, tmp_path / "enrol", "--queries", tmp_path / "query", "--shot", 3]
    enrolled, adapted = (
        json.loads(ok(*command, "--strangers", birds, "--json", *more)) for more in (["--no-adapt"], [])
    )
    assert adapted["accuracy"] >= max(enrolled["accuracy"], enrolled["centroid_accuracy"]) + 5
    for summary in (enrolled, adapted):
        assert summary["known_kept"] >= 60  # among look-alikes the default refuses known objects too
        assert summary["false_accepts"] <= 10
