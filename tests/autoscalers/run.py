"""All the cases of one set-up at once, on a control plane of their own and against one autoscaler process."""

import shutil
import signal
import time

from benchmarks.peers.listeners import stop_unless_on_loopback
from capacitybuffer.sandbox.processes import wait_until
from capacitybuffer.timing import BackOff
from tests.autoscalers.kubelet import register
from tests.autoscalers.trial import Buffered, Twin
from tests.integration.cluster import Cluster
from tests.integration.lockstep import Lockstep
from tests.integration.plane import audited_plane

EVENTS_AT_ONCE = {"EVENT_REPEAT_BACK_OFF": BackOff(0.1, 0.1), "EVENT_GAP": 0.01}
"""As shipped, an Event from the time of filling can be sent minutes later, in the seconds that are to be calm."""


def run_cases(autoscaler, cases, folder):
    """Returns each case's buffer and twin by its name, and leaves the logs in `folder`."""
    with audited_plane(folder) as plane:
        try:
            return _run(plane, autoscaler, cases, folder)
        finally:
            for log in plane.folder.glob("*.log"):
                shutil.copy(log, folder)


def _run(plane, autoscaler, cases, folder):
    lockstep = Lockstep(plane)
    buffers = [Buffered(lockstep, case, autoscaler) for case in cases]
    twins = [Twin(lockstep, case) for case in cases]
    trials = buffers + twins

    def phase(name, steps):
        started = time.strftime("%X")
        try:
            lockstep.run(steps)
        finally:
            with (folder / "phases.log").open("a") as log:
                print(f"=== {name}, from {started} to {time.strftime('%X')}", file=log)
                for trial in trials:
                    broken = {promise: what.partition("\n")[0] for promise, what in trial.broken.items()}
                    print(f"--- {trial.name}; broken: {broken}", trial.describe(), sep="\n", file=log)

    def tend_nodes():
        stop_unless_on_loopback(process)
        for trial in trials:
            trial.note_nodes()
            for node in trial.pool_nodes():
                register(plane.api, node)

    process = autoscaler.start(plane, {trial.name: trial.case.pool for trial in trials})
    wait_until("the autoscaler to listen", lambda: stop_unless_on_loopback(process))
    lockstep.chores.append(tend_nodes)
    phase("arrange", [trial.arrange() for trial in trials])
    operator = Cluster(plane).operator(config={"network": {"model": "vpc-cni"}}, durations=EVENTS_AT_ONCE)

    phase("fill", [trial.fill() for trial in trials])
    phase("Live and Calm", [step for each in buffers for step in (each.check_live(), each.check_calm())])
    for buffered, twin in zip(buffers, twins, strict=True):
        buffered.close_the_books()
        twin.close_the_books()
        buffered.check_frugal(twin)

    # Frozen, since Cluster Autoscaler's kwok provider deletes its nodes when it is asked to stop.
    process.popen.send_signal(signal.SIGSTOP)
    phase("Sound", [each.check_sound() for each in buffers])
    phase("delete", [each.delete_buffer() for each in buffers])
    process.popen.send_signal(signal.SIGCONT)
    phase("Releasing", [each.check_releasing() for each in buffers])
    assert "Traceback" not in operator.log, f"the operator's log in {folder} has a traceback"
    return {buffered.case.name: (buffered, twin) for buffered, twin in zip(buffers, twins, strict=True)}
