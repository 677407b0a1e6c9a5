"""A real MinIO on free loopback ports."""

import os
import socket
import subprocess
from pathlib import Path

from broker import ask, wait_for

KEY_ID = "swarmlog-test"
SECRET = "swarmlog-test-secret"


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


class Minio:
    def __init__(self, directory: Path, bucket: str) -> None:
        # On a single drive a bucket is a folder, which spares us the signing of a request.
        (directory / "data" / bucket).mkdir(parents=True)
        address = free_address()
        self.endpoint = f"http://{address}"
        command = [os.environ["MINIO_BIN"], "server", "--quiet", "--address", address]
        command += ["--console-address", free_address()]
        command += ["--certs-dir", directory / "certificates", directory / "data"]
        environment = {
            "HOME": str(directory),
            "MINIO_ROOT_USER": KEY_ID,
            "MINIO_ROOT_PASSWORD": SECRET,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        self._process = subprocess.Popen(command, env=environment)

    def await_ready(self) -> None:
        wait_for("MinIO", self._is_ready)

    def _is_ready(self) -> bool:
        assert self._process.poll() is None, "MinIO has ended"
        try:
            return ask("GET", f"{self.endpoint}/minio/health/cluster")[0] == 200
        except OSError:
            return False

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
