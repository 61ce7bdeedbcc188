"""The media store. A harness reads images from this machine's folder, wherever they are kept."""

import asyncio
import hashlib
import os
import stat
from pathlib import Path

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.config.writing import write_atomically
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.messages import Image
from dex_agents_cli_core.paths import media_file, private_folder
from dex_agents_cli_core.text import one_line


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
    return image


async def has_image(image: Image, config: Config) -> bool:
    """Whether `paths.media_file` now holds the image."""
    return media_file(image.sha256).is_file()


def _keep_here(image: Image, data: bytes) -> None:
    if not media_file(image.sha256).is_file():
        write_atomically(private_folder("media", "sha256") / image.sha256, data)
