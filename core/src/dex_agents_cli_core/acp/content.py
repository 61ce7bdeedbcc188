"""Content blocks: a prompt as text and images, and our text as an editor will render it."""

import base64
import re
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import unquote

from acp import schema

from dex_agents_cli_core.acp.channel import Json
from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.encoding import well_formed
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.media.store import store_image
from dex_agents_cli_core.messages import Image
from dex_agents_cli_core.paths import media_file
from dex_agents_cli_core.session.session import MOST_IMAGES
from dex_agents_cli_core.text import one_line, printable


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def image_block(image: Image) -> Json:
    with suppress(OSError):
        data = base64.b64encode(media_file(image.sha256).read_bytes()).decode()
        return {"type": "image", "data": data, "mimeType": image.media_type}
    return text_block(plain(f"[image {image.name}]"))


def plain(text: str) -> str:
    """Editors render text as Markdown. This shows as it is written."""
    return re.sub(r"[\\`*\[\]<>&~|]|(?<![^\W_])_", r"\\\g<0>", printable(text))


def fenced(text: str, language: str = "") -> str:
    """A code block that nothing in the text can close."""
    text = printable(text.replace("\r\n", "\n")).removesuffix("\n")
    fence = "`" * (1 + max(map(len, re.findall("``+", text)), default=2))
    return f"{fence}{language}\n{text}\n{fence}"


async def read_prompt(blocks: Sequence[object], config: Config) -> tuple[str, tuple[Image, ...]]:
    """A mention stays where it was typed; the contents of files follow the message."""
    words: list[str] = []
    files: list[str] = []
    encoded_images: list[tuple[str, str]] = []
    was_text = False
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                words.append("\n" * was_text + block.text)
            case schema.ImageContentBlock():
                encoded_images.append((block.data, _place(block.uri or "image")))
            case schema.ResourceContentBlock():
                words.append(f"[{block.name}]({_place(block.uri)})")
            case schema.EmbeddedResourceContentBlock(resource=resource):
                words.append(f"[{(place := _place(resource.uri))}]")
                if isinstance(resource, schema.TextResourceContents):
                    files.append(_file(place, resource.text))
                elif (resource.mime_type or "").lower().startswith("image/"):
                    encoded_images.append((resource.blob, place))
                else:
                    files.append(_file(place, _as_text(resource.blob, place)))
            case _:
                raise UsageError("A prompt holds text, images and files, but no audio.")
        was_text = isinstance(block, schema.TextContentBlock)
    if len(encoded_images) > MOST_IMAGES:
        raise UsageError(f"A message carries at most {MOST_IMAGES} images.")
    images = tuple([await _stored(data, place, config) for data, place in encoded_images])
    text = well_formed("".join(words + files))
    if not text.strip() and not images:
        raise UsageError("The prompt is empty.")
    return text, images


def _place(uri: str) -> str:
    """A local file as the path that tools take. A fragment, such as #L3:9, stays on it."""
    local = re.fullmatch(r"file://(?:localhost)?(/.*)", uri, re.I | re.S)
    return unquote(local[1]) if local else uri


def _file(place: str, text: str) -> str:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    return f'\n\n<file path="{place}">\n{text}\n</file>'


def _as_text(blob: str, place: str) -> str:
    try:
        return base64.b64decode(blob).decode()
    except ValueError as error:
        raise UsageError(f"{one_line(place, 200)} is neither UTF-8 text nor an image.") from error


async def _stored(data: str, place: str, config: Config) -> Image:
    name = one_line(place.rpartition("/")[2], 200)
    try:
        return await store_image(base64.b64decode(data), name, config)
    except ValueError as error:
        raise UsageError(f"{name} was not attached: {error}.") from error
