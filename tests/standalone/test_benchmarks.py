"""The benchmarks still run, at a tiny size. Their figures mean nothing there."""

import subprocess
import sys

import pytest

from tests.manual import ROOT


@pytest.mark.slice
@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")
@pytest.mark.parametrize(
    ("part", "figure"),
    [("standard", "| 40 for 40 buffers; 0; 0 |"), ("planning", "a full pass, 8 buffers |")],
)
def test_the_benchmark_runs_at_a_tiny_size(part, figure):
    flags = f"--only={part}", "--scale=0.02", "--churn-seconds=1", "--samples=5", "--start-ups=1"
    command = sys.executable, "-m", "benchmarks", *flags
    assert figure in subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=ROOT).stdout
