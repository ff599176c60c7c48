import gc

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.integration.cluster")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_ambient_cluster(monkeypatch):
    """Tests touch no cluster that they did not start."""
    monkeypatch.setenv("KUBECONFIG", "/nonexistent/kubeconfig")
    for name in ("KUBERNETES_SERVICE_HOST", "POD_NAMESPACE", "COLUMNS", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)


def pytest_collection_finish():
    """The imported modules stay to the end, so the property tests need not have them scanned for garbage."""
    gc.freeze()
