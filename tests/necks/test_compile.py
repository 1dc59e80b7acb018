import pytest
import torch
from models import pyramid, randomise_zeros

from fpt_mmdet import image_sizes
from fpt_mmdet.necks import FPT, FPTEncoder

CHANNELS, STRIDES = [8, 12], (16, 32)
SMALL = {"num_layers": 1, "num_heads": 2, "feedforward_channels": 24, "dropout": 0}
PAPER = {"pyramid": "lateral", "channels": None, "fusion": "concat", "norm": "BN"}
NECKS = {
    "fpt": (FPT, {"channels": 8}),
    "fpt-paper": (FPT, {**PAPER, "st": {"attention": "global"}, "drop_block": {}}),
    "fpt pooled": (FPT, {"channels": 8, "gt": {"attention": "pooled"}, "with_cp": True}),
    "global": (FPTEncoder, {**SMALL, "attention": "global", "position": "learned"}),
    "window": (FPTEncoder, {**SMALL, "attention": "window", "position": "conditional"}),
    **{
        kind: (FPTEncoder, {**SMALL, "attention": kind})
        for kind in ("sparse", "linear", "downsampled", "deformable")
    },
}
# As COCO's batches come: padded to a multiple of 32, in either orientation.
SIZES = [(800, 1088), (1344, 736), (608, 928), (864, 864)]


def step(neck, size, device):
    torch.manual_seed(0)
    inputs = [x.to(device).requires_grad_() for x in pyramid(size, CHANNELS, 2, STRIDES)]
    with image_sizes([(size[0] - 5, size[1] - 70), (size[0] // 2, size[1])], size):
        outs = neck(inputs)
    return [*outs, *torch.autograd.grad(sum(x.sin().sum() for x in outs), inputs)]


@pytest.mark.parametrize("name", NECKS)
def test_a_neck_compiles_whole_and_once(device, name):
    torch.compiler.reset()
    kind, options = NECKS[name]
    neck = randomise_zeros(kind(CHANNELS, 16, 3, **options)).to(device)
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(neck, backend=backend, fullgraph=True, dynamic=True)
    step(compiled, SIZES[0], device)
    with torch.compiler.set_stance("fail_on_recompile"):
        for size in SIZES[1:]:
            actual = step(compiled, size, device)
    torch.testing.assert_close(actual, step(neck, size, device), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", NECKS)
def test_a_neck_reads_nothing_back_from_its_device(name):
    """Tensors on the meta device have no values, so any such read raises."""
    kind, options = NECKS[name]
    outs = step(kind(CHANNELS, 16, 3, **options).to("meta"), SIZES[0], "meta")
    assert outs[0].shape == (2, 16, 50, 68)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", NECKS)
def test_a_neck_never_waits_for_cuda(name):
    kind, options = NECKS[name]
    neck = kind(CHANNELS, 16, 3, **options).cuda()
    inputs = [x.cuda() for x in pyramid(SIZES[0], CHANNELS, 2, STRIDES)]
    torch.cuda.set_sync_debug_mode("error")
    try:
        with image_sizes([(700, 900), SIZES[0]], SIZES[0]):
            loss = sum(x.sum() for x in neck(inputs))
        loss.backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()
