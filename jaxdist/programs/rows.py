"""Whether a traced function of rows could be called on one row at a time."""

from types import SimpleNamespace
from typing import Any

from jaxdist.programs.graph import Graph, Node

# Primitives that keep an axis, but let its entries see each other or their own position.
_MIXING = {
    *("cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp", "sort", "rev", "fft", "pad"),
    *("scan", "while", "conv_general_dilated", "reduce_window_sum", "reduce_window"),
}


def treats_rows_apart(jaxpr: Any, num_inputs: int, num_rows: int) -> bool:
    """The last `num_inputs` arguments have `num_rows` rows. In doubt the answer is no.

    It is yes if every step that depends on them keeps an axis of that length, which a mean or a
    slice does not, and if no other array has rows of its own.
    """
    graph, inputs = Graph(), [Node(v.aval) for v in (*jaxpr.constvars, *jaxpr.invars)]
    opened = SimpleNamespace(
        constvars=(),
        invars=(*jaxpr.constvars, *jaxpr.invars),
        eqns=jaxpr.eqns,
        outvars=jaxpr.outvars,
    )
    steps = graph.steps_to(graph.call(opened, inputs))
    by_row, others = set(inputs[-num_inputs:]), [*inputs[:-num_inputs], *graph.arrays]

    def count(node: Node) -> int:
        return node.aval.shape.count(num_rows)

    for step in steps:
        if by_row.isdisjoint(step.inputs):
            if step.name != "broadcast_in_dim" and not any(map(count, step.inputs)):
                others += step.outputs  # Such as `arange(num_rows)`.
            continue
        is_indexed = step.name == "gather" and by_row.issuperset(step.inputs)
        if step.name in _MIXING or is_indexed or any(count(node) != 1 for node in step.outputs):
            return False
        by_row.update(step.outputs)
    return not any(map(count, others))
