"""The settings that mean the same on every cloud. Unknown keys are errors, so a misspelt one is never ignored."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

Positive = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Natural = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Text = Annotated[str, Meta(min_length=1)]
NamespaceName = Annotated[str, Meta(pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?\Z", max_length=63)]
ObjectName = Annotated[str, Meta(pattern=r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?\Z", max_length=253)]
Rate = Annotated[float, Meta(ge=0, le=1e9)]


class ConfigError(ValueError):
    pass


class Section(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    pass


class Placeholders(Section, frozen=True):
    namespace: NamespaceName = "capacitybuffer-placeholders"
    priority_class: ObjectName = "capacitybuffer-placeholder"
    image: Annotated[str, Meta(pattern=r"^\S+\Z")] = "registry.k8s.io/pause:3.10"


class Config(Section, frozen=True):
    """A provider adds its own sections in a subclass."""

    active_capacity: Literal["autoscaler", "placeholder-pods"] = "autoscaler"
    max_replicas: Positive = 100_000
    placeholders: Placeholders = field(default_factory=Placeholders)
