"""Every duration that the operator uses, in seconds, each with its reason.

They stand together because they add up to promises. Statuses are right within 15 s of a fault's end, so noticing a
dead connection, reconnecting and the longest back-off must fit in that. A leader stops writing before anyone may take
its Lease.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class BackOff:
    first: float
    longest: float

    def after(self, failures: int) -> float:
        """The pause after that many failures in a row. It doubles with each."""
        doublings = min(failures - 1, 30)
        return min(self.first * (1 << doublings), self.longest)


# Requests

REQUEST_TIMEOUT = 8.0
"""A connection can die in silence. This bounds how long one request takes to find out."""
KEEP_ALIVE = 3.0
"""Shorter than a request's time-out, so that when one gives up, the other idle connections have expired too."""
SLOW_REQUEST_TIMEOUT = 35.0
"""For a page of a list, and for a dry run behind a webhook, which the API server allows 30 s."""
LONGEST_RETRY_AFTER = 60
"""A proxy's Retry-After of hours must not park a buffer."""
SEAT_GROWTH = 1.0
"""After a 429, one more seat is tried this often. The server lengthens Retry-After at 3 refusals a second."""
URGENT_SEAT_WAIT = 1.0
"""How long a watch or the Lease waits behind requests that hang."""
LONGEST_CLOSURE = 3.0
"""A 429 for a lone request stops all others for its Retry-After, but no longer: it may concern that one alone."""
CREDENTIALS_CHECK = 30.0
"""Tokens last ten minutes or more, so a new one is picked up long before the old one ends."""
CREDENTIALS_RELOAD_PAUSE = 1.0
"""Many requests meet a 401 at once, and an exec plugin is slow: one of them runs it."""

# Watches

ROOM_WATCH_DURATION = 9
"""The server ends the watches on Pods and nodes this soon, so that a quiet one can be told from a dead one."""
WATCH_DURATION = 89
"""The same for all other kinds. Their watches are also renewed as soon as any watch is found dead."""
WATCH_OVERRUN = 1.0
"""A watch that is silent for this much longer than its duration is dead. A false alarm costs only its renewal."""
WATCH_RETRY = 1.0
"""Between tries of a list or watch. It does not grow, or recovery from a long outage would be slow."""
RELIST_PAUSE = 0.1
"""A watch that expires or breaks off is routine, and is renewed at once. The pause only prevents a tight loop."""
WATCH_REPLAY = 0.05
"""A resumed watch sends what it missed just after its headers, and nothing marks the end of that."""
FIRST_DENIAL_GRACE = 0.9
"""At start-up a denial is believed the second time, which is one retry later."""
NEW_DENIAL_GRACE = 5.0
"""A restarting API server denies everything until it has loaded its RBAC rules."""
ADD_ON_POLL = 60.0
"""How soon an add-on's CRD is noticed. The requests that look for it are small, and need no permission."""
DISCOVERY_LIFETIME = 3.0
"""Buffers that ask about a custom kind together share one answer, yet a new CRD is soon found."""
KOPF_START = 10.0
"""Kopf that has not asked for every kind by now has missed one in its discovery, and is restarted."""
KOPF_IDLE_WORKER = 0.1
"""Kopf keeps a worker for each object this long after its last event. A short time halves its memory."""
SHUTDOWN = 0.2
"""Nothing that Kopf or a probe has in hand is worth delaying the release of the Lease."""
POLL = 0.02
"""For the few waits that no event ends. Too short to notice, and long enough to cost nothing."""

# The Lease

LEASE_DURATION = 15
"""client-go's default. A killed leader is replaced this long after its last renewal was seen."""
LEASE_WRITE_WINDOW = 10.0
"""How long after asking for a renewal we may write. The rest of the Lease is the safety margin."""
LEASE_RENEWAL = 2.0
"""Several renewals can fail before the write window closes."""
LEASE_POLL = 1.0
"""A standby takes a released Lease this soon."""
LEASE_REQUEST_TIMEOUT = 3.0
"""A renewal on a dead connection leaves time for another inside the write window."""

# Reconciling

RECONCILE_BACK_OFF = BackOff(0.1, 5.0)
"""Most failures are a conflict that the next watch event cures. The cap keeps recovery within the promise."""
WORKER_SLOT = 1.0
"""A reconcile that takes longer gives its slot to the next buffer, so that one tenant cannot hold them all."""
RESOLVE_WAIT = 1.0
"""Behind a slower webhook, a buffer's room is kept up to date from its last resolution."""
FIRST_ROUND_STALL = 2.0
"""At start-up, writes wait for all buffers to be resolved, unless none has been for this long."""
REFUSAL_GRACE = 10.0
"""A restarting API server can deny permissions and whole API groups for a moment. A good status outlasts that."""
REFUSAL_RETRY = 5.0
"""No watch reports a new permission or a new kind."""
EVENT_DELAY = 0.5
"""Statuses go before Events, but a busy queue must not hold Events back for ever."""
EVENT_REPEAT_BACK_OFF = BackOff(120.0, 1800.0)
"""Between updates of one Event. The longest is within the hour for which the server keeps it."""
EVENT_LIFETIME = 3600.0
"""The API server's default. A reason that comes back later than this is news again."""
EVENT_GAP = 12.0
"""A repeat waits until no buffer has had an Event for this long, so all repeats together are 5 a minute at most."""
RISE_BACK_OFF = BackOff(0.125, 15.0)
"""How long more room must last before a restless buffer's status shows it."""
QUIET_BUFFER = 120.0
"""One whose room has not changed for this long is no longer restless."""
PAST_THE_SECOND = 0.01
"""Windows and overrides end on whole seconds, and a timer can fire a little early."""
FAILED_PLACEHOLDER_BACK_OFF = BackOff(5.0, 300.0)
"""How long a failed placeholder is kept, and so keeps its buffer off its node. The longest is the kubelet's own."""

# Pay-off

PREEMPTION_SETTLES = 2.0
"""The scheduler marks a victim and nominates its preemptor in separate writes, which come in either order."""
SLOWEST_WARM_START = 30.0
"""For a Pod first seen on its node. One that preempts is bound after the scheduler's back-off, of 10 s at most."""
PRICE_REFRESH = 30.0
"""A new node type changes what a buffer costs, and nothing else about it. Scrapes come about this often."""

# Dry runs

OLD_DRY_RUN = 600.0
"""A webhook can change its mind without any object changing, so a dry run this old is repeated in its turn."""
ADMISSION_SAMPLE_GAP = 30.0
"""Between those repeats, which then cost as few requests for thousands of buffers as for twenty."""
LONGEST_ROUND_OF_SAMPLES = 900.0
"""Every namespace has its turn this often, also where that takes a shorter gap."""
QUICK_DRY_RUN = 4.0
"""One that takes longer is given up, and repeated among the slow ones. Longer than KEEP_ALIVE, for the same reason."""
EARLY_DRY_RUN_BACK_OFF = BackOff(0.01, 10.0)
"""Between the repeats that events ask for, while each gives the same result."""
EARLY_DRY_RUN_CALM = 20.0
"""An event after this long without a dry run starts that back-off afresh."""
REJECTED_DRY_RUN_BACK_OFF = BackOff(0.25, 10.0)
"""The cause, such as a ServiceAccount that is not there yet, is often one that we do not watch."""
FAILED_DRY_RUN_BACK_OFF = BackOff(0.125, 5.0)
"""For no answer at all, which is a fault and so falls under the promise."""
FULL_QUOTA_BACK_OFF = BackOff(0.25, 60.0)
"""A quota can stay full for days, and its watch reports when that ends."""
ADMISSION_CACHE_LAG = 2.0
"""The API server's admission plugins can hear of a change after we do, so dry runs are repeated this much later."""
LIMIT_RANGE_CACHE_LAG = 32.0
"""LimitRanger keeps what it looked up for 30 s."""

# The guard

GUARD_CHECK = 60.0
"""Watching the policy would not show whether it matches us. A check costs a few refused dry runs."""
GUARD_GRACE = 5.0
"""The API server loads policies once a second, and one that restarts denies everything for a moment."""

# Recounts

RECOUNT_BATCH = 0.05
"""Changes come in bursts, and one recount serves a burst."""
RECOUNT_SLICE = 0.002
"""About one round trip: the longest that an edit or a probe waits behind a recount."""
RECOUNT_SLICE_PAUSE = 0.001
"""A real sleep, so that the event loop turns many times between slices. uvloop rounds a shorter one to none."""
RECOUNT_LONGEST_PAUSE = 0.05
"""A recount stands aside for edits, but a stream of them must not starve it."""
RECOUNT_REST_PER_SECOND = 12
"""Only rises wait for a full pass, so under constant churn passes take a thirteenth of one core."""
REPAIR_REST_PER_SECOND = 3
"""Lost room matters most, so repairs may take a quarter of one core."""
RECOUNT_LONGEST_REST = 10.0
"""However slow the last recount was, room that is lost must show soon."""
LONGEST_RECOUNT_AT_ONCE = 0.05
"""A cheap recount says nothing of the next, which may have new buffers. Past this it is left to the sliced one."""
CHEAP_RECOUNT = 0.004
"""A recount this quick is done before a write, which spares writing an answer that the next would correct."""

# Memory

COLLECTION_SHORTEST_REST = 5.0
"""Between full garbage collections. A small cluster's takes milliseconds."""
COLLECTION_REST_PER_SECOND = 1000
"""A collection stalls everything, so a large cluster's come minutes apart."""
