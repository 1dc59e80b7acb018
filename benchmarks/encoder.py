"""A training step of the encoder on C3-C5, for each attention kind and for torch's own layers.

All have the reference setting but for one layer in place of four: the full attention matrix of one
takes 5.5 GB, and its training step holds three.
"""

from typing import Any

import torch
from mmengine.device import get_device
from torch import Tensor, nn

from fpt_mmdet.experiments.measuring import Work, forward_or_step
from fpt_mmdet.necks import FPTEncoder

from .recording import measure, save, with_memory_kept

BACKBONE = {8: 512, 16: 1024, 32: 2048}  # ResNet-50's channels, by stride
LINEAR_KINDS = ("window", "sparse", "linear", "deformable")


class TorchLayer(nn.Module):
    """torch's encoder layer, on its fused attention or on `nn.MultiheadAttention`'s defaults."""

    def __init__(self, fused: bool) -> None:
        super().__init__()
        layer = nn.TransformerEncoderLayer(256, 8, 1024, dropout=0.1, batch_first=True)
        layer.self_attn.dropout = 0.0  # as in ours; with it, torch leaves its fused path
        self.encoder, self.fused = nn.TransformerEncoder(layer, 1), fused

    def forward(self, x: Tensor, layout: object) -> Tensor:
        if self.fused:
            return self.encoder(x)
        layer: Any = self.encoder.layers[0]
        x = layer.norm1(x + layer.dropout1(layer.self_attn(x, x, x)[0]))
        return layer.norm2(x + layer._ff_block(x))


def training_step(kind: str, height: int, width: int) -> Work:
    theirs = kind.startswith("nn.")
    attention = "global" if theirs else kind
    neck = FPTEncoder(list(BACKBONE.values()), 256, 3, num_layers=1, attention=attention)
    if theirs:
        neck.encoder.layers[0] = TorchLayer(fused=kind == "nn.TransformerEncoder")
    inputs = [torch.randn(1, c, height // s, width // s) for s, c in BACKBONE.items()]
    neck.to(get_device())
    return forward_or_step(lambda *levels: neck(levels), inputs, step=True)


def main() -> None:
    results = {
        f"{kind}/800x800": measure(training_step, kind, 800, 800, repeats=2)
        for kind in ("global", "nn.TransformerEncoder", "nn.MultiheadAttention")
    }
    cases = [(kind, 800, 1344) for kind in ("global", "downsampled")]
    cases += [(kind, 800 * zoom, 1344 * zoom) for kind in LINEAR_KINDS for zoom in (1, 2)]
    for case in cases:
        counts = {"repeats": 1} if case[0] == "global" else {"repeats": 3, "warm_ups": 2}
        results["{}/{}x{}".format(*case)] = measure(
            with_memory_kept, training_step, *case, **counts
        )
    save("encoder", {"results": results})


if __name__ == "__main__":
    main()
