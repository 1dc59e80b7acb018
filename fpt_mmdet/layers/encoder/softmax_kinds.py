"""The attention kinds that differ only in which keys a token's softmax runs over."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from ...errors import check_choice, check_count
from ...ops import local_attention, masked_grid_pool, masked_pool, multi_head_attention
from ...ops.heads import batch_to_heads, for_each_head, heads_to_batch
from ...ops.masking import cells_for
from .attention import ProjectedAttention
from .layout import TokenLayout
from .registries import ATTENTION_KINDS

Reduce = Callable[[Tensor, Tensor | None], tuple[Tensor, Tensor | None]]


@ATTENTION_KINDS.register_module("global")
class GlobalAttention(ProjectedAttention):
    """Every token of every level."""

    def attend(self, q: Tensor, k: Tensor, v: Tensor, layout: TokenLayout) -> Tensor:
        return multi_head_attention(q, k, v, layout.mask)


@ATTENTION_KINDS.register_module("window")
class WindowAttention(ProjectedAttention):
    """One square region of the image, on all levels.

    Args:
        size: A region's side, in cells of the coarsest level.
        shift: Move the regions by half their side in every second layer.
        across_levels: With False, a window is `size` cells of one level, as in Swin.
    """

    def __init__(
        self,
        channels: int,
        num_heads: int,
        layer: int,
        size: int = 4,
        shift: bool = True,
        across_levels: bool = True,
    ) -> None:
        super().__init__(channels, num_heads)
        check_count("attention.size", size)
        check_choice("attention.shift", shift, (True, False))
        check_choice("attention.across_levels", across_levels, (True, False))
        self.size, self.across_levels = size, across_levels
        self.offset = size // 2 if shift and layer % 2 else 0

    def attend(self, q: Tensor, k: Tensor, v: Tensor, layout: TokenLayout) -> Tensor:
        batch, count = q.shape[:2]
        members = self._members(layout, count)
        filled, index = members < count, members.clamp(max=count - 1).flatten()
        real = filled.expand(batch, -1, -1)
        if layout.mask is not None:
            real = real & layout.mask[:, index].view_as(real)

        def by_window(x: Tensor) -> Tensor:
            return x.index_select(1, index).view(-1, members.shape[1], *x.shape[2:])

        out = multi_head_attention(by_window(q), by_window(k), by_window(v), real.flatten(0, 1))
        # Each token has one slot; the empty ones sort last.
        slots = members.flatten().argsort()[:count]
        return out.reshape(batch, -1, *q.shape[2:]).index_select(1, slots)

    def _members(self, layout: TokenLayout, count: int) -> Tensor:
        """The tokens of each window, [windows, slots]. An empty slot holds `count`."""
        maps = [m[0] for m in layout.split(torch.arange(count, device=layout.device)[None])]
        if not self.across_levels:
            return torch.cat([self._cut([level], [1], count) for level in maps])
        return self._cut(maps, [layout.ratios[-1] // ratio for ratio in layout.ratios], count)

    def _cut(self, maps: Sequence[Tensor], zooms: Sequence[int], empty: int) -> Tensor:
        """Cut maps, of which each has `zoom` cells to one of the windows', at the same places."""
        rows, columns = (
            max(
                cells_for(level.shape[axis] + self.offset * zoom, self.size * zoom)
                for level, zoom in zip(maps, zooms, strict=True)
            )
            for axis in (0, 1)
        )
        windows = []
        for level, zoom in zip(maps, zooms, strict=True):
            side, before = self.size * zoom, self.offset * zoom
            below, right = rows * side - level.shape[0], columns * side - level.shape[1]
            level = F.pad(level - empty, (before, right - before, before, below - before)) + empty
            windows.append(
                level.view(rows, side, columns, side).transpose(1, 2).reshape(-1, side**2)
            )
        return torch.cat(windows, 1)


@ATTENTION_KINDS.register_module("sparse")
class SparseAttention(ProjectedAttention):
    """A token's neighbourhood on its own level, and a few pooled tokens of every level.

    Args:
        square_size: The odd side of the neighbourhood.
        grid: Each level is pooled to `grid` x `grid` tokens, whatever the image's size.
    """

    def __init__(self, channels: int, num_heads: int, square_size: int = 5, grid: int = 4) -> None:
        super().__init__(channels, num_heads)
        check_count("attention.square_size", square_size, odd=True)
        check_count("attention.grid", grid)
        self.square_size, self.grid = square_size, grid

    def attend(self, q: Tensor, k: Tensor, v: Tensor, layout: TokenLayout) -> Tensor:
        heads = self.num_heads
        pooled_k, pooled_v, real = _reduce(k, v, layout, partial(masked_grid_pool, cells=self.grid))
        shared = heads_to_batch(pooled_k), heads_to_batch(pooled_v), for_each_head(real, heads)
        one_part = q.new_ones(q.shape[0] * heads, 1)
        outs = []
        for *maps, mask in zip(*map(layout.split, (q, k, v)), layout.masks, strict=True):
            q_map, k_map, v_map = map(heads_to_batch, maps)
            out = local_attention(
                q_map,
                k_map,
                v_map,
                one_part,
                window=self.square_size,
                key_mask=for_each_head(mask, heads),
                shared=shared,
            )
            outs.append(batch_to_heads(out, heads))
        return layout.join(outs)


@ATTENTION_KINDS.register_module("downsampled")
class DownsampledAttention(ProjectedAttention):
    """One key and value for each `ratio` x `ratio` cell of every level.

    Args:
        method: A cell gives its 'average', or its top left token ('stride').
    """

    def __init__(
        self, channels: int, num_heads: int, ratio: int = 4, method: str = "average"
    ) -> None:
        super().__init__(channels, num_heads)
        check_count("attention.ratio", ratio)
        check_choice("attention.method", method, ("average", "stride"))
        self.ratio, self.method = ratio, method

    def attend(self, q: Tensor, k: Tensor, v: Tensor, layout: TokenLayout) -> Tensor:
        return multi_head_attention(q, *_reduce(k, v, layout, self._downsample))

    def _downsample(self, x: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor | None]:
        step = self.ratio
        if self.method == "average":
            return masked_pool(x, mask, step)
        return x[:, ::step, ::step], None if mask is None else mask[:, ::step, ::step]


def _reduce(
    k: Tensor, v: Tensor, layout: TokenLayout, reduce: Reduce
) -> tuple[Tensor, Tensor, Tensor | None]:
    """A shorter sequence of keys and of values, and its mask, by reducing each level's map."""
    shorter = []
    for x in (k, v):
        levels = zip(layout.split(x.flatten(2)), layout.masks, strict=True)
        maps, masks = zip(*(reduce(level, mask) for level, mask in levels), strict=True)
        shorter.append(layout.join(maps).unflatten(-1, x.shape[2:]))
    return shorter[0], shorter[1], TokenLayout(maps, layout.ratios, masks).mask
