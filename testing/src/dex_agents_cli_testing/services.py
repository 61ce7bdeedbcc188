"""Real PostgreSQL, Temporal and S3 servers on free loopback ports, which a test may restart."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Self

from dex_agents_cli_testing.machine import free_port
from dex_agents_cli_testing.waiting import wait_until

_TOOLS = Path(__file__).parents[3] / ".tools" / "bin"


class NotInstalled(Exception):
    pass


class Service:
    program: ClassVar[str]
    source: ClassVar[str]
    stop_signal: ClassVar[int] = signal.SIGKILL

    def __init__(self) -> None:
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        folders = os.pathsep.join(map(str, [_TOOLS, *os.get_exec_path(), *debian]))
        if not (found := shutil.which(self.program, path=folders)):
            raise NotInstalled(f"{self.program} is not installed (it is in {self.source})")
        self.path = Path(found).resolve()
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix=f"dex-{self.program}-"))
        self._launch: dict[str, Any] = {
            "env": {"HOME": str(self.folder), "PATH": os.defpath},
            "cwd": self.folder,
        }
        self._process: subprocess.Popen[bytes] | None = None

    def arguments(self) -> list[str]:
        raise NotImplementedError

    def is_ready(self) -> bool:
        raise NotImplementedError

    def start(self) -> None:
        log = self.folder / "log"
        with log.open("ab") as output:
            self._process = process = subprocess.Popen(
                [self.path, *self.arguments()], stdout=output, stderr=output, **self._launch
            )

        def has_started() -> bool:
            assert process.poll() is None, f"{self.program} ended:\n{log.read_text()[-2000:]}"
            return self.is_ready()

        wait_until(has_started, f"{self.program} to start")

    def stop(self) -> None:
        """As in a crash: nothing is flushed or handed over."""
        if self._process:
            self._process.send_signal(self.stop_signal)
            self._process.wait()

    def restart(self) -> None:
        self.stop()
        self.start()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)


class Postgres(Service):
    program = "postgres"
    source = "the postgresql package"
    stop_signal = signal.SIGQUIT

    def __init__(self) -> None:
        super().__init__()
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root.
            shutil.chown(self.folder, "nobody")
            self._launch["user"] = "nobody"
        options = ["--username=dex", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        initdb = [str(self.path.with_name("initdb")), *options, "data"]
        subprocess.run(initdb, check=True, capture_output=True, **self._launch)

    def arguments(self) -> list[str]:
        return ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]

    def address(self, database: str = "postgres") -> str:
        return f"postgresql://dex@127.0.0.1:{self.port}/{database}"

    def is_ready(self) -> bool:
        import psycopg

        with suppress(psycopg.OperationalError):
            return bool(query(self.address(), "SELECT 1"))
        return False

    def new_database(self, options: str = "") -> str:
        name = f"test_{secrets.token_hex(6)}"
        query(self.address(), f"CREATE DATABASE {name} {options}")
        return self.address(name)


def query(address: str, statement: str, *values: object) -> list[tuple[Any, ...]]:
    import psycopg

    with psycopg.connect(address, autocommit=True) as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else []


class Temporal(Service):
    program = "temporal"
    source = "conda-forge's temporalio-cli"

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    def arguments(self) -> list[str]:
        place = ["--ip=127.0.0.1", f"--port={self.port}", "--db-filename=temporal.db"]
        # Only its process is ever killed, so it need not wait for the disk.
        pragmas = ["--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=OFF"]
        return ["server", "start-dev", "--headless", "--log-level=error", *place, *pragmas]

    def is_ready(self) -> bool:
        return self.command("workflow", "count").returncode == 0

    def command(self, *words: str) -> subprocess.CompletedProcess[str]:
        argv = [str(self.path), *words, "--address", self.address]
        return subprocess.run(argv, capture_output=True, text=True, **self._launch)


class S3(Service):
    program = "weed"
    source = "conda-forge's seaweedfs"
    environment: ClassVar[dict[str, str]] = {
        "AWS_ACCESS_KEY_ID": "dummy-access-key",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret-key",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }

    def __init__(self) -> None:
        super().__init__()
        self._launch["env"] |= self.environment
        parts = ("master", "volume", "filer", "s3")
        self._ports = {f"{p}.port{kind}": free_port() for p in parts for kind in ("", ".grpc")}
        self._ports["s3.port"] = self.port

    @property
    def endpoint(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def arguments(self) -> list[str]:
        ports = [f"-{name}={port}" for name, port in self._ports.items()]
        place = [f"-dir={self.folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", *ports]
        sizes = ["-volume.max=1000", "-master.volumeSizeLimitMB=16"]
        return ["server", "-s3", *place, *sizes, "-master.telemetry=false", "-s3.port.iceberg=0"]

    def stop(self) -> None:
        super().stop()
        for port in self._ports.values():
            for socket in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                socket.unlink()

    def is_ready(self) -> bool:
        from botocore.exceptions import BotoCoreError, ClientError

        with suppress(BotoCoreError, ClientError):
            return bool(self.client().list_buckets())
        return False

    def client(self) -> Any:
        import boto3
        from botocore.config import Config

        return boto3.client(
            "s3",
            endpoint_url=self.endpoint,
            aws_access_key_id=self.environment["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=self.environment["AWS_SECRET_ACCESS_KEY"],
            region_name=self.environment["AWS_DEFAULT_REGION"],
            config=Config(retries={"total_max_attempts": 1}, proxies={}),
        )

    def new_bucket(self) -> str:
        name = f"test-{secrets.token_hex(6)}"
        self.client().create_bucket(Bucket=name)
        return name
