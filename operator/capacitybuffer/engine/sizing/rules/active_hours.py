"""The active-hours annotation: no room is paid for while nobody needs it."""

from capacitybuffer.engine.reasons import Reason
from capacitybuffer.engine.sizing.hours import is_active, parse_hours
from capacitybuffer.engine.sizing.rule import Ceiling, Size, SizeContext, SizeRule, Term
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.names import PREFIX
from capacitybuffer.model.text import quoted

ACTIVE_HOURS = PREFIX + "active-hours"


class ActiveHours(SizeRule):
    def validate(self, buffer: Buffer) -> None:
        hours = buffer.annotation(ACTIVE_HOURS)
        if hours is None:
            return
        try:
            parse_hours(hours)
        except ValueError as error:
            raise ValueError(f"annotation {ACTIVE_HOURS}: {error}") from None

    def bound(self, context: SizeContext, so_far: Size | None) -> Ceiling | None:
        hours = context.buffer.annotation(ACTIVE_HOURS)
        if is_active(hours, context.now):
            return None
        idle = Reason.OUTSIDE_ACTIVE_HOURS, f"no room is kept outside {quoted(hours)}"
        return Ceiling(0, Term("active hours"), "none outside the active hours", idle=idle)

    def follows_clock(self, buffer: Buffer) -> bool:
        return buffer.annotation(ACTIVE_HOURS) is not None
