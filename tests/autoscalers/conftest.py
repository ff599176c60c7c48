"""Runs each set-up once, for the cases that were selected, and prints what was bought."""

import pytest

from tests.autoscalers.programs import SET_UPS
from tests.autoscalers.run import run_cases

_REPORT = pytest.StashKey[list]()


@pytest.fixture(scope="module", params=SET_UPS)
def set_up(request):
    return request.param


@pytest.fixture(scope="module")
def results(set_up, request, tmp_path_factory):
    selected = [item.callspec.params for item in request.session.items if "results" in item.fixturenames]
    cases = [each["case"] for each in selected if each["set_up"] == set_up]
    folder = tmp_path_factory.mktemp(set_up)
    report = request.config.stash.setdefault(_REPORT, [])
    report += ["", f"{set_up}, with logs in {folder}"]
    results = run_cases(SET_UPS[set_up](), cases, folder)
    report.append(f"{'case':30} {'ready':>8} {'bought':>7} {'by twin':>8}  promises")
    for name, (buffered, twin) in results.items():
        ready = f"{buffered.promised}/{buffered.case.units}"
        outcome = f"not {', '.join(buffered.broken)}" if buffered.broken else "all kept"
        if twin.needed != twin.bought:
            outcome += f" (the twin overfills a node, and needs {twin.needed})"
        if twin.broken:
            outcome += f" (the twin is not {', '.join(twin.broken)})"
        report.append(f"{name:30} {ready:>8} {buffered.bought:>7} {twin.bought:>8}  {outcome}")
    return results


def pytest_terminal_summary(terminalreporter, config):
    for line in config.stash.get(_REPORT, ()):
        terminalreporter.write_line(line)
