"""The broker under test: a `swarmlog serve` of our own, or one that is already running."""

import os
import subprocess
import threading
import urllib.request
from dataclasses import dataclass
from pathlib import Path

PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Addresses:
    pulsar: str
    http: str

    def create_partitioned_topic(self, topic: str, partitions: int) -> None:
        request = urllib.request.Request(
            f"{self.http}/admin/v2/persistent/public/default/{topic}/partitions",
            data=str(partitions).encode(),
            headers={"Content-Type": "application/json"},
            method="PUT",
        )
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with without_proxy.open(request, timeout=PATIENCE_SECONDS) as response:
            assert response.status == 204


def running_broker() -> Addresses | None:
    """The broker that the environment names, if any."""
    if "PULSAR_URL" not in os.environ:
        return None
    return Addresses(os.environ["PULSAR_URL"], os.environ["PULSAR_ADMIN_URL"])


class BrokerProcess:
    """Logs to our standard error, which pytest shows beside the test that failed."""

    def __init__(self, directory: Path, *settings: str) -> None:
        self._command = [os.environ["SWARMLOG_BIN"], "serve", "--data-dir", str(directory)]
        for setting in settings:
            self._command += ["--set", setting]
        self._start("0", "0")

    def _start(self, pulsar_port: str, http_port: str) -> None:
        ports = [
            "--set",
            f"brokerServicePort={pulsar_port}",
            "--set",
            f"webServicePort={http_port}",
        ]
        self._process = subprocess.Popen(self._command + ports, stdout=subprocess.PIPE, text=True)
        # Killing a broker that hangs closes the pipe, which ends the read.
        watchdog = threading.Timer(PATIENCE_SECONDS, self._process.kill)
        watchdog.start()
        lines = [self._process.stdout.readline().strip() for _ in range(2)]
        watchdog.cancel()
        if not (lines[0].startswith("pulsar: ") and lines[1].startswith("http: ")):
            self.kill()
            raise RuntimeError(f"the broker printed {lines} instead of its addresses")
        self.addresses = Addresses(*(line.split(": ", 1)[1] for line in lines))

    def kill(self) -> None:
        self._process.kill()
        self._process.communicate(timeout=PATIENCE_SECONDS)

    def stop(self) -> None:
        self._process.terminate()
        try:
            assert self._process.wait(PATIENCE_SECONDS) == 0, "SIGTERM did not give a clean exit"
        finally:
            self.kill()

    def restart(self) -> None:
        """Stops cleanly, and comes back on the same ports so that clients can reconnect."""
        self.stop()
        self._start(
            *(url.rsplit(":", 1)[1] for url in (self.addresses.pulsar, self.addresses.http))
        )
