"""Levels: what it means to apply an operation to a tensor.

A tensor wraps either a raw array or a tensor of an older level, and carries a tag:

    level       tag                        `apply` also ...
    Reverse     the node that made it      records a node
    Forward     its tangent                computes the output's tangent
    Batch       none; examples on axis 0   runs the operation on every example at once

Tensors that `requires_grad` live on `TAPE`, the oldest level. Each call of a transform opens a new
one. An operation goes to the newest level among its operands, which unwraps its own tensors,
applies the operation to what is inside, and wraps the result. To each level, the tensors of all
others are constants; that is why nested derivatives never confuse their variables.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self
from weakref import ref

from clove.backends import Array
from clove.core.modes import Mode, thread, tick
from clove.core.node import SMALL, Junction, Node
from clove.core.operation import Operation
from clove.core.shaping import fit_tangent
from clove.core.source import here, locate
from clove.core.tensor import Tensor, as_tensor, is_float, snapshot, wrap

if TYPE_CHECKING:
    from clove.core.operation import Settings, Shape

OUTPUT = Operation("output")
"""Stands for "output number `settings['index']` of my parent", and takes no step of its own."""


class Level:
    """One transform call. Use it in a `with` block, after which its tensors are out of bounds."""

    differentiates = True

    def __init__(self, transform: str) -> None:
        self.transform = transform
        self.rank = tick()
        self.open = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.open = False

    def apply(self, op: Operation, operands: Sequence[Array], settings: Settings) -> Any:
        raise NotImplementedError

    def shape(self, tensor: Tensor) -> Shape:
        return tensor._data.shape

    def owns(self, value: Any) -> bool:
        return isinstance(value, Tensor) and value._level is self

    def unwrap(self, operand: Array) -> Array:
        """`operand` as the older levels see it."""
        if not self.open:
            raise self.escaped()
        return operand._data if self.owns(operand) else snapshot(operand)

    def escaped(self) -> RuntimeError:
        return RuntimeError(
            f"A tensor from inside `{self.transform}` is used in {locate(here())}, after that call "
            "has finished. Return it from the function (`has_aux=True` lets `grad` do so) instead "
            "of storing it outside."
        )


class Reverse(Level):
    """Records a node for each operation, for backward to walk later."""

    def leaf(self, tensor: Tensor) -> Node:
        """Make `tensor`, which is on this level, a leaf."""
        node = Node(None, (), {}, tensor.shape, tensor.dtype, here(), thread.mode.scope)
        node.keeps = thread.mode.keep_all or tensor.size <= SMALL
        node.owner, node.name = ref(tensor), tensor._name
        tensor._tag = node
        return node

    def apply(self, op: Operation, operands: Sequence[Array], settings: Settings) -> Any:
        mode = thread.mode
        values = [self.unwrap(operand) for operand in operands]
        parents = tuple(
            operand._tag if self.owns(operand) and op.reaches(i) else None
            for i, operand in enumerate(operands)
        )
        out = op(*values, **settings)
        if self.rank < mode.floor or not any(parents):
            return as_tensors(out)

        several = type(out) is tuple
        if several:
            node: Node = Junction(op, parents, settings, (), None, here(), mode.scope)
        else:
            node = Node(op, parents, settings, out.shape, out.dtype, here(), mode.scope)
        node.saved = op.save(tuple(parent is not None for parent in parents), values, out)
        node.given = {i: values[i] for i, p in enumerate(parents) if p is None or p.op is None}
        return self._outputs(node, out, mode) if several else self._wrap(node, out, mode)

    def _wrap(self, node: Node, out: Array, mode: Mode) -> Tensor:
        tensor = wrap(out, self, node)
        node.owner = ref(tensor)
        node.hold(out, mode.keep_all)
        return tensor

    def _outputs(self, junction: Any, outs: tuple[Array, ...], mode: Mode) -> tuple[Tensor, ...]:
        tensors, junction.outputs = [], []
        for i, out in enumerate(outs):
            node = output_node(junction, i, out)
            junction.outputs.append((ref(node), out.shape, out.dtype))
            tensors.append(self._wrap(node, out, mode) if is_float(out) else as_tensor(out))
        return tuple(tensors)


def output_node(junction: Node, i: int, out: Array) -> Node:
    settings = {"index": i}
    return Node(OUTPUT, (junction,), settings, out.shape, out.dtype, junction.site, junction.scope)


class Forward(Level):
    """Carries a tangent beside each value. One pass, and nothing is recorded."""

    def apply(self, op: Operation, operands: Sequence[Array], settings: Settings) -> Any:
        values = [self.unwrap(operand) for operand in operands]
        tangents = [
            operand._tag if self.owns(operand) and op.reaches(i) else None
            for i, operand in enumerate(operands)
        ]
        if self.rank < thread.mode.floor or all(tangent is None for tangent in tangents):
            return as_tensors(op(*values, **settings))
        if op.inline and not op.pointwise:
            return op.inline(*all_tensors(operands), **settings)

        out = op(*values, **settings)
        if any(isinstance(each, Tensor) for each in (*values, *tangents)):
            values, tangents = all_tensors(values), all_tensors(tangents)
            out = as_tensors(out)
        tangent = op.push(tangents, values, out, settings)
        if type(out) is tuple:
            return tuple(map(self._wrap, out, tangent))
        return self._wrap(out, tangent)

    def _wrap(self, out: Array, tangent: Array) -> Tensor:
        if tangent is None or not is_float(out):
            return as_tensor(out)
        return wrap(snapshot(out), self, snapshot(fit_tangent(tangent, out)))


class Batch(Level):
    """Holds many examples on axis 0, and shows the function the shape of one."""

    differentiates = False

    def shape(self, tensor: Tensor) -> Shape:
        return tensor._data.shape[1:]

    def apply(self, op: Operation, operands: Sequence[Array], settings: Settings) -> Any:
        values = [self.unwrap(operand) for operand in operands]
        if op.inline and not op.pointwise:
            return op.inline(*all_tensors(operands), **settings)
        out = op.batch(self, values, [self.owns(operand) for operand in operands], settings)
        if type(out) is tuple:
            return tuple(wrap(snapshot(each), self) for each in out)
        return wrap(snapshot(out), self)


def as_tensors(out: Any) -> Any:
    return tuple(map(as_tensor, out)) if type(out) is tuple else as_tensor(out)


def all_tensors(values: Sequence[Array]) -> list[Array]:
    """Arrays wrapped as tensors, since some libraries' operators refuse to mix the two."""
    return [as_tensor(value) if hasattr(value, "dtype") else value for value in values]


TAPE = Reverse("backward")
TAPE.rank = 0
Tensor._level = TAPE
