"""One query's attention weights, for any transformer of either neck.

Attention is linear in its values, so the gradient of one query's result with respect to them is
that query's row of the attention matrix. The usual backward pass gives it, in linear memory.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..errors import UsageError, check_choice
from ..layers.encoder import TokenLayout
from ..layers.fusion import LevelFusion
from ..layers.transformers import MixtureTransformer, RenderingTransformer
from ..necks import PyramidTransformer
from ..necks.pyramid_encoder import PyramidEncoder
from ..ops import masked_pool

Place = tuple[float, float]  # y and x, as shares of the padded input


class Look(NamedTuple):
    """What the query on one level takes from one source level. Levels count from the finest."""

    kind: str  # 'ST', 'GT', 'RT', or 'layer N' of the encoder
    query: int
    source: int
    #: [H, W] on the source level; or for RT the weight of each channel, [C].
    weights: Tensor
    #: The source level's rows and columns.
    shape: tuple[int, int]


def looks(
    model: nn.Module, run: Callable[[], object], place: Place, level: int | None
) -> list[Look]:
    """Where the query at `place` looks while `run` calls the model.

    Args:
        level: The query's. By default FPT shows all, and the encoder its finest.
    """
    owners = [m for m in model.modules() if isinstance(m, PyramidTransformer | PyramidEncoder)]
    kinds = MixtureTransformer, RenderingTransformer
    watched = [m for owner in owners for m in owner.modules() if isinstance(m, kinds)]
    watched += [m.attention for o in owners if isinstance(o, PyramidEncoder) for m in o.layers]  # type: ignore[misc]
    if not watched:
        raise UsageError("This model has no ST, GT, RT or encoder, so no attention to draw.")
    if level is not None:
        check_choice("--level", level, range(len(owners[0].geometry.ratios)))

    inputs: dict[nn.Module, Any] = {}
    with ExitStack() as hooks, torch.no_grad():
        for module in watched:
            hooks.enter_context(module.register_forward_pre_hook(inputs.__setitem__))
        run()
    found: list[Look] = []
    for owner in owners:
        if isinstance(owner, PyramidEncoder):
            found += _encoder_looks(owner, inputs, place, level or 0)
        else:
            found += _fpt_looks(owner, inputs, place, level)
    if not found:
        raise UsageError(f"Level {level} has no transformer. Choose another --level.")
    return found


def _cell(place: Place, shape: Sequence[int]) -> tuple[int, int]:
    row, column = (
        min(int(share * side), side - 1) for share, side in zip(place, shape, strict=True)
    )
    return row, column


def _weights_on_values(attention: Any, arguments: Sequence[Any], query: tuple[int, ...]) -> Tensor:
    """`query` is an index into the attention's result. Heads are averaged."""
    values, sums = list[Tensor](), list[Tensor]()

    def as_leaf(_: Any, __: Any, result: Tensor) -> Tensor:
        values.append(result.detach().requires_grad_())
        return values[-1]

    with ExitStack() as hooks, torch.enable_grad():
        hooks.enter_context(attention.value.register_forward_hook(as_leaf))
        if hasattr(attention, "output"):  # a projection that follows the sum
            hook = attention.output.register_forward_pre_hook(lambda _, given: sums.extend(given))
            hooks.enter_context(hook)
        sums.append(attention(*arguments))
        return torch.autograd.grad(sums[0][query].sum(), values)[0][0].mean(-1)


def _fpt_looks(
    neck: PyramidTransformer, inputs: dict[nn.Module, Any], place: Place, level: int | None
) -> Iterator[Look]:
    for fusion in neck.levels.values():
        assert isinstance(fusion, LevelFusion)
        if level not in (None, fusion.level):
            continue
        for source, transformer in zip(fusion.sources, fusion.transformers.values(), strict=True):
            query, keys, _, mask = inputs[transformer]
            (height, width), cell = keys.shape[1:3], _cell(place, query.shape[1:3])
            if isinstance(transformer, RenderingTransformer):
                weights = transformer.channel_weights(keys, mask)[0].detach()
                yield Look("RT", fusion.level, source, weights, (height, width))
                continue
            assert isinstance(transformer, MixtureTransformer)
            weights = _weights_on_values(transformer, inputs[transformer], (0, *cell))
            if transformer.reach == "pooled":
                weights = _unpooled(weights, transformer.options.pool_size, keys, mask)
            kind = "ST" if source == fusion.level else "GT"
            yield Look(kind, fusion.level, source, weights, (height, width))


def _unpooled(weights: Tensor, size: int, keys: Tensor, mask: Tensor | None) -> Tensor:
    """Each cell's weight, shared among the real places that were averaged into it."""
    places = torch.zeros_like(keys[:1, ..., :1], requires_grad=True)
    with torch.enable_grad():
        pooled = masked_pool(places, mask, size)[0][0, ..., 0]
        return torch.autograd.grad(pooled, places, weights)[0][0, ..., 0]


def _encoder_looks(
    encoder: PyramidEncoder, inputs: dict[nn.Module, Any], place: Place, level: int
) -> Iterator[Look]:
    for number, layer in enumerate(encoder.layers, 1):
        attention: Any = layer.attention
        if not (hasattr(attention, "value") and hasattr(attention, "output")):
            name = type(attention).__name__
            raise UsageError(f"{name} cannot be drawn: it has no projections `value` and `output`.")
        layout: TokenLayout = inputs[attention][1]
        row, column = _cell(place, layout.shapes[level])
        before = sum(height * width for height, width in layout.shapes[:level])
        token = before + row * layout.shapes[level][1] + column
        weights = _weights_on_values(attention, inputs[attention], (0, token))
        for source, part in enumerate(layout.split(weights[None])):
            yield Look(f"layer {number}", level, source, part[0], layout.shapes[source])
