"""The operator's memory beside many large Deployments that no buffer uses."""

from benchmarks import objects
from benchmarks.harness import Harness
from benchmarks.usage import memory_mib
from capacitybuffer.model.kinds import BUFFER, DEPLOYMENT, NODE
from capacitybuffer.model.wire import Json

BYTES_EACH = 800_000


class LargeObjects(Harness):
    async def measure(self, count: int) -> Json:
        scale = objects.Scale(buffers=1, namespaces=1, nodes=objects.POOLS, pods=0)
        await self._create_namespaces([scale.key(0)[0]])
        await self._create(NODE, next(objects.nodes(scale)))
        await self._create(DEPLOYMENT, objects.deployment(scale, 0))
        await self._create(BUFFER, objects.buffer(scale, 0))
        without = await self._peak_of_a_new_operator()
        for number in range(1, count + 1):
            body = objects.deployment(scale, number)
            body["spec"]["template"]["spec"]["containers"][0]["args"] = ["x" * BYTES_EACH]
            await self._create(DEPLOYMENT, body)
        await self._until_idle()
        while_created = memory_mib(self._operator, "VmHWM")
        self._plane.stop(self._operator)
        at_start = await self._peak_of_a_new_operator()
        return {"count": count, "without_mib": without, "peak_mib": max(while_created, at_start)}

    async def _peak_of_a_new_operator(self) -> float:
        self._start_operator()
        await self._until_answered(1)
        return memory_mib(self._operator, "VmHWM")
