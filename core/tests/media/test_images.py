import random
from io import BytesIO

import pytest
from PIL import Image, PngImagePlugin

from dex_agents_cli_core.media.images import fit_for_models


def encoded(image, kind="PNG", **options):
    buffer = BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def test_an_image_that_fits_keeps_its_bytes():
    for kind in ("PNG", "JPEG", "WEBP"):
        data = encoded(Image.new("RGB", (40, 30)), kind)
        assert fit_for_models(data) == (data, f"image/{kind.lower()}")


def test_a_heavy_image_is_shrunk_below_every_limit():
    noise = Image.frombytes("RGB", (2400, 1200), random.Random(1).randbytes(2400 * 1200 * 3))

    data, media_type = fit_for_models(encoded(noise, compress_level=0))

    assert (Image.open(BytesIO(data)).size, media_type) == ((2000, 1000), "image/jpeg")
    assert len(data) <= 3_750_000


def test_a_bad_checksum_on_an_optional_chunk_is_forgiven():
    image, notes = Image.new("RGB", (4, 4)), PngImagePlugin.PngInfo()
    notes.add_text("note", "sound")

    data, _ = fit_for_models(encoded(image, pnginfo=notes).replace(b"sound", b"wrong"))

    assert data == encoded(image)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"", "not a PNG"),
        (lambda: encoded(Image.new("RGB", (4, 4)), "BMP"), "not a PNG"),
        (lambda: encoded(Image.effect_noise((99, 99), 50))[:2000], "damaged"),
        (lambda: encoded(Image.new("1", (10_000, 10_000))), "pixels"),
    ],
)
def test_what_is_no_sound_image_is_refused_with_the_cause(make, cause):
    with pytest.raises(ValueError, match=cause):
        fit_for_models(make())
