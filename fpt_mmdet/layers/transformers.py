"""FPT's transformers. Each takes a query level and a source level, and returns the query's size.

The levels are zero in their padding, and projections without a bias keep them so.
"""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops import local_attention, masked_mean, masked_pool, mixture_attention
from ..ops.masking import mean_of_zeroed
from .basic import MaskedConv, to_nchw, to_nhwc
from .options import SelfOptions


class MixtureTransformer(nn.Module):
    """ST when the source is the query's own level, GT when it is coarser, and LGT when also local.

        out_i = sum_n pi_n sum_j softmax_j(s(q_in, k_jn)) v_j,    pi = softmax(W mean_j k_j)

    Args:
        reach: 'global', 'pooled' or 'local'.
        stride: The source's stride over the query's.
    """

    def __init__(
        self,
        query_channels: int,
        source_channels: int,
        options: SelfOptions,
        reach: str,
        stride: int,
    ) -> None:
        super().__init__()
        self.options, self.reach, self.stride = options, reach, stride
        self.query = MaskedConv(query_channels, query_channels, bias=True)
        # A bias on k would cancel in the softmax, and one on v in the fusion's own.
        self.key = MaskedConv(source_channels, query_channels)
        self.value = MaskedConv(source_channels, query_channels)
        learned = options.parts > 1 and options.mix != "constant"
        self.mix = nn.Linear(query_channels, options.parts, bias=False) if learned else None

    def extra_repr(self) -> str:
        return f"{self.reach}, {self.options.similarity}, parts={self.options.parts}"

    def forward(
        self, query: Tensor, source: Tensor, query_mask: Tensor | None, source_mask: Tensor | None
    ) -> Tensor:
        options = self.options
        if self.reach == "pooled":
            source, source_mask = masked_pool(source, source_mask, options.pool_size)
        q, k, v = self.query(query), self.key(source), self.value(source)

        if self.mix is None:
            pi = q.new_full((q.shape[0], options.parts), 1 / options.parts)
        else:
            summary = (
                mean_of_zeroed(k, source_mask)
                if options.mix == "keys"
                else masked_mean(q, query_mask)
            )
            pi = self.mix(summary).softmax(-1)

        if self.reach == "local":
            return local_attention(
                q,
                k,
                v,
                pi,
                window=options.square_size,
                stride=self.stride,
                similarity=options.similarity,
                scale=options.scale,
                key_mask=source_mask,
                edge=options.edge,
                backend=None if options.backend == "sdpa" else options.backend,  # global only
            )
        return mixture_attention(
            q.flatten(1, 2),
            k.flatten(1, 2),
            v.flatten(1, 2),
            pi,
            similarity=options.similarity,
            scale=options.scale,
            key_mask=None if source_mask is None else source_mask.flatten(1),
            backend=options.backend,
        ).view(q.shape)


class RenderingTransformer(nn.Module):
    """RT: a finer source level renders its detail into a coarser query level.

        w = mean(K),    out = conv(conv(Q * w) + strided conv(V))

    Args:
        stride: The query's stride over the source's, a power of two.
    """

    def __init__(
        self, query_channels: int, source_channels: int, kernel_size: int, stride: int
    ) -> None:
        super().__init__()
        channels = query_channels
        self.query = MaskedConv(channels, channels)
        self.key = nn.Linear(source_channels, channels)
        self.value = MaskedConv(source_channels, channels)
        self.refine = MaskedConv(channels, channels, kernel_size)
        steps = [2] * (stride.bit_length() - 1) or [1]
        self.downsample = nn.ModuleList(
            MaskedConv(channels, channels, kernel_size, stride=step) for step in steps
        )
        self.merge = MaskedConv(channels, channels, kernel_size)

    def channel_weights(self, source: Tensor, mask: Tensor | None) -> Tensor:
        return self.key(mean_of_zeroed(source, mask))  # which is the mean of K

    def forward(
        self, query: Tensor, source: Tensor, query_mask: Tensor | None, source_mask: Tensor | None
    ) -> Tensor:
        w = self.channel_weights(source, source_mask)
        attended = self.refine(self.query(query) * w[:, None, None])

        # V's projection and the first convolution are both linear, so they make one convolution.
        first, *others = cast(list[MaskedConv], self.downsample)
        kernel = torch.einsum("oiyx,ic->ocyx", first.weight, self.value.weight.flatten(1))
        v = to_nhwc(F.conv2d(to_nchw(source), kernel, None, first.stride, first.padding))
        for conv in others:
            source_mask = None if source_mask is None else source_mask[:, ::2, ::2]
            v = conv(v, source_mask)
        if v.shape != attended.shape:  # some backbones round an odd size down, not up
            v = F.pad(v, (0, 0, 0, query.shape[2] - v.shape[2], 0, query.shape[1] - v.shape[1]))
        return self.merge(attended + v, query_mask)
