import pytest
import torch
import torch.nn.functional as F
from mmdet.models.necks import FPN
from mmdet.registry import MODELS
from models import assert_ignores_padding, pyramid, randomise_zeros

from fpt_mmdet.errors import UsageError
from fpt_mmdet.layers.basic import DropBlock
from fpt_mmdet.layers.options import GroundingOptions
from fpt_mmdet.layers.transformers import MixtureTransformer, RenderingTransformer
from fpt_mmdet.necks import FPT, FPTEncoder, PyramidTransformer

CHANNELS = [8, 12, 16, 20]
PAPER = {
    "channels": None,
    "st": {"attention": "global"},
    "gt": {"attention": "global"},
    "fusion": "concat",
    "norm": "BN",
    "drop_block": {},
}
SETTINGS = {
    "default": {"channels": 8},
    "paper": PAPER,
    "pooled": {"channels": 8, "st": {"attention": "pooled"}, "gt": {"attention": "pooled"}},
    "zero edges": {"channels": 8, "gt": {"attention": "local", "edge": "zeros", "mix": "queries"}},
    "group norm": {"channels": 8, "norm": "GN", "st": {"parts": 1}},
    "st only": {"channels": 8, "gt": None, "rt": None},
    "gt only": {"channels": 8, "st": None, "rt": None},
    "rt only": {"channels": 8, "st": None, "gt": None},
}
FPN_ARGUMENTS = [
    {"num_outs": 4},
    {"num_outs": 6},
    {"num_outs": 5, "start_level": 1, "add_extra_convs": "on_input"},
    {"num_outs": 5, "start_level": 1, "add_extra_convs": "on_lateral"},
    {"num_outs": 6, "add_extra_convs": "on_output", "relu_before_extra_convs": True},
    {"num_outs": 2, "start_level": 1, "end_level": 2, "norm_cfg": {"type": "GN", "num_groups": 2}},
    {"num_outs": 1, "start_level": 3},
]


@pytest.mark.parametrize("arguments", FPN_ARGUMENTS)
@pytest.mark.parametrize("initialise", [False, True])
def test_default_starts_as_fpn(arguments, initialise):
    fpn, fpt = FPN(CHANNELS, 16, **arguments), FPT(CHANNELS, 16, **arguments)
    if initialise:
        fpt.init_weights()
    outcome = fpt.load_state_dict(fpn.state_dict(), strict=False)
    assert not outcome.unexpected_keys
    inputs = pyramid((100, 167), CHANNELS)
    torch.testing.assert_close(fpt(inputs), fpn(inputs), rtol=0, atol=0)


@pytest.mark.parametrize("arguments", FPN_ARGUMENTS)
@pytest.mark.parametrize(
    ("neck", "options"),
    [(FPT, {"pyramid": "lateral", **PAPER}), (FPTEncoder, {}), (FPTEncoder, {"channels": 8})],
)
@pytest.mark.parametrize("size", [(100, 167), (9, 20)])
def test_training_on_one_odd_image_gives_fpns_shapes(arguments, neck, options, size):
    if size == (9, 20) and "norm_cfg" in arguments:
        size = (40, 20)
    inputs = pyramid(size, CHANNELS)
    outs = neck(CHANNELS, 16, **arguments, **options)(inputs)
    assert [x.shape for x in outs] == [x.shape for x in FPN(CHANNELS, 16, **arguments)(inputs)]
    assert all(x.isfinite().all() and x.is_contiguous() for x in outs)


@pytest.mark.parametrize("setting", SETTINGS)
def test_every_parameter_gets_a_gradient(setting):
    neck = randomise_zeros(FPT(CHANNELS, 16, 5, **SETTINGS[setting]))
    outs = neck(pyramid((200, 170), CHANNELS, batch=2))
    sum((x * torch.randn_like(x)).sum() for x in outs).backward()
    assert [name for name, p in neck.named_parameters() if p.grad is None or not p.grad.any()] == []


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("padded", [(96, 128), (160, 224)])
def test_padding_has_no_effect(device, setting, padded):
    module = PyramidTransformer(CHANNELS, **SETTINGS[setting])
    assert_ignores_padding(module, CHANNELS, [(96, 75), (41, 128), (5, 7)], padded, device)


@pytest.mark.parametrize(
    ("kept", "reaches"),
    [("st", lambda q, k: q == k), ("gt", lambda q, k: q < k), ("rt", lambda q, k: q > k)],
)
def test_each_transformer_joins_its_own_pairs_of_levels(kept, reaches):
    parts = {name: {} if name == kept else None for name in ("st", "gt", "rt")}
    module = randomise_zeros(PyramidTransformer(CHANNELS, channels=8, **parts))
    assert all(f".{kept}" in name for name in module.state_dict() if "transformers" in name)
    inputs = [x.requires_grad_() for x in pyramid((64, 96), CHANNELS)]
    for query, out in enumerate(module(inputs)):
        grads = torch.autograd.grad(
            out.square().sum(), inputs, retain_graph=True, allow_unused=True
        )
        for key, grad in enumerate(grads):
            assert (grad is not None and bool(grad.any())) == (query == key or reaches(query, key))


def test_grounding_is_the_papers_equation():
    layer = MixtureTransformer(8, 6, GroundingOptions(scale=1), "global", stride=2)
    fine, coarse = torch.randn(1, 5, 3, 8), torch.randn(1, 3, 2, 6)
    q = layer.query(fine).reshape(15, 4, 2)
    k, v = layer.key(coarse).reshape(6, 4, 2), layer.value(coarse).reshape(6, 8)
    pi = (layer.mix.weight @ k.flatten(1).mean(0)).softmax(0)
    expected = sum(pi[n] * (-(torch.cdist(q[:, n], k[:, n]) ** 2)).softmax(1) @ v for n in range(4))
    torch.testing.assert_close(layer(fine, coarse, None, None).view(15, 8), expected)


def test_rendering_is_the_papers_equation():
    layer = RenderingTransformer(8, 6, 3, stride=4)
    coarse, fine = torch.randn(1, 3, 2, 8), torch.randn(1, 9, 7, 6)

    def conv(module, x, stride=1):
        return F.conv2d(x, module.weight, stride=stride, padding=module.weight.shape[-1] // 2)

    w = layer.key(fine).mean((1, 2))[..., None, None]
    q, v = conv(layer.query, coarse.movedim(3, 1)), conv(layer.value, fine.movedim(3, 1))
    down = conv(layer.downsample[1], conv(layer.downsample[0], v, 2), 2)
    expected = conv(layer.merge, conv(layer.refine, q * w) + down)
    torch.testing.assert_close(layer(coarse, fine, None, None).movedim(3, 1), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("setting", ["default", "paper"])
def test_autocast_stays_near_float32(device, dtype, setting):
    neck = randomise_zeros(FPT(CHANNELS, 16, 5, **SETTINGS[setting])).to(device).eval()
    inputs = [x.to(device) for x in pyramid((70, 90), CHANNELS)]
    with torch.autocast(device, dtype):
        outs = neck(inputs)
    for actual, expected in zip(outs, neck(inputs), strict=True):
        assert (actual - expected).norm() < 0.05 * expected.norm()


def test_checkpointing_gives_the_same_gradients():
    grads = []
    for with_cp in (False, True):
        torch.manual_seed(0)
        neck = randomise_zeros(FPT(CHANNELS, 16, 4, channels=8, drop_block={}, with_cp=with_cp))
        sum(x.square().sum() for x in neck(pyramid((64, 50), CHANNELS))).backward()
        grads.append([p.grad for p in neck.parameters()])
    torch.testing.assert_close(*grads)


def test_it_follows_another_neck_and_passes_extra_levels_through():
    first = {"type": "PAFPN", "in_channels": CHANNELS, "out_channels": 16, "num_outs": 5}
    necks = randomise_zeros(
        MODELS.build([first, {"type": "PyramidTransformer", "in_channels": [16] * 4}])
    )
    inputs = pyramid((64, 96), CHANNELS)
    same = [torch.equal(a, b) for a, b in zip(necks[0](inputs), necks(inputs), strict=True)]
    assert same == [False, False, False, False, True]


def test_levels_of_one_size_need_their_strides():
    inputs = pyramid((72, 56), CHANNELS[:3], strides=(8, 8, 8))
    module = PyramidTransformer(CHANNELS[:3], strides=[8, 8, 8], gt={"attention": "local"})
    assert [x.shape for x in module(inputs)] == [x.shape for x in inputs]
    with pytest.raises(UsageError, match="as `strides`"):
        PyramidTransformer(CHANNELS[:3])(inputs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rtt": None}, "FPT has no option 'rtt'. Did you mean 'rt'"),
        ({"st": {"part": 2}}, "st has no option 'part'. Did you mean 'parts'"),
        ({"gt": {"attention": "sparse"}}, "gt.attention must be one of 'auto', 'global', 'pooled'"),
        ({"gt": {"parts": 3}}, r"gt.parts must divide the 64 channels, so be one of \[1, 2, 4"),
        ({"gt": {"square_size": 4}}, "gt.square_size must be an odd positive integer"),
        ({"gt": {"pairs": {"1-0": "local"}}}, "gt.pairs must be one of '0-1'"),
        ({"st": False}, "st must be a dict of options, or None"),
        ({"norm": "IN"}, "norm must be one of 'LN'"),
        ({"pyramid": "bfp"}, "pyramid must be one of 'fpn', 'lateral'"),
        ({"drop_block": {"keep_prob": 0}}, "drop_block.keep_prob must be a number above 0"),
        ({"strides": [4, 8, 12, 32]}, "power of two"),
        ({"start_level": 4}, "start_level must be one of 0, 1, 2, 3"),
    ],
)
def test_bad_options_are_refused_at_construction(options, message):
    with pytest.raises(UsageError, match=message):
        FPT(CHANNELS, 16, 5, **options)


def test_drop_block_zeroes_squares_and_keeps_the_mean():
    x = torch.ones(2, 40, 50, 8, dtype=torch.float16)
    drop = DropBlock(block_size=5, keep_prob=0.9)
    out = drop(x).float()
    dropped = (out == 0).movedim(3, 1).float()
    centres = -F.max_pool2d(-dropped, 5, 1)
    assert torch.equal(F.max_pool2d(F.pad(centres, (4,) * 4), 5, 1), dropped)
    assert dropped.mean() == pytest.approx(0.1, abs=0.03) and out.mean() == pytest.approx(
        1, abs=1e-2
    )
    assert drop.eval()(x) is x
