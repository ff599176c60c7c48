"""Child processes that never outlive us."""

import ctypes
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from capacitybuffer.sandbox.binaries import SandboxError

_PR_SET_PDEATHSIG = 1
_Result = TypeVar("_Result")


def free_ports(count: int) -> list[int]:
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


class Process:
    def __init__(
        self, name: str, command: Sequence[str | Path], log: Path, environment: Mapping[str, str] | None = None
    ) -> None:
        self.name = name
        self.log = log
        with log.open("ab") as output:
            # In a session of its own, so that Ctrl-C reaches only us and we stop things in order.
            self.popen = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=_die_with_parent if sys.platform == "linux" else None,
            )

    def check(self) -> None:
        if self.popen.poll() is not None:
            last_words = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise SandboxError(f"{self.name} exited with code {self.popen.returncode}: {last_words}")

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()


def wait_until(what: str, probe: Callable[[], _Result | None], seconds: float = 90) -> _Result:
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise SandboxError(f"gave up waiting for {what} after {seconds:.0f} s")
        time.sleep(0.1)
    return result
