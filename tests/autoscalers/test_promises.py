"""Sound, Live, Frugal, Calm and Releasing, with the real autoscalers. Choose with -k, as in `karpenter and spread`."""

import pytest

from tests.autoscalers.cases import CASES


# A set-up's first test waits for all its cases.
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_promises(set_up, results, case):
    buffered, twin = results[case.name]
    excused, cause = case.limits.get(set_up, ((), ""))
    faults = [
        f"{trial.name} is not {promise}: {what}"
        for trial in (buffered, twin)
        for promise, what in trial.broken.items()
        if promise not in excused
    ]
    faults += [f"{promise} holds, though listed as a limit" for promise in excused if promise not in buffered.broken]
    if faults:
        pytest.fail("\n\n".join(faults), pytrace=False)
    if excused:
        pytest.xfail(f"not {', '.join(excused)}: {cause}")
