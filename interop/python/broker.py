"""The broker under test: a `swarmlog serve` of our own, or one that is already running."""

import os
import shutil
import subprocess
import threading
import time
import urllib.request
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import pytest

PATIENCE_SECONDS = 60
# With 2 GiB, a runaway allocation fails.
UNDER_MEMORY_CAP = ["sh", "-c", 'ulimit -d 2097152 && exec "$@"', "sh"]
# What the broker calls each of its addresses, and the setting for its port.
DOORS = {
    "pulsar": "brokerServicePort",
    "http": "webServicePort",
    "kafka": "kafkaServicePort",
    "otlp-grpc": "otlpGrpcPort",
    "otlp-http": "otlpHttpPort",
}
ARCHIVES_AT_ONCE = "managedLedgerOffloadThresholdInSeconds=0"


def require(program: str) -> None:
    if not shutil.which(program):
        # CI must not turn green by losing a program.
        (pytest.fail if "CI" in os.environ else pytest.skip)(f"{program} is not installed")


def ask(method: str, url: str, body: bytes | None = None) -> tuple[int, str]:
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"}, method=method)
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxy.open(request, timeout=PATIENCE_SECONDS) as response:
        return response.status, response.read().decode()


def wait_for(what: str, check: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not check():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)


@dataclass(frozen=True)
class Addresses:
    pulsar: str | None
    http: str | None
    kafka: str | None
    # Only of a broker that we have started. The web port takes `POST /v1/traces` too.
    otlp_grpc: str | None = None
    otlp_http: str | None = None

    def create_partitioned_topic(self, topic: str, partitions: int) -> None:
        url = f"{self.http}/admin/v2/persistent/public/default/{topic}/partitions"
        assert ask("PUT", url, str(partitions).encode()) == (204, "")

    def flush(self) -> None:
        assert ask("POST", f"{self.http}/api/v1/archive/flush") == (204, "")

    def metric(self, name: str) -> int:
        _, page = ask("GET", f"{self.http}/metrics")
        return int(dict(line.rsplit(" ", 1) for line in page.splitlines())[f"swarmlog_{name}"])


def running_broker() -> Addresses | None:
    """The broker that the environment names, if any."""
    urls = [os.environ.get(name) for name in ("PULSAR_URL", "PULSAR_ADMIN_URL", "KAFKA_URL")]
    return Addresses(*urls) if any(urls) else None


class BrokerProcess:
    """Logs to our standard error, which pytest shows beside the test that failed."""

    def __init__(
        self, directory: Path, *settings: str, config: Path | None = None, under: Sequence[str] = ()
    ) -> None:
        """`under` starts the command line, and must leave the broker as our own child."""
        self._under = under
        self.directory = directory
        self._setup = ["--data-dir", str(directory), *(["--config", str(config)] if config else [])]
        for setting in settings:
            self._setup += ["--set", setting]
        self._start(["0"] * len(DOORS))

    def _start(self, ports: list[str]) -> None:
        command = [*UNDER_MEMORY_CAP, *self._under, os.environ["SWARMLOG_BIN"], "serve"]
        command += self._setup
        for setting, port in zip(DOORS.values(), ports, strict=True):
            command += ["--set", f"{setting}={port}"]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        # Killing a broker that hangs closes the pipe, which ends the read.
        watchdog = threading.Timer(PATIENCE_SECONDS, self._process.kill)
        watchdog.start()
        count = len(DOORS) + sum("PortTls=" in word for word in self._setup)
        lines = [self._process.stdout.readline().strip() for _ in range(count)]
        watchdog.cancel()
        urls = dict(line.partition(": ")[::2] for line in lines)
        if not urls.keys() >= DOORS.keys():
            self.kill()
            raise RuntimeError(f"the broker printed {lines} instead of its addresses")
        self.addresses = Addresses(*(urls[door] for door in DOORS))
        secure = [urls.get("https" if door == "http" else f"{door}+ssl") for door in DOORS]
        self.tls_addresses = Addresses(*secure) if any(secure) else None

    def kill(self) -> None:
        self._process.kill()
        self._process.wait(PATIENCE_SECONDS)
        self._process.stdout.close()

    def stop(self) -> None:
        self._process.terminate()
        try:
            assert self._process.wait(PATIENCE_SECONDS) == 0, "SIGTERM did not give a clean exit"
        finally:
            self.kill()

    def restart(self) -> None:
        """Stops cleanly, and comes back on the same ports so that clients can reconnect."""
        self.stop()
        self._start_on_same_ports()

    def crash_and_restart(self) -> None:
        self.kill()
        self._start_on_same_ports()

    def lose_disk_and_restore(self) -> None:
        """Comes back on the same ports, with only what the archive holds."""
        self.kill()
        shutil.rmtree(self.directory)
        restore = [os.environ["SWARMLOG_BIN"], "archive", "restore", *self._setup]
        subprocess.run(restore, check=True, timeout=PATIENCE_SECONDS)
        self._start_on_same_ports()

    def empty_hot_tier(self) -> None:
        """Needs an offload threshold of 0. The restart empties the caches."""
        self.addresses.flush()
        wait_for("an empty hot tier", lambda: self.addresses.metric("hot_bytes") == 0)
        self.restart()

    def _start_on_same_ports(self) -> None:
        self._start([url.rsplit(":", 1)[1] for url in astuple(self.addresses)])
