import hashlib
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from capacitybuffer.sandbox.binaries import fetch
from tests.manifests import ToolFailed, by_identity, chart, only, output

ROOT = Path(__file__).parents[2]
UV = sys.executable, "-m", "uv"
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
IMAGE = "registry.example/owner/operator"


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def build_release(folder, tag):
    return output(sys.executable, ROOT / "scripts/release.py", f"--tag={tag}", f"--image={IMAGE}", f"--out={folder}")


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release") / "dist"
    build_release(folder, f"v{VERSION}")
    return folder


def test_a_release_has_one_version_its_own_image_and_checksums(release):
    wheel, packed = f"capacity_buffer_operator-{VERSION}-py3-none-any.whl", f"capacity-buffer-operator-{VERSION}.tgz"
    sums = dict(line.split("  ")[::-1] for line in (release / "SHA256SUMS").read_text().splitlines())
    assert sums == {
        name: hashlib.sha256((release / name).read_bytes()).hexdigest() for name in (wheel, packed, "install.yaml")
    }
    assert {each.name for each in release.iterdir()} == {*sums, "SHA256SUMS"}
    for objects in (chart(folder=release / packed), by_identity((release / "install.yaml").read_text())):
        (deployment,) = only(objects, "Deployment").values()
        assert deployment["spec"]["template"]["spec"]["containers"][0]["image"] == f"{IMAGE}:{VERSION}"


def test_a_tag_that_is_not_the_version_builds_nothing(tmp_path):
    with pytest.raises(ToolFailed, match=f"the tag is v9.9.9, but pyproject.toml says {VERSION}"):
        build_release(tmp_path / "dist", "v9.9.9")
    assert list(tmp_path.iterdir()) == []


def install(location, folder):
    """Installs into a new environment, and returns a function that runs its commands outside the checkout."""
    run(*UV, "venv", "--python", sys.executable, folder / "venv")
    requirement = f"capacity-buffer-operator[sandbox] @ {location}"
    run(*UV, "pip", "install", "--python", folder / "venv", "--constraint", ROOT / "constraints.txt", requirement)
    outside = os.environ | {"COLUMNS": "110", "PYTHONPATH": ""}
    return lambda name, *arguments: run(folder / "venv/bin" / name, *arguments, cwd=folder, env=outside)


@pytest.mark.timeout(600)
@pytest.mark.xdist_group("plane")
def test_installed_from_the_wheel_it_runs_the_demo(tmp_path, release):
    table = install(next(release.glob("*.whl")).as_uri(), tmp_path)("capacitybuffer", "sandbox", "--once")
    assert [" ".join(line.split()[:4]) for line in table.splitlines() if line.startswith("default/")] == [
        "default/api 3 3 CapacityAvailable",
        "default/cart 2 2 CapacityAvailable",
        "default/etl 7 3 WaitingForCapacity",
        "default/tiny 20 12 WaitingForCapacity",
        "default/video 10 10 OnDemandVCI",
        "default/web 2 2 CapacityAvailable",
    ]


@pytest.mark.timeout(600)
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_installed_from_git_it_plans_a_shipped_example(tmp_path):
    installed = install(f"git+{ROOT.as_uri()}", tmp_path)
    assert installed("kubectl-capacitybuffer", "--version") == f"capacitybuffer {VERSION}\n"
    (shipped,) = tmp_path.glob("venv/lib/*/site-packages/capacitybuffer/shipped")
    assert {each.name for each in shipped.iterdir()} == {"crds", "examples", "manifests"}
    planned = installed("capacitybuffer", "plan", "-f", shipped / "examples/05-vci.yaml")
    assert "default/video" in planned and "vci.u1.1.25c-5gi" in planned


def test_the_workflow_lints():
    assert run(fetch(["actionlint"]) / "actionlint", *(ROOT / ".github/workflows").iterdir()) == ""
