"""What an autoscaler that reads a buffer's PodTemplate must be told beyond the admitted Pod."""

from capacitybuffer.model.additions import Additions
from capacitybuffer.model.names import VIRTUAL_NODE
from capacitybuffer.model.unit import Unit

_VIRTUAL_NODE_TAINT = "vci.vke.volcengine.com/node-type"


def additions_for(unit: Unit, unstated_requests: tuple[str, ...]) -> Additions:
    if any(request.enforced for request in unit.serverless):
        # No autoscaler knows the annotation, and one would buy a node for the Pod.
        selects_by_type = any(requirement.key == VIRTUAL_NODE[0] for requirement in unit.node_rules.selector)
        return Additions() if selects_by_type else Additions((VIRTUAL_NODE,), (_VIRTUAL_NODE_TAINT,))
    if unit.forced_to_vci or unit.host_network:
        return Additions()
    return Additions(resources=tuple(name for name in unstated_requests if name not in dict(unit.requests)))
