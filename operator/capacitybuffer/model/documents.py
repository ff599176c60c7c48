"""YAML as users write it, read in one pass with line numbers and within fixed limits.

PyYAML's own loader recurses, expands aliases without bound and holds a whole cluster dump in memory at once,
so this builds values from its parser's events instead.
"""

from collections.abc import Generator, Iterator
from typing import IO, Any

import yaml

from capacitybuffer.model.text import quoted

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000
MAX_EXPANSION = 20

UNREADABLE = (ValueError, LookupError, TypeError, AttributeError)
"""What reading an object of the wrong shape raises."""

_MERGE = "<<"
_TAG = "tag:yaml.org,2002:"
_TYPED_SCALARS = {_TAG + name for name in ("null", "bool", "int", "float")}
_LONGEST_NUMBER = 64
_LIKELY_CAUSES = {
    "found character that cannot start any token": "a tab used as indentation, or a ` or @ outside quotes",
    "mapping values are not allowed in this context": (
        "a colon where none can be: check the indentation, the quotes, and for a no-break space on the line before"
    ),
}


class DocumentError(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}" if line else problem)


class Located(dict[str, Any]):
    """A mapping that remembers the line of each key."""

    __slots__ = ("line", "lines")

    def __init__(self, line: int) -> None:
        self.line = line
        self.lines: dict[str, int] = {}


class _Builder:
    def __init__(self, stream: IO[bytes]) -> None:
        self._loader = yaml.CSafeLoader(stream)
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._values = 0
        self._aliased = 0
        self._deepest = 0

    def documents(self) -> Iterator[Any]:
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                first = self._next()
                if isinstance(first, yaml.MappingStartEvent):
                    yield (yield from self._mapping(first, 1))
                else:
                    yield self._value(first, 1)

    def _next(self) -> Any:
        return self._loader.get_event()

    def _value(self, event: Any, depth: int) -> Any:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), depth, line)
        if depth > MAX_DEPTH:
            raise DocumentError(line, f"nested more than {MAX_DEPTH} levels deep")
        values_before, deepest_before = self._values, self._deepest
        self._values += 1
        self._deepest = depth
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = list(self._sequence(depth))
        else:
            value = Located(line)
            for key, first in self._entries(value):
                self._set(value, key, self._value(first, depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - values_before, self._deepest - depth
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _alias(self, anchor: str, depth: int, line: int) -> Any:
        if anchor not in self._anchors:
            raise DocumentError(line, f"the alias {quoted('*' + anchor)} has no complete anchor before it")
        value, size, height = self._anchors[anchor]
        self._values += size
        self._aliased += size
        self._deepest = max(self._deepest, depth + height)
        if self._aliased > max(MAX_ALIASED_VALUES, MAX_EXPANSION * (self._values - self._aliased)):
            raise DocumentError(
                line, f"aliases expand to more than {MAX_ALIASED_VALUES:,} values and {MAX_EXPANSION} times the rest"
            )
        if self._deepest > MAX_DEPTH:
            raise DocumentError(line, f"nested more than {MAX_DEPTH} levels deep")
        return value

    def _scalar(self, event: Any) -> Any:
        text: str = event.value
        tag = event.tag or self._loader.resolve(yaml.ScalarNode, text, event.implicit)  # type: ignore[no-untyped-call]
        # Dates, and YAML 1.1's base-60 numbers such as 8:30, stay text, as they do for kubectl.
        if tag not in _TYPED_SCALARS or ":" in text or len(text) > _LONGEST_NUMBER:
            return text
        try:
            return self._loader.yaml_constructors[tag](self._loader, yaml.ScalarNode(tag, text))
        except (ValueError, LookupError):
            return text

    def _sequence(self, depth: int) -> Iterator[Any]:
        while not isinstance(event := self._next(), yaml.SequenceEndEvent):
            yield self._value(event, depth + 1)

    def _entries(self, mapping: Located) -> Iterator[tuple[str, Any]]:
        """Each key, with the first event of its value."""
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            line = event.start_mark.line + 1
            if not isinstance(event, yaml.ScalarEvent):
                raise DocumentError(line, "a key must be plain text (is this a template that was not rendered?)")
            if event.value in mapping.lines and event.value != _MERGE:
                raise DocumentError(line, f"{quoted(event.value)} is already set on line {mapping.lines[event.value]}")
            mapping.lines[event.value] = line
            yield event.value, self._next()

    def _set(self, mapping: Located, key: str, value: Any) -> None:
        if key != _MERGE:
            mapping[key] = value
            return
        for base in value if isinstance(value, list) else [value]:
            if not isinstance(base, dict):
                raise DocumentError(mapping.lines[key], "<< merges only mappings")
            for name, inherited in base.items():
                mapping.setdefault(name, inherited)

    def _mapping(self, start: Any, depth: int) -> Generator[Any, None, Located]:
        """A document's top level. A List's objects are handed on one by one, so that a dump is never held whole."""
        mapping = Located(start.start_mark.line + 1)
        for key, first in self._entries(mapping):
            if key == "items" and isinstance(first, yaml.SequenceStartEvent):
                mapping[key] = []
                for item in self._sequence(depth + 1):
                    if isinstance(item, dict) and "kind" in item and "apiVersion" in item:
                        yield item
                    else:
                        mapping[key].append(item)
            else:
                self._set(mapping, key, self._value(first, depth + 1))
        return mapping


def read_documents(stream: IO[bytes]) -> Iterator[Any]:
    """Every document that is not empty. The parser takes UTF-8, and UTF-16 with its byte-order mark."""
    try:
        yield from (document for document in _Builder(stream).documents() if document is not None)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 0
        problem = _LIKELY_CAUSES.get(error.problem or "") or " ".join(filter(None, (error.problem, error.context)))
        raise DocumentError(line, problem) from None
    except yaml.reader.ReaderError as error:
        raise DocumentError(0, f"byte {error.position}: {error.reason}; save the file as UTF-8") from None


def without_nulls(value: Any) -> Any:
    """An empty `labels:` or `resources:` means the same as none, as it does to the API server."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [without_nulls(item) for item in value if item is not None]
    return value
