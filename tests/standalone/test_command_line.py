import multiprocessing
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

import capacitybuffer.cli.explain
import capacitybuffer.controller.main  # noqa: F401
from capacitybuffer.cli.main import app
from capacitybuffer.sandbox.processes import free_ports

COMMAND = Path(sys.executable).with_name("capacitybuffer")
EXAMPLES = Path(__file__).parents[2] / "examples"


def exit_code_of(*arguments, installed):
    """A fork of this process has the imports done, which take the installed command a second each time."""
    if installed:
        return subprocess.run([COMMAND, *arguments], check=False).returncode
    child = multiprocessing.get_context("fork").Process(target=app, args=(list(map(str, arguments)),))
    child.start()
    child.join()
    return child.exitcode


def kubeconfig(port):
    return f"""
current-context: c
contexts: [{{name: c, context: {{cluster: c, user: u}}}}]
clusters: [{{name: c, cluster: {{server: "https://127.0.0.1:{port}"}}}}]
users: [{{name: u, user: {{token: t}}}}]
"""


@pytest.mark.parametrize(
    ("flag", "content", "words"),
    [
        ("--config", "maxReplica: 3", "maxReplica"),
        ("--config", None, "No such file"),
        ("--kubeconfig", None, "cannot use"),
        ("--kubeconfig", "just: [words", "cannot use"),
        ("--kubeconfig", "unreachable", "cannot reach the cluster"),
    ],
)
@pytest.mark.parametrize("command", ["run", "explain"])
def test_a_failed_start_is_one_line(tmp_path, capfd, command, flag, content, words):
    if content:
        (tmp_path / "file").write_text(kubeconfig(*free_ports(1)) if content == "unreachable" else content)
    exit_code = exit_code_of(command, flag, tmp_path / "file", installed=content == "unreachable")
    stderr = capfd.readouterr().err
    assert (exit_code, stderr.count("\n")) == (1, 1)
    assert words in stderr


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_no_color_is_obeyed_on_a_terminal(no_color, coloured):
    ours, theirs = pty.openpty()
    environment = os.environ | {"NO_COLOR": no_color, "TERM": "xterm"}
    subprocess.run([COMMAND, "plan", "-f", EXAMPLES / "01-replicas.yaml"], stdout=theirs, env=environment, check=True)
    assert (b"\x1b[" in os.read(ours, 4096)) == coloured
    for each in (ours, theirs):
        os.close(each)


def test_shell_completion():
    asking = {"_CAPACITYBUFFER_COMPLETE": "complete_bash", "COMP_WORDS": "capacitybuffer ex", "COMP_CWORD": "1"}
    assert (
        subprocess.run([COMMAND], env=os.environ | asking, capture_output=True, text=True, check=True).stdout
        == "explain\n"
    )
