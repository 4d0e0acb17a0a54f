"""A real Triton on loopback, from the environment that TWINSHOT_TEST_TRITON names."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest


class Triton:
    """Serves a repository as we wrote it, except that each model names the Python back end."""

    def __init__(self, repository):
        if not os.environ.get("TWINSHOT_TEST_TRITON"):
            pytest.skip("TWINSHOT_TEST_TRITON does not name an environment with nvidia-pytriton")
        self.environment = Path(os.environ["TWINSHOT_TEST_TRITON"]).absolute()
        self.home = next(self.environment.glob("lib/*/site-packages/pytriton/tritonserver"))
        self.repository, self.backends = repository, repository.with_name("backends")
        shutil.copytree(self.home / "backends", self.backends)
        stubs = self.home / "python_backend_stubs" / f"{sys.version_info.major}.{sys.version_info.minor}"
        shutil.copy(stubs / "triton_python_backend_stub", self.backends / "python")
        for config in repository.glob("*/config.pbtxt"):
            config.write_text(config.read_text().replace('backend: "onnxruntime"', 'backend: "python"'))
            shutil.copy(Path(__file__).with_name("triton_model.py"), config.parent / "1" / "model.py")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.address, self.url = f"127.0.0.1:{self.port}", f"triton://127.0.0.1:{self.port}"

    def start(self):
        libraries = [self.home.parent.parent / "nvidia_pytriton.libs", sysconfig.get_config_var("LIBDIR")]
        environment = {
            "PATH": f"{self.environment / 'bin'}:{os.defpath}",
            "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
            "OPENBLAS_NUM_THREADS": "1",
        }
        command = [
            self.home / "bin" / "tritonserver",
            f"--model-repository={self.repository}",
            f"--backend-directory={self.backends}",
            "--backend-config=python,shm-default-byte-size=1048576",
            *("--grpc-address=127.0.0.1", f"--grpc-port={self.port}", "--allow-http=0", "--allow-metrics=0"),
            "--exit-timeout-secs=0",
        ]
        log = self.repository.with_name("triton.log")
        with log.open("w") as file:
            self.process = subprocess.Popen(command, env=environment, stdout=file, stderr=file, start_new_session=True)
        deadline = time.monotonic() + 180
        while "Started GRPCInferenceService" not in log.read_text():
            assert self.process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)

    def stop(self):
        """At once, with the processes that it started, as in a power cut."""
        if self.process.poll() is None:
            maps = Path(f"/proc/{self.process.pid}/maps").read_text().split()
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            for path in {word for word in maps if word.startswith("/dev/shm/triton_python_backend")}:
                Path(path).unlink(missing_ok=True)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
