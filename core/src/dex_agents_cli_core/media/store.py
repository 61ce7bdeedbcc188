"""The media store. A harness reads images from this machine's folder, wherever they are kept."""

import asyncio
import hashlib
import os
import stat
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.extras import needing
from dex_agents_cli_core.messages import Image
from dex_agents_cli_core.paths import media_file, private_folder
from dex_agents_cli_core.tasks import in_background
from dex_agents_cli_core.text import one_line

if TYPE_CHECKING:
    from dex_agents_cli_core.media.s3 import Bucket


def check_store(config: Config) -> None:
    """Refuse a store that this install cannot use, without the cost of importing its library."""
    with needing("boto3", "An s3:// media store"):
        if config.media_store != "auto" and not find_spec("boto3"):
            raise ImportError


async def attach_image(path: str, config: Config) -> Image:
    """Store an image file that the user named. Raises UsageError with the reason."""
    from dex_agents_cli_core.media.images import LARGEST_BYTES

    file = Path(os.path.expanduser(path))
    try:
        status = file.stat()
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("it is not a regular file")
        if status.st_size > LARGEST_BYTES:
            raise ValueError(f"it has {status.st_size:,} bytes, and the limit is {LARGEST_BYTES:,}")
        return await store_image(file.read_bytes(), file.name, config)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise UsageError(f"{path} was not attached: {reason}.") from error


async def store_image(data: bytes, name: str, config: Config) -> Image:
    """Raises ValueError, with the cause, for anything but a sound image."""
    from dex_agents_cli_core.media.images import fit_for_models

    data, media_type = await asyncio.to_thread(fit_for_models, data)
    image = Image(hashlib.sha256(data).hexdigest(), media_type, len(data), one_line(name, 200))
    _keep_here(image, data)
    await share_image(image, config)
    return image


async def has_image(image: Image, config: Config) -> bool:
    """Whether `paths.media_file` now holds the image. Raises if the store cannot say."""
    file = media_file(image.sha256)
    is_elsewhere = config.media_store != "auto" and not file.is_file()
    if is_elsewhere and (data := await in_background(lambda: _bucket(config).get(image))):
        _keep_here(image, data)
    return file.is_file()


async def share_image(image: Image, config: Config) -> None:
    """Put this machine's copy where the other machines will look for it."""
    file = media_file(image.sha256)
    if config.media_store != "auto" and file.is_file():
        await in_background(lambda: _bucket(config).put(image, file.read_bytes()))


def _bucket(config: Config) -> "Bucket":
    check_store(config)
    return _open_bucket(config.media_store, config.media_endpoint)


@cache
def _open_bucket(store: str, endpoint: str | None) -> "Bucket":
    from dex_agents_cli_core.media.s3 import Bucket

    return Bucket(store, endpoint)


def _keep_here(image: Image, data: bytes) -> None:
    from dex_agents_cli_core.config.writing import write_atomically

    if not media_file(image.sha256).is_file():
        write_atomically(private_folder("media", "sha256") / image.sha256, data)
