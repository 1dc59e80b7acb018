import math
from itertools import product

import pytest
import torch
import torch.nn.functional as F
from models import assert_ignores_padding, pyramid, randomise_zeros

from fpt_mmdet import image_sizes
from fpt_mmdet.errors import UsageError
from fpt_mmdet.layers.encoder import POSITION_ENCODINGS, TokenLayout, layer
from fpt_mmdet.layers.encoder.registries import build
from fpt_mmdet.necks import FPTEncoder
from fpt_mmdet.necks.pyramid_encoder import PyramidEncoder

KINDS = ["global", "window", "sparse", "linear", "downsampled", "deformable"]
VARIANTS = [
    *({"attention": name} for name in KINDS),
    {"attention": {"type": "window", "size": 3, "across_levels": False}},
    {"attention": {"type": "linear", "feature_map": "performer"}},
    {"attention": {"type": "downsampled", "method": "stride"}},
    *({"position": name} for name in ("learned", "conditional", "none")),
    {"level_embedding": False, "norm": "LN", "with_cp": True},
]
SMALL = {"num_layers": 2, "num_heads": 2, "feedforward_channels": 24}
CHANNELS = [8, 12, 16]


@pytest.mark.parametrize("options", VARIANTS, ids=str)
@pytest.mark.parametrize("padded", [(96, 128), (160, 224)])
def test_padding_has_no_effect(device, options, padded):
    module = PyramidEncoder(3, 16, **SMALL, **options)
    assert_ignores_padding(module, [16] * 3, [(96, 75), (41, 128), (5, 7)], padded, device)


@pytest.mark.parametrize("options", [*VARIANTS, {"fpn_levels": 1, "channels": 8}], ids=str)
@pytest.mark.parametrize("autocast", [False, True])
def test_every_parameter_gets_a_finite_gradient(device, options, autocast):
    neck = FPTEncoder(CHANNELS, 16, 4, **SMALL, **options).to(device)
    neck.init_weights()
    inputs = [x.to(device) for x in pyramid((70, 90), CHANNELS, batch=2)]
    with (
        image_sizes([(70, 90), (20, 33)], (70, 90)),
        torch.autocast(device, torch.bfloat16, autocast),
    ):
        outs = neck(inputs)
    sum((x * torch.randn_like(x)).sum() for x in outs).backward()
    assert [
        n for n, p in neck.named_parameters() if not (p.grad.any() and p.grad.isfinite().all())
    ] == []


@pytest.mark.parametrize("attention", [*KINDS, {"type": "window", "across_levels": False}], ids=str)
def test_a_change_on_one_level_reaches_the_others(attention):
    neck = randomise_zeros(FPTEncoder(CHANNELS, 16, 3, attention=attention, **SMALL)).eval()
    inputs = pyramid((70, 90), CHANNELS)
    before = neck(inputs)
    for changed in range(3):
        after = neck([torch.randn_like(x) if i == changed else x for i, x in enumerate(inputs)])
        moved = [bool((a - b).abs().max() > 1e-3) for a, b in zip(after, before, strict=True)]
        assert moved == [attention in KINDS or level == changed for level in range(3)]


def codes(name, shapes, **options):
    module = build(POSITION_ENCODINGS, {"type": name, **options}, channels=8)
    maps = [torch.zeros(1, *shape, 8) for shape in shapes]
    layout = TokenLayout(maps, [1, 2], [None, None])
    return module, layout, [module(x, level, layout)[0] for level, x in enumerate(maps)]


def test_sine_codes_are_those_of_the_place_in_the_image():
    _, _, levels = codes("sine", [(5, 8), (3, 4)])
    for ratio, level in zip((1, 2), levels, strict=True):
        for y, x in product(*map(range, level.shape[:2])):
            expected = [
                wave((place + 0.5) * ratio * frequency)
                for place in (y, x)
                for wave in (math.sin, math.cos)
                for frequency in (1, 0.01)
            ]
            torch.testing.assert_close(level[y, x], torch.tensor(expected))


@pytest.mark.parametrize("size", [(4, 10), (14, 6)])
def test_the_learned_table_is_resized_to_the_image(size):
    module, _, levels = codes("learned", [size, (size[0] // 2, size[1] // 2)], size=5)
    for level in levels:
        expected = F.interpolate(module.table.movedim(2, 0)[None], level.shape[:2], mode="bilinear")
        torch.testing.assert_close(level, expected[0].movedim(0, 2))


def test_conditional_codes_are_a_zero_padded_depthwise_convolution():
    module, layout, _ = codes("conditional", [(3, 5), (2, 3)])
    tokens, kernel = torch.randn(1, 3, 5, 8), module.conv.weight[:, 0]
    expected = tokens[0] + module.conv.bias
    for y, x, i, j in product(range(3), range(5), range(3), range(3)):
        if 0 <= y + i - 1 < 3 and 0 <= x + j - 1 < 5:
            expected[y, x] += kernel[:, i, j] * tokens[0, y + i - 1, x + j - 1]
    torch.testing.assert_close(module(tokens, 0, layout)[0], expected)


@pytest.mark.parametrize("position", ["none", None, "sine"])
@pytest.mark.parametrize("level_embedding", [False, True])
def test_equal_tokens_differ_only_by_position_and_level(position, level_embedding):
    module = PyramidEncoder(2, 8, "global", position, level_embedding, norm=None, **SMALL).eval()
    token = torch.randn(1, 8, 1, 1)
    fine, coarse = module([token.expand(1, 8, 4, 6), token.expand(1, 8, 2, 3)])
    placed = position == "sine"
    assert torch.allclose(fine[..., 0, 0], fine[..., 3, 4], atol=1e-5) != placed
    assert torch.allclose(fine[..., 0, 0], coarse[..., 0, 0], atol=1e-5) != (
        placed or level_embedding
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"attention": "swin"}, "attention.type must be one of .*'window'"),
        ({"attention": {"size": 2}}, "attention.type must be one of"),
        ({"attention": {"type": "window", "sise": 2}}, "no option 'sise'. Did you mean 'size'"),
        ({"attention": {"type": "sparse", "square_size": 4}}, "square_size must be an odd"),
        ({"position": "cosine"}, "position.type must be one of .* Did you mean 'sine'"),
        ({"num_heads": 3}, "num_heads must divide the 16 channels"),
        ({"dropout": 1}, "dropout must be a number from 0 to below 1"),
        ({"fpn_levels": 3}, "fpn_levels must be one of 0, 1, 2"),
        ({"num_layer": 2}, "FPTEncoder has no option 'num_layer'. Did you mean 'num_layers'"),
    ],
)
def test_bad_options_are_refused_at_construction(options, message):
    with pytest.raises(UsageError, match=message):
        FPTEncoder(CHANNELS, 16, 3, **options)


def test_taking_tokens_in_chunks_changes_nothing(monkeypatch):
    neck, inputs = FPTEncoder(CHANNELS, 16, 3, **SMALL).eval(), pyramid((70, 90), CHANNELS, batch=2)
    whole = neck(inputs)
    monkeypatch.setattr(layer, "CPU_CHUNK", 999)
    torch.testing.assert_close(neck(inputs), whole)
