"""Images in an S3 bucket, each named by its hash. Every call blocks."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager

import boto3
from botocore.config import Config as ClientConfig
from botocore.exceptions import BotoCoreError, ClientError

from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.messages import Image
from dex_agents_cli_core.text import one_line

log = logging.getLogger(__name__)


class StoreError(UsageError):
    """Like a mistake in the configuration, it fails a turn in a way that allows another try."""

    exit_code = 1


class Bucket:
    def __init__(self, store: str, endpoint: str | None) -> None:
        self._store = store
        self._name, _, prefix = store.removeprefix("s3://").partition("/")
        self._folder = f"{prefix.strip('/')}/sha256".lstrip("/")
        options = ClientConfig(
            connect_timeout=5,
            read_timeout=30,
            retries={"mode": "standard"},
            s3={"addressing_style": "path" if endpoint else "auto"},
            # Many compatible services refuse the newer checksums. Reads are checked by hash.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        with self._explained("open"):
            self._client = boto3.Session().client("s3", endpoint_url=endpoint, config=options)

    def put(self, image: Image, data: bytes) -> None:
        with self._explained("write to"):
            self._client.put_object(
                Bucket=self._name, Key=self._key(image), Body=data, ContentType=image.media_type
            )

    def get(self, image: Image) -> bytes | None:
        """None if the image is gone or was altered."""
        with self._explained("read"):
            try:
                found = self._client.get_object(Bucket=self._name, Key=self._key(image))
            except self._client.exceptions.NoSuchKey:
                return None
            with found["Body"] as body:
                data = body.read(image.size + 1)
        if hashlib.sha256(data).hexdigest() != image.sha256:
            log.warning("%s in %s does not match its hash", self._key(image), self._store)
            return None
        return data

    def _key(self, image: Image) -> str:
        return f"{self._folder}/{image.sha256}"

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError) as error:
            cause = one_line(str(error), 300)
            raise StoreError(f"Could not {verb} the media store {self._store}: {cause}") from error
