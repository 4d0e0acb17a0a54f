"""A box's shape and size."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samples import photograph
from twinshot.extras import opencv
from twinshot.images.crops import MOST_STRETCH, crop
from twinshot.search.sizes import MOST_ODDS, box_size, fit_size_spread, size_odds


@given(st.integers(8, 400), st.integers(8, 400))
def test_a_crop_is_square_and_stretches_its_box_only_a_little(width, height):
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[1:-1, 1:-1] = 255
    square = crop(pixels, (0, 0, width, height), 224)
    assert square.shape[0] == square.shape[1] == min(max(width, height), 224)
    bright = square[..., 0] > 250
    if min(width, height) > 20 and max(width, height) <= 224:
        shown = bright.any(axis=0).sum() / bright.any(axis=1).sum()
        assert abs(np.log(shown / (width / height))) <= np.log(MOST_STRETCH) + 0.2


def test_size_is_the_same_at_any_resolution_and_angle_and_unknown_at_the_edge():
    lying = box_size((10, 10, 110, 20), 640, 480)
    assert box_size((20, 20, 40, 220), 1280, 960) == pytest.approx(lying)
    assert box_size((10, 10, 81, 81), 640, 480) == pytest.approx(lying, abs=0.01)
    assert np.isnan(box_size((0, 10, 110, 20), 640, 480))


def test_size_counts_only_where_classes_differ_by_more_than_their_own_boxes():
    assert fit_size_spread([[-2.0, -2.05, -1.95], [-1.4, -1.45, -1.35]]) < 0.2
    assert fit_size_spread([[-2.0, -1.2, -1.6], [-1.9, -1.3, -1.5]]) is None
    assert fit_size_spread([[-2.0], [-1.0]]) is None


def test_a_size_that_fits_no_class_or_is_unknown_decides_nothing():
    odds = size_odds(np.array([-2.0, 3.0, np.nan]), np.tile([-2.0, -1.0, np.nan], (3, 1)), 0.1)
    assert odds.tolist() == [[0, -MOST_ODDS, 0], [0, 0, 0], [0, 0, 0]]


def scene(*sides):
    """The same picture at each size, so that only the boxes can tell them apart."""
    pixels, boxes = np.full((480, 1280, 3), 128, np.uint8), []
    for number, side in enumerate(sides):
        left = 10 + 210 * number
        small = opencv().resize(photograph("cat"), (40, 40), interpolation=opencv().INTER_AREA)
        pixels[100 : 100 + side, left : left + side] = opencv().resize(small, (side, side))
        boxes.append((left, 100, left + side, 100 + side))
    return pixels, boxes


def test_parts_that_differ_only_in_size_are_told_apart(classifier):
    pixels, boxes = scene(100, 104, 108, 170, 176, 182)
    classifier.enroll("small", [pixels], boxes=[boxes[:3]], use_text=False)
    classifier.enroll("large", [pixels], boxes=[boxes[3:]], use_text=False)
    pixels, boxes = scene(98, 185, 110, 168)
    answers = classifier.classify([pixels], boxes=[boxes])
    assert [(one.label, one.confidence > 0.8) for one in answers] == [("small", True), ("large", True)] * 2


def test_classes_that_were_each_photographed_once_and_apart_say_nothing_of_size(classifier):
    for label, sides in (("near", (170, 176, 182)), ("far", (100, 104, 108))):
        pixels, boxes = scene(*sides)
        classifier.enroll(label, [pixels], boxes=[boxes], use_text=False)
    pixels, boxes = scene(98)
    assert classifier.classify([pixels], boxes=[boxes])[0].confidence < 0.8
