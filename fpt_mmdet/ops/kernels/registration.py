"""Make a kernel an operator of torch's, which autograd, `torch.compile` and FLOP counts know."""

from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from ...errors import UsageError
from ..precision import no_autocast

# Finite, so that a query with no real key averages zero values instead of giving NaN.
# An integer, since torch.compile traces a float as an input, and fails on that under `with_cp`.
MASKED_LOGIT = -(2**60)


def _kernel(name: str, backend: str) -> Any:
    if backend == "triton" and find_spec("triton") is None:
        raise UsageError(
            "The backend 'triton' needs the triton package. Install it, or use another."
        )
    return import_module(f".{name}_{backend}", __package__)


def define_operator(
    name: str,
    tensors: Sequence[str],
    settings: str,
    result_shape: Callable[..., Sequence[int]],
    multiplications: Callable[..., int],
) -> Callable[..., Tensor]:
    """The operator `(*tensors, *settings, backend)`, whose result has the first tensor's type.

    Args:
        tensors: The names of its tensors, which all get gradients. Backward gets only these.
        settings: The schema of its other arguments.
        result_shape: From the tensors' shapes.
        multiplications: In forward, from the tensors' shapes and the settings.
    """
    count = len(tensors)
    schema = ", ".join([*(f"Tensor {tensor}" for tensor in tensors), settings, "str backend"])

    def run(direction: str, arguments: Sequence[Any]) -> Any:
        *operands, backend = (x.contiguous() if isinstance(x, Tensor) else x for x in arguments)
        with no_autocast(arguments[0]):
            return getattr(_kernel(name, str(backend)), direction)(*operands)

    @torch.library.custom_op(f"fpt_mmdet::{name}", mutates_args=(), schema=f"({schema}) -> Tensor")
    def forward(*arguments: Any) -> Tensor:
        return run("forward", arguments).to(arguments[0].dtype).contiguous()

    @torch.library.custom_op(
        f"fpt_mmdet::{name}_backward",
        mutates_args=(),
        schema=f"(Tensor d_out, {schema}) -> Tensor[]",
    )
    def backward(*arguments: Any) -> list[Tensor]:
        pairs = zip(run("backward", arguments), arguments[1 : 1 + count], strict=True)
        return [gradient.to(x.dtype).contiguous() for gradient, x in pairs]

    def remember(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:count])
        ctx.settings = inputs[count:]

    def differentiate(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        return *backward(d_out, *ctx.saved_tensors, *ctx.settings), *[None] * len(ctx.settings)

    forward.register_fake(lambda *xs: xs[0].new_empty(result_shape(*(x.shape for x in xs[:count]))))
    backward.register_fake(lambda _, *xs: [x.new_empty(x.shape) for x in xs[:count]])
    forward.register_autograd(differentiate, setup_context=remember)
    operator = getattr(torch.ops.fpt_mmdet, name)
    register_flop_formula(operator)(lambda *xs, **_: 2 * multiplications(*xs[:-1]))
    return operator
