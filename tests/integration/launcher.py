"""Starts operators and commands for tests, with no wait for imports, and with shorter waits or another time of day.

Importing the operator takes longer than most tests do, so each is forked from a server that has imported it once.
"""

import dataclasses
import json
import multiprocessing
import os
import secrets
import signal
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime

from capacitybuffer import timing
from capacitybuffer.cli.main import main
from capacitybuffer.clock import Clock
from capacitybuffer.sandbox.processes import Process

_FORKS = multiprocessing.get_context("forkserver")
# multiprocessing imports the main module, which is pytest's, in each fork.
_FORKS.set_forkserver_preload(["capacitybuffer.cli.main", "capacitybuffer.controller.main", "uvloop", "pytest"])


def launch(plane, arguments, durations, starts_at, forked):
    """A test of memory needs an operator that is not `forked`, since a fork shares the server's."""
    orders = json.dumps([[str(each) for each in arguments], durations, starts_at], default=dataclasses.astuple)
    environment = {name: value for name, value in os.environ.items() if name != "POD_NAMESPACE"}
    if not forked:
        return plane.spawn("the operator", [sys.executable, "-P", __file__, orders], environment)
    return plane.adopt(_ForkedOperator(orders, environment, plane.folder / f"operator-{secrets.token_hex(4)}.log"))


def run_command(arguments, folder):
    """Runs `capacitybuffer` to its end, and returns what `subprocess.run` would."""
    out, err = (folder / f"command-{secrets.token_hex(4)}.{name}" for name in ("out", "err"))
    orders = json.dumps([[str(each) for each in arguments], {}, None])
    code = _Fork(target=_run_in_a_fork, args=(orders, dict(os.environ), out, err), daemon=True).wait(60)
    return subprocess.CompletedProcess(arguments, code, out.read_text(), err.read_text())


class _ForkedOperator(Process):
    def __init__(self, orders, environment, log):
        log.touch()
        self.name, self.log = "the operator", log
        self.popen = _Fork(target=_run_in_a_fork, args=(orders, environment, log, log), daemon=True)


class _Fork:
    """A process from the fork server, with what tests use of `subprocess.Popen`."""

    def __init__(self, **options):
        self._process = _FORKS.Process(**options)
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("capacitybuffer", timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run_in_a_fork(orders, environment, out, err):
    def end_with_the_tests():
        multiprocessing.parent_process().join()
        os._exit(1)

    threading.Thread(target=end_with_the_tests, daemon=True).start()
    os.environ.clear()
    os.environ.update(environment)
    for path, stream in ((out, sys.stdout), (err, sys.stderr)):
        with path.open("ab") as file:
            os.dup2(file.fileno(), stream.fileno())
    _run(orders)


def _run(orders):
    sys.argv[1:], durations, starts_at = json.loads(orders)
    assert durations.keys() <= vars(timing).keys()
    for name, value in durations.items():
        setattr(timing, name, timing.BackOff(*value) if isinstance(value, list) else value)
    if starts_at:
        shift = datetime.fromisoformat(starts_at).timestamp() - time.time()
        Clock.now = lambda _: datetime.fromtimestamp(time.time() + shift, UTC)
    main()


if __name__ == "__main__":
    _run(sys.argv[1])
