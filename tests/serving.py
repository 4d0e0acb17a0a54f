"""`twinshot serve` as a process on loopback."""

import os
import subprocess
import sys
from contextlib import contextmanager

import httpx


@contextmanager
def served(gallery, *options, token=None, verify=True):
    """A client of the service, which must stop cleanly and without a traceback."""
    command = [sys.executable, "-m", "twinshot_cli", "serve", gallery, "--port", "0", *options]
    environment = os.environ | {"TWINSHOT_TOKEN": token or ""}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment
    ) as server:
        try:
            url = server.stdout.readline().removeprefix("Serving ").strip()
            assert url, server.stderr.read()
            with httpx.Client(base_url=url, timeout=120, trust_env=False, verify=verify) as client:
                yield client
        finally:
            server.terminate()
            said = server.communicate()[1]
    assert (server.returncode, "Traceback" in said) == (0, False), said
