"""A training step of the encoder on C3-C5, for each attention kind and for torch's own layers.

All have the reference setting but for one layer in place of four: the full attention matrix of one
takes 5.5 GB, and its training step holds three.
"""

from typing import Any

import torch
from torch import Tensor, nn

from fpt_mmdet.necks import FPTEncoder

from .measuring import DEVICE, Work, forward_or_step, measure, ratio, save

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
    neck.to(DEVICE)
    return forward_or_step(lambda *levels: neck(levels), inputs, step=True)


def main() -> None:
    square = {
        kind: measure(training_step, kind, 800, 800, repeats=2)
        for kind in ("global", "nn.TransformerEncoder", "nn.MultiheadAttention")
    }
    square["global without oneDNN"] = measure(
        training_step, "global", 800, 800, repeats=2, onednn=False
    )
    kinds = ("global", *LINEAR_KINDS, "downsampled")
    wide = {kind: measure(training_step, kind, 800, 1344, repeats=2) for kind in kinds}
    large = {kind: measure(training_step, kind, 1600, 2688, repeats=2) for kind in LINEAR_KINDS}

    pairs = {
        **{f"800x800: {k} / global": (square[k], square["global"]) for k in list(square)[1:]},
        **{f"800x1344: global / {k}": (wide["global"], wide[k]) for k in kinds[1:]},
        **{f"{k}: 1600x2688 / 800x1344": (large[k], wide[k]) for k in LINEAR_KINDS},
    }
    ratios = {
        name: {key: ratio(*pair, key) for key in ("seconds", "extra_mb")}
        for name, pair in pairs.items()
    }
    results = {"800x800": square, "800x1344": wide, "1600x2688": large}
    save("encoder", {"results": results, "ratios": ratios})


if __name__ == "__main__":
    main()
