"""What a backward pass says about a model: its faults, its gradient flow and its memory."""

from typing import Any

from clove.explain.analysis.flow import flow_chart
from clove.explain.analysis.memory import memory_chart
from clove.explain.names import Names
from clove.explain.recording import Recording


def analyse(recording: Recording, names: Names) -> dict[str, Any]:
    """All that the three panels show. A node is its index in the graph's order."""
    index = {node: i for i, node in enumerate(recording.graph.order)}
    return {
        "findings": [],
        "flow": flow_chart(recording, names, index),
        "memory": memory_chart(recording, names, index),
    }
