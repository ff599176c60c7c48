"""Parses and evaluates weekly time windows. They follow the wall clock of their zone, so daylight saving moves them."""

import re
import zoneinfo
from datetime import datetime
from functools import cache, lru_cache

from msgspec import Struct

from capacitybuffer.model.text import quoted, suggestion

LONGEST_VALUE = 2000
EXAMPLE = '"Mon-Fri 08:00-18:00 Asia/Shanghai"'

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MINUTES_IN_A_DAY = 24 * 60
_AS_PASTED = str.maketrans("\u2013\u2014\uff0c\uff1a;\n", "--,:,,")
_WINDOW = re.compile(r"(?P<days>[^0-9]*)(?P<start>[0-9][0-9:.]*)-(?P<end>[0-9][0-9:.]*) ?(?P<zone>.*)")
_TIME = re.compile(r"([0-9]{1,2}):([0-5][0-9])")


class Window(Struct, frozen=True):
    days: frozenset[int]
    """The days on which it opens. It may close on the next."""
    start: int
    end: int
    zone: str

    def contains(self, moment: datetime) -> bool:
        local = moment.astimezone(zoneinfo.ZoneInfo(self.zone or "UTC"))
        minute, day = local.hour * 60 + local.minute, local.weekday()
        if self.start < self.end:
            return day in self.days and self.start <= minute < self.end
        opened_today = day in self.days and minute >= self.start
        opened_yesterday = (day - 1) % 7 in self.days and minute < self.end
        return opened_today or opened_yesterday


@lru_cache(maxsize=1024)
def parse_hours(value: str) -> tuple[Window, ...]:
    if len(value) > LONGEST_VALUE:
        raise ValueError(f"it is longer than {LONGEST_VALUE} characters")
    text = re.sub(r" ?([-:/,]) ?", r"\1", " ".join(value.strip().translate(_AS_PASTED).split()))
    windows, days = [], []
    # A comma parts both windows and days: a part with no time in it is a day of the window that follows.
    for part in filter(None, text.split(",")):
        days.append(part)
        if re.search(r"[0-9]", part):
            windows.append(_window(",".join(days)))
            days = []
    if days or not windows:
        raise ValueError(f"{quoted(','.join(days))} has no time range; write it like {EXAMPLE}")
    if len({bool(window.zone) for window in windows}) > 1:
        raise ValueError("some windows name a time zone and some do not; name it on each")
    return tuple(windows)


def is_active(value: str | None, moment: datetime) -> bool:
    return value is None or any(window.contains(moment) for window in parse_hours(value))


def _window(text: str) -> Window:
    found = _WINDOW.fullmatch(text)
    if found is None:
        raise ValueError(f"{quoted(text)} has no time range such as 08:00-18:00")
    start, end = _minute(found["start"]), _minute(found["end"])
    if start == _MINUTES_IN_A_DAY:
        raise ValueError(f"{quoted(text)} starts at 24:00; start the next day at 00:00")
    if start == end:
        raise ValueError(f"{quoted(text)} ends when it starts; a whole day is 00:00-24:00")
    return Window(_days(found["days"]), start, end, _zone(found["zone"]))


def _minute(text: str) -> int:
    found = _TIME.fullmatch(text)
    minute = int(found[1]) * 60 + int(found[2]) if found else None
    if minute is None or minute > _MINUTES_IN_A_DAY:
        raise ValueError(f"{quoted(text)} is not a time from 00:00 to 24:00")
    return minute


def _days(text: str) -> frozenset[int]:
    days: set[int] = set()
    for span in text.replace(",", " ").split():
        first, dash, last = span.partition("-")
        start = _day(first)
        end = _day(last) if dash else start
        # A span may wrap round the week, as Fri-Mon does.
        length = (end - start) % 7 + 1
        days.update((start + offset) % 7 for offset in range(length))
    return frozenset(days or range(7))


def _day(text: str) -> int:
    for number, name in enumerate(_DAYS):
        if len(text) >= 3 and name.startswith(text.lower()):
            return number
    raise ValueError(f"{quoted(text)} is not a day from Mon to Sun")


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in sorted(zoneinfo.available_timezones()) if name != "localtime"}


def _zone(text: str) -> str:
    if not text:
        return ""
    name = _zones().get(text.lower().replace(" ", "_"))
    if name is None:
        raise ValueError(f"{quoted(text)} is not an IANA time zone{suggestion(text, _zones().values())}")
    return name
