"""Checks an image, and shrinks it until every provider accepts it."""

import warnings
import zlib
from io import BytesIO

from PIL import Image, ImageOps, UnidentifiedImageError

FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
LARGEST_BYTES = 3_750_000
LONGEST_SIDE = 2000
MOST_PIXELS = 80_000_000

_PNG = b"\x89PNG\r\n\x1a\n"


def fit_for_models(data: bytes) -> tuple[bytes, str]:
    """The bytes, untouched if they already fit, and their media type. Raises ValueError."""
    data = _without_damaged_extras(data)
    too_many_pixels = ValueError(f"it has more than {MOST_PIXELS:,} pixels")
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(BytesIO(data), formats=FORMATS)
        if image.width * image.height > MOST_PIXELS:
            raise too_many_pixels
        image.load()
        is_still = not getattr(image, "is_animated", False)
    except Image.DecompressionBombError:
        raise too_many_pixels from None
    except UnidentifiedImageError:
        raise ValueError("it is not a PNG, JPEG, GIF or WebP image") from None
    except (OSError, SyntaxError, EOFError) as error:
        raise ValueError(f"the image is damaged ({error})") from error
    # Gemini takes no GIF, and OpenAI no animation.
    is_usable = is_still and image.format in ("PNG", "JPEG", "WEBP")
    if is_usable and max(image.size) <= LONGEST_SIDE and len(data) <= LARGEST_BYTES:
        return data, Image.MIME[image.format or ""]
    smaller = ImageOps.exif_transpose(image).convert("RGBA")
    smaller.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    if image.format in ("PNG", "GIF") and len(png := _saved(smaller, "PNG")) <= LARGEST_BYTES:
        return png, "image/png"
    opaque = Image.alpha_composite(Image.new("RGBA", smaller.size, "white"), smaller)
    return _saved(opaque.convert("RGB"), "JPEG"), "image/jpeg"


def _without_damaged_extras(data: bytes) -> bytes:
    """Browsers skip an optional PNG chunk whose checksum is wrong. Pillow refuses the file."""
    if not data.startswith(_PNG):
        return data
    kept, start = bytearray(_PNG), len(_PNG)
    while chunk := data[start : start + 12 + int.from_bytes(data[start : start + 4])]:
        start += len(chunk)
        if not chunk[4:5].islower() or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept += chunk
    return bytes(kept)


def _saved(image: Image.Image, kind: str) -> bytes:
    buffer = BytesIO()
    image.save(buffer, kind, quality=80)
    return buffer.getvalue()
