import contextlib
import os
import re
import signal
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest

from capacitybuffer.sandbox.binaries import PROGRAMS, control_plane_binaries
from tests.integration.cluster import eventually
from tests.manual import ROOT, blocks, page

COMMAND = sys.executable, "-m", "capacitybuffer"


def left_behind(folder):
    """Every process of a sandbox names its folder on its command line."""
    listing = subprocess.run(["ps", "-Aww", "-o", "args"], capture_output=True, text=True, check=True).stdout
    return [line for line in listing.splitlines() if f"{folder}/capacitybuffer-" in line]


@contextlib.contextmanager
def sandbox(folder, *arguments):
    environment = os.environ | {"TMPDIR": str(folder)}
    with subprocess.Popen(
        [*COMMAND, "sandbox", *arguments], env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL][: 3 if sys.platform == "linux" else 2])
def test_being_stopped_while_starting_leaves_no_process(tmp_path, stop):
    with sandbox(tmp_path) as process:
        eventually(lambda: len(left_behind(tmp_path)) >= 2)
        process.send_signal(stop)
        assert process.wait(20) != 0
    eventually(lambda: not left_behind(tmp_path), 5)


def test_a_failed_start_says_why_and_leaves_no_process(tmp_path, capfd):
    (binaries := tmp_path / "bin").mkdir()
    for name in set(PROGRAMS) - {"kube-scheduler"}:
        (binaries / name).symlink_to(control_plane_binaries() / name)
    (binaries / "kube-scheduler").write_text("#!/bin/sh\necho cannot schedule\nexit 3\n")
    (binaries / "kube-scheduler").chmod(0o755)
    with sandbox(tmp_path, "--once", "--binaries", binaries) as process:
        assert process.wait(90) == 1
    assert capfd.readouterr().err.endswith("error: kube-scheduler exited with code 3: cannot schedule\n")
    assert left_behind(tmp_path) == []


def without_ages(text):
    return re.sub(r"\b\d+s\b", "", text).split()


def test_the_tutorial_and_the_readme_work_as_they_are_written(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    tutorial, readme = page("tutorial.md"), (ROOT / "README.md").read_text()
    (arguments,) = re.findall(r"capacitybuffer sandbox (.*)", tutorial)
    with sandbox(tmp_path, *arguments.split()) as process:
        exports = list(islice((line for line in process.stdout if line.startswith("export ")), 2))

        def run(*steps, stdin=""):
            script = "\n".join([*exports, f'PATH={Path(sys.executable).parent}:"$PATH"', *steps])
            return subprocess.run(
                ["sh", "-ec", script], input=stdin, stdout=subprocess.PIPE, text=True, check=True
            ).stdout

        shown = " ".join(run(*blocks("sh", tutorial)).split())
        assert "2 of 4 units fit. The matching nodes run out of cpu. The buffer needs about 1 more node" in shown
        nodes = "kubectl get nodes -l pool=batch -o name"
        eventually(lambda: run(nodes).split() == ["node/batch-0", "node/batch-1", "node/batch-2"])

        run("kubectl delete cb/web", "kubectl apply -f -", stdin=blocks("yaml", readme)[0])
        command, _, printed = blocks("text", readme)[0].removeprefix("$ ").partition("\n")
        eventually(lambda: without_ages(run(command)) == without_ages(printed))

        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 0
    assert (left_behind(tmp_path), list(tmp_path.glob("capacitybuffer-*"))) == ([], [])
