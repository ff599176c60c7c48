"""Dotted paths such as `spec.template`, by which a CRD or the configuration says where a custom kind keeps a field."""

import re
from typing import Any

from capacitybuffer.model.text import quoted

_PATH = re.compile(r"\.?(spec|status)(\.[\w-]+)*", re.ASCII)


def check_path(key: str, path: str) -> None:
    if not _PATH.fullmatch(path):
        raise ValueError(f"{key}: {quoted(path)} is not a dotted path under spec or status, such as spec.pools.0.pod")


def value_at(body: Any, path: str) -> Any:
    """None where the path leads nowhere. A number picks an item of a list."""
    value = body
    for step in path.removeprefix(".").split("."):
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        if not isinstance(value, dict):
            return None
        value = value.get(step)
    return value
