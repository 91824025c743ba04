"""Optimisers, with PyTorch's signatures and update rules."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakSet

import clove
from clove import Tensor
from clove.nn.module import clear_gradients

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]

living_optimizers: WeakSet[Optimizer] = WeakSet()
"""They tell `diagnose` which parameters are meant to be trained together."""


class Optimizer:
    """Holds parameters in groups, each with its options. A subclass writes `update`."""

    def __init__(self, params: Iterable[Any], defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("An optimiser takes a list of tensors. Write `[w]`, not `w`.")
        items = list(params)
        groups = items if items and isinstance(items[0], dict) else [{"params": items}]
        self.param_groups = [{**defaults, **group, "params": _listed(group)} for group in groups]
        self.state: dict[Tensor, dict[str, Any]] = {}
        parameters = self._parameters()
        if not parameters or len(set(parameters)) != len(parameters):
            raise ValueError("An optimiser needs at least one parameter, and each only once.")
        for i, parameter in enumerate(parameters):
            if not (isinstance(parameter, Tensor) and parameter.is_leaf):
                raise ValueError(
                    f"Parameter {i} is not a leaf tensor, so it cannot be trained. Scale it first "
                    "and call `.requires_grad_()` last, or wrap it in `nn.Parameter`."
                )
        for group in self.param_groups:
            for option in ("lr", "momentum", "weight_decay", "eps"):
                if group.get(option, 0) < 0:
                    raise ValueError(f"{option} must not be negative, but is {group[option]}.")
        living_optimizers.add(self)

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear the gradients, which backward would otherwise add to."""
        clear_gradients(self._parameters(), set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient."""
        loss = clove.enable_grad(closure)() if closure else None
        with clove.no_grad():
            for group in self.param_groups:
                for p in group["params"]:
                    if p.grad is not None:
                        p.data = self.update(p, p.grad, self.state.setdefault(p, {}), group)
        return loss

    def update(
        self, p: Tensor, g: Tensor, state: dict[str, Any], options: dict[str, Any]
    ) -> Tensor:
        """The new value of parameter `p`, whose gradient is `g`. `state` is its own."""
        raise NotImplementedError(f"{type(self).__name__} needs an `update` method.")

    def state_dict(self) -> dict[str, Any]:
        """The options and the running averages, with parameters named by their position."""
        number = {parameter: i for i, parameter in enumerate(self._parameters())}
        return {
            "state": {number[p]: dict(state) for p, state in self.state.items()},
            "param_groups": [
                {**group, "params": [number[p] for p in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Carry on from a `state_dict`."""
        groups, parameters = state_dict["param_groups"], self._parameters()
        fits = [len(g["params"]) for g in groups] == [len(g["params"]) for g in self.param_groups]
        if not fits or any(
            isinstance(value, Tensor) and value.shape != parameters[i].shape
            for i, state in state_dict["state"].items()
            for value in state.values()
        ):
            raise ValueError("This state is from an optimiser with other parameters.")
        self.state = {
            parameters[i]: {
                name: value.to(parameters[i].backend) if isinstance(value, Tensor) else value
                for name, value in state.items()
            }
            for i, state in state_dict["state"].items()
        }
        for own, saved in zip(self.param_groups, groups, strict=True):
            own.update(saved, params=own["params"])


def _listed(group: dict[str, Any]) -> list[Tensor]:
    return [group["params"]] if isinstance(group["params"], Tensor) else list(group["params"])


class SGD(Optimizer):
    """Gradient descent, with momentum if asked for."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        if nesterov and (not momentum or dampening):
            raise ValueError("Nesterov's method needs a momentum above 0, and no dampening.")
        options = {"lr": lr, "momentum": momentum, "dampening": dampening}
        super().__init__(params, {**options, "weight_decay": weight_decay, "nesterov": nesterov})

    def update(
        self, p: Tensor, g: Tensor, state: dict[str, Any], options: dict[str, Any]
    ) -> Tensor:
        if options["weight_decay"]:
            g = g + options["weight_decay"] * p
        if momentum := options["momentum"]:
            if "momentum_buffer" in state:
                velocity = momentum * state["momentum_buffer"] + (1 - options["dampening"]) * g
            else:
                velocity = g.copy()  # the user may go on to write to `p.grad`
            state["momentum_buffer"] = velocity
            g = g + momentum * velocity if options["nesterov"] else velocity
        return p - options["lr"] * g


class Adam(Optimizer):
    """Steps by the gradient's running mean, divided by its running root mean square."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"betas must be two numbers from 0 up to but not 1, not {betas}.")
        super().__init__(
            params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        )

    def update(
        self, p: Tensor, g: Tensor, state: dict[str, Any], options: dict[str, Any]
    ) -> Tensor:
        if options["weight_decay"]:
            g = g + options["weight_decay"] * p
        return p - self._step(g, state, options)

    def _step(self, g: Tensor, state: dict[str, Any], options: dict[str, Any]) -> Tensor:
        beta1, beta2 = options["betas"]
        t = state["step"] = state.get("step", 0) + 1
        mean = state["exp_avg"] = beta1 * state.get("exp_avg", 0) + (1 - beta1) * g
        square = state["exp_avg_sq"] = beta2 * state.get("exp_avg_sq", 0) + (1 - beta2) * g * g
        # Both averages start at 0; dividing by 1 − βᵗ undoes that bias.
        scale = clove.sqrt(square / (1 - beta2**t)) + options["eps"]
        return options["lr"] / (1 - beta1**t) * mean / scale


class AdamW(Adam):
    """Adam, with weight decay that shrinks the parameters directly."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)

    def update(
        self, p: Tensor, g: Tensor, state: dict[str, Any], options: dict[str, Any]
    ) -> Tensor:
        return (1 - options["lr"] * options["weight_decay"]) * p - self._step(g, state, options)
