"""Which items the backbone sees, and which take the name of a look-alike."""

from types import SimpleNamespace

import numpy as np
import pytest

from twinshot import Prediction
from twinshot.video.items.naming import Namer
from twinshot.video.items.views import Place, View

BROWN, WHITE = (200, 130, 80), (240, 240, 240)


def features(likeness):
    """With that cosine to the first egg."""
    return np.float32([likeness, (1 - likeness**2) ** 0.5])


def egg(seconds, likeness=1.0, colour=BROWN, side=30):
    return [
        View(
            1,
            Place(0, 0, seconds, (0, 0, side, side)),
            np.full((side, side, 3), colour, np.uint8),
            features(likeness),
            False,
        )
    ]


def namer(taught, answers=()):
    """It knows the `taught` labels by their likeness, and the backbone gives the `answers`, and then "egg"."""
    asked, left = [], iter(answers)

    def search(views, top, sizes):
        asked.extend(views)
        label = next(left, "egg")
        return [Prediction(None, label, label, 20.0, 1.0, ())]

    boxes = taught and (list(taught), np.array([features(one) for one in taught.values()]))
    stages = SimpleNamespace(
        check_open=list, view=lambda crop, box: crop, embed=list, search=search, taught_boxes=lambda: boxes
    )
    return Namer(SimpleNamespace(stages=stages, version="1", threshold=0.0), 1, 0), asked


def test_slow_items_are_all_seen_and_a_crowd_is_only_checked():
    for gap, seen in ((1.0, 40), (0.25, 7)):
        naming, asked = namer({"egg": 1})
        assert {naming.name(egg(gap * number, 0.9)).label for number in range(40)} == {"egg"}
        assert len(asked) == seen


@pytest.mark.parametrize(
    ("taught", "other", "passed"),
    [
        ({"egg": 1}, {"likeness": 0.8}, True),
        ({"egg": 1, "stone": 0.3}, {"likeness": 0.8}, True),
        ({"egg": 1}, {"likeness": 0.4}, False),
        ({"egg": 1}, {"colour": WHITE}, False),
        ({"egg": 1}, {"side": 45}, False),
        ({"egg": 1, "cracked egg": 0.7}, {"likeness": 0.9}, False),
        ({"egg": 1, None: 0.7}, {"likeness": 0.9}, False),
        (None, {}, False),
    ],
)
def test_a_name_is_passed_on_only_where_the_item_and_the_gallery_allow(taught, other, passed):
    naming, asked = namer(taught)
    naming.name(egg(0))
    naming.name(egg(0, **other), hurried=True)
    assert len(asked) == 2 - passed


def test_look_alikes_that_the_backbone_has_told_apart_must_be_nearer():
    naming, asked = namer({"egg": 1, "stone": 0}, ["egg", "stone"])
    assert [naming.name(egg(at, likeness)).label for at, likeness in ((0, 1), (5, 0.95))] == ["egg", "stone"]
    naming.name(egg(5, 0.8), hurried=True)
    assert len(asked) == 3
