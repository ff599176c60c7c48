"""What goes wrong in a soak. Each is a context: the fault lasts while the world is changed inside it."""

import signal
import time
from contextlib import contextmanager

from capacitybuffer import timing
from tests.integration.cluster import SHIPPED_WAITS, eventually
from tests.integration.proxy import failure

WAITS = SHIPPED_WAITS | {"RISE_BACK_OFF": timing.BackOff(0.125, 1.0)}
"""As shipped, but for one. Every buffer here is restless, so each fault would end with 15 s of waiting for a rise."""


class Replicas:
    """Two, as installed, both behind the proxy."""

    def __init__(self, cluster, proxy):
        self._cluster, self._kubeconfig = cluster, proxy.kubeconfig()
        self._running = [self._start().wait_ready()]
        eventually(lambda: self._running[0].leads)
        self._running.append(self._start())

    def leader(self):
        # One exits if it finds its Lease taken, or if a fault cuts its first request. A kubelet would start it again.
        for each in [each for each in self._running if each.process.popen.poll() is not None]:
            assert "the Lease was taken over" in each.log or each.log.startswith("error: cannot reach the cluster"), (
                each.log
            )
            self.replace(each)
        return next((each for each in self._running if each.leads), None)

    def replace(self, operator):
        operator.process.popen.wait(20)
        self._running.remove(operator)
        self._running.append(self._start())

    def _start(self):
        return self._cluster.operator(
            "--leader-elect", kubeconfig=self._kubeconfig, wait=False, durations=WAITS, forked=False
        )


class Faults:
    def __init__(self, cluster, proxy, webhook, chance):
        self.replicas = Replicas(cluster, proxy)
        self._plane, self._proxy, self._webhook, self._chance = cluster.plane, proxy, webhook, chance
        self.passing = [
            *(self.operator_pauses, self.api_server_pauses, self.too_many_requests, self.server_errors),
            *(self.watches_expire, self.connections_are_cut, self.webhook_hangs),
        ]
        self.ending_the_leader = [self.leader_is_killed, self.leader_stops, self.leader_stops]

    @contextmanager
    def leader_is_killed(self):
        leader = eventually(self.replicas.leader)
        yield
        leader.process.kill()
        self.replicas.replace(leader)

    @contextmanager
    def leader_stops(self):
        leader = eventually(self.replicas.leader)
        leader.process.popen.terminate()
        yield
        self.replicas.replace(leader)
        assert leader.process.popen.returncode == 0

    def operator_pauses(self):
        return self._paused(eventually(self.replicas.leader).process, during=True)

    def api_server_pauses(self):
        return self._paused(self._plane.api_server, during=False)

    def too_many_requests(self):
        return self._answering(lambda: failure(429, **{"Retry-After": "1"}))

    def server_errors(self):
        return self._answering(lambda: failure(self._chance.choice([409, 500, 503, 504])))

    @contextmanager
    def watches_expire(self):
        self._proxy.expire_watches = True
        self._proxy.cut_connections()
        yield
        time.sleep(1.5)
        self._proxy.expire_watches = False

    @contextmanager
    def connections_are_cut(self):
        yield
        self._proxy.cut_connections()

    @contextmanager
    def webhook_hangs(self):
        self._webhook.hangs = True
        yield
        time.sleep(self._chance.uniform(1, 3))
        self._webhook.hangs = False

    @contextmanager
    def _paused(self, process, during):
        """One pause in six outlasts the watches' patience and the right to write."""
        seconds = self._chance.choice([0.5, 1, 1, 2, 3, 11])
        if not during:
            yield
        process.popen.send_signal(signal.SIGSTOP)
        try:
            if during:
                yield
            time.sleep(seconds)
        finally:
            process.popen.send_signal(signal.SIGCONT)

    @contextmanager
    def _answering(self, refusal):
        """Every other request, watches and the Lease included."""
        seconds, requests = self._chance.uniform(0.5, 2), self._proxy.requests
        answers = [refusal() for _ in range(100)]
        self._proxy.intercept = lambda _: answers.pop() if answers and len(requests) % 2 else None
        yield
        time.sleep(seconds)
        self._proxy.intercept = lambda _: None
