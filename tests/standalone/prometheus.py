"""A real Prometheus on loopback, filled with the past through its remote-write receiver.

conda-forge's package has no promtool. The few bytes of protobuf and snappy that a write takes are made here.
"""

import contextlib
import json
import struct
import urllib.request

from capacitybuffer.sandbox.binaries import fetch
from capacitybuffer.sandbox.processes import Process, free_ports, wait_until

_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextlib.contextmanager
def prometheus(folder, series=(), scraped_ports=()):
    """Gives its URL. Each series is its labels and its (seconds, value) samples, and the oldest comes first.

    The ports on loopback are scraped every second.
    """
    (port,) = free_ports(1)
    url = f"http://127.0.0.1:{port}"
    targets = [{"targets": [f"127.0.0.1:{each}" for each in scraped_ports]}]
    job = {"job_name": "operator", "scrape_interval": "1s", "honor_labels": True, "static_configs": targets}
    (folder / "config.yaml").write_text(json.dumps({"scrape_configs": [job]}))
    command = [
        fetch(["prometheus >=2.34"]) / "prometheus",
        f"--config.file={folder / 'config.yaml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        "--storage.tsdb.min-block-duration=30d",
        "--storage.tsdb.retention.time=1y",
        f"--web.listen-address=127.0.0.1:{port}",
        "--web.enable-remote-write-receiver",
    ]
    process = Process("prometheus", command, folder / "log")

    def is_ready():
        process.check()
        with contextlib.suppress(OSError), _OPENER.open(f"{url}/-/ready", timeout=5):
            return True

    try:
        wait_until("Prometheus", is_ready)
        message = b"".join(_field(1, _series(labels, samples)) for labels, samples in series)
        if message:
            _OPENER.open(f"{url}/api/v1/write", _as_snappy(message), timeout=60).close()
        yield url
    finally:
        process.kill()


def _series(labels, samples):
    names = [_field(1, _field(1, name.encode()) + _field(2, value.encode())) for name, value in sorted(labels.items())]
    points = [_field(2, b"\x09" + struct.pack("<d", value) + b"\x10" + _varint(time * 1000)) for time, value in samples]
    return b"".join(names + points)


def _field(number, data):
    return bytes([number << 3 | 2]) + _varint(len(data)) + data


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _as_snappy(data):
    """One literal, with no compression."""
    return _varint(len(data)) + b"\xfc" + struct.pack("<I", len(data) - 1) + data
