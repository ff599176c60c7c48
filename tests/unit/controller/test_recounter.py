"""How a full pass shares the event loop."""

import asyncio

import uvloop

from capacitybuffer import timing


def test_the_operators_event_loop_turns_many_times_in_the_pause_between_slices():
    async def turns_during_pauses(seconds):
        async def pause_often():
            for _ in range(100):
                await asyncio.sleep(seconds)

        pausing, turns = asyncio.create_task(pause_often()), 0
        while not pausing.done():
            await asyncio.sleep(0)
            turns += 1
        return turns

    assert uvloop.run(turns_during_pauses(timing.RECOUNT_SLICE_PAUSE)) > 3 * uvloop.run(turns_during_pauses(0))
