"""The fastest matrix product that torch has on a CPU."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

# Below this many multiplications, setting up oneDNN for a new shape costs more than it saves.
ONEDNN_MIN_WORK = 2**23
# A factor that is smaller or narrower than this is not worth putting into oneDNN's layout once.
PACK_MIN_SIZE, PACK_MIN_SIDE = 2**18, 64
HAS_ONEDNN = torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def prefers_onednn(a: Tensor, columns: int) -> bool:
    """Whether oneDNN should multiply `a` by a matrix with this many columns."""
    return bool(
        HAS_ONEDNN
        and not torch.compiler.is_compiling()
        and torch.backends.mkldnn.enabled
        and a.is_cpu
        and a.dtype == torch.float32
        and a.numel() * columns >= ONEDNN_MIN_WORK
    )


def _onednn_linear(a: Tensor, weight: Any, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(a.contiguous(), weight, bias, "none", [], "")


def product(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """a @ b + bias for two matrices, without autograd.

    torch sends float32 products to MKL, which runs at half of oneDNN's speed on AMD processors.
    oneDNN's is reached only through the operator that `torch.compile` emits.
    """
    if prefers_onednn(a, b.shape[1]):
        # oneDNN has fast kernels for dense operands only, but takes b in either order.
        weight = b.T if b.is_contiguous() else b.T.contiguous()
        return _onednn_linear(a, weight, bias)
    return F.linear(a, b.T, bias)


class Factor:
    """A matrix that many others, of `rows` rows each, are to be multiplied by."""

    def __init__(self, b: Tensor, rows: int) -> None:
        self.b, self.rows, self.packed = b, rows, None
        self.worth_packing = b.numel() >= PACK_MIN_SIZE and min(b.shape) >= PACK_MIN_SIDE

    def times(self, a: Tensor, bias: Tensor | None = None) -> Tensor:
        """a @ b + bias. oneDNN would otherwise put b into its own layout again in every call."""
        if not (self.worth_packing and len(a) == self.rows and prefers_onednn(a, self.b.shape[1])):
            return product(a, self.b, bias)
        if self.packed is None:
            self.packed = torch.ops.mkldnn._reorder_linear_weight(self.b.T.contiguous(), self.rows)
        return _onednn_linear(a, self.packed, bias)
