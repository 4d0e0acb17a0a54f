"""From files to the backbone's input."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from samples import photograph
from twinshot.images import decode, read_photo
from twinshot.preprocessing import Preprocessing

PREPROCESSING = Preprocessing(224, (0.5,) * 3, (0.5,) * 3)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def gap(first, second):
    return np.abs(first.astype(float) - second).mean()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_as_its_exif_says(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = saved(Image.fromarray(photograph("cat")), "JPEG", exif=exif)
    assert gap(read_photo(file).pixels, np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))) < 1


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("L", "JPEG"), ("CMYK", "JPEG"), ("P", "PNG"), ("RGBA", "PNG"), ("RGB", "WEBP"), ("RGB", "AVIF"), ("RGB", "TIFF")],
)
def test_every_common_kind_of_file_gives_rgb(mode, kind):
    image = Image.fromarray(photograph("cat")).convert(mode)
    assert gap(read_photo(saved(image, kind)).pixels, np.asarray(image.convert("RGB"))) < 4


def test_sixteen_bits_are_scaled_to_eight():
    grey = photograph("coins")[..., 0]
    assert gap(read_photo(saved(Image.fromarray(grey.astype(np.uint16) * 257), "PNG")).pixels[..., 1], grey) == 0


@given(st.integers(1, 700), st.integers(1, 700))
def test_any_shape_gives_square_views_of_its_centre(height, width):
    side = min(height, width)
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[(height - side) // 2 :, (width - side) // 2 :][:side, :side] = (10, 20, 30)
    views = PREPROCESSING.views(pixels)
    assert len(views) == 1 + (side >= 138) + (side >= 192)
    assert all(view.shape == (224, 224, 3) and (view == (10, 20, 30)).all() for view in views)


def test_the_copy_that_a_gallery_keeps_is_small_and_embeds_alike(model):
    large = np.asarray(Image.fromarray(photograph("coffee")).resize((4000, 3000)))
    kept = read_photo(large).reduced(model.card.preprocessing.useful_side)
    assert len(kept) < 200_000
    assert (model.shot(large).features * model.shot(decode(kept, "copy")).features).sum(axis=1).min() > 0.97
