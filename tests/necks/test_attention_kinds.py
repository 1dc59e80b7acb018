"""Each kind against a dense computation of its rule."""

import pytest
import torch
import torch.nn.functional as F
from comparing import assert_same_function
from mmcv.ops import MultiScaleDeformableAttention
from mmcv.ops import multi_scale_deform_attn as mmcv_module
from models import randomise_zeros
from torch import nn

from fpt_mmdet.layers.encoder import ATTENTION_KINDS, TokenLayout
from fpt_mmdet.layers.encoder.registries import build
from fpt_mmdet.necks.pyramid_encoder import PyramidEncoder

SHAPES, RATIOS = [(11, 18), (6, 9), (3, 5)], [1, 2, 4]
REAL = [[(11, 18), (6, 9), (3, 5)], [(7, 10), (4, 5), (2, 3)]]  # of each image, when padded
CHANNELS, HEADS = 12, 3
# Each token's level, row and column.
LEVEL, ROW, COLUMN = torch.tensor(
    [(i, y, x) for i, (h, w) in enumerate(SHAPES) for y in range(h) for x in range(w)]
).T


@pytest.fixture(params=[False, True], ids=["whole", "padded"])
def layout(request):
    masks = [torch.zeros(2, *shape, dtype=torch.bool) for shape in SHAPES]
    for image, sizes in enumerate(REAL):
        for mask, (height, width) in zip(masks, sizes, strict=True):
            mask[image, :height, :width] = True
    maps = [torch.empty(2, *shape, CHANNELS) for shape in SHAPES]
    return TokenLayout(maps, RATIOS, masks if request.param else [None] * 3)


def real_tokens(layout):
    return torch.ones(2, len(LEVEL), dtype=torch.bool) if layout.mask is None else layout.mask


def kind(name, layer=0, **options):
    context = {"channels": CHANNELS, "num_heads": HEADS, "num_levels": 3, "layer": layer}
    return build(ATTENTION_KINDS, {"type": name, **options}, **context)


def masked_global(q, k, v, allowed):
    scores = torch.einsum("bihd,bjhd->bhij", q, k) / q.shape[-1] ** 0.5
    return torch.einsum(
        "bhij,bjhd->bihd", scores.masked_fill(~allowed[:, None], -1e9).softmax(-1), v
    )


def assert_attends_like(module, plain, layout):
    real = real_tokens(layout)[..., None, None]
    inputs = torch.randn(3, 2, len(LEVEL), HEADS, CHANNELS // HEADS).unbind()
    assert_same_function(
        lambda *x: module.attend(*x, layout) * real, lambda *x: plain(*x) * real, inputs
    )


def with_averages(x, groups):
    """The mean of each group [B, G, N] of tokens."""
    return torch.einsum("bgn,bnhd->bghd", (groups / groups.sum(-1, True).clamp(min=1)).to(x), x)


@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_global_equals_torchs_encoder(layout, activation):
    layer = nn.TransformerEncoderLayer(CHANNELS, HEADS, 20, 0, activation, batch_first=True)
    theirs = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False).double()
    for parameter in theirs.parameters():
        nn.init.normal_(parameter, std=0.4)
    options = {"num_heads": HEADS, "feedforward_channels": 20, "dropout": 0, "num_layers": 2}
    ours = PyramidEncoder(
        3, CHANNELS, "global", "none", False, activation=activation, norm=None, **options
    )
    for mine, other in zip(ours.layers, theirs.layers, strict=True):
        weights, biases = (
            other.self_attn.in_proj_weight.chunk(3),
            other.self_attn.in_proj_bias.chunk(3),
        )
        mine.attention.query.load_state_dict({"weight": weights[0], "bias": biases[0]})
        mine.attention.key.load_state_dict({"weight": weights[1]})
        mine.attention.value.load_state_dict({"weight": weights[2], "bias": biases[2]})
        for to, source in [
            (mine.attention.output, other.self_attn.out_proj),
            (mine.feed_forward[0], other.linear1),
            (mine.feed_forward[3], other.linear2),
            (mine.attention_norm, other.norm1),
            (mine.feed_forward_norm, other.norm2),
        ]:
            to.load_state_dict(source.state_dict())
    real = real_tokens(layout)

    def fast(tokens):
        outs = ours([level.movedim(3, 1) for level in layout.split(tokens)], layout.masks)
        return layout.join([out.movedim(1, 3) for out in outs])

    def plain(tokens):
        return theirs(tokens, src_key_padding_mask=~real) * real[..., None]

    assert_same_function(fast, plain, [torch.randn(2, len(LEVEL), CHANNELS)])


@pytest.mark.parametrize("across_levels", [True, False])
@pytest.mark.parametrize(("size", "layer"), [(2, 0), (2, 1), (3, 1), (8, 0)])
def test_window_equals_global_under_its_mask(layout, across_levels, size, layer):
    zoom = 4 // torch.tensor(RATIOS)[LEVEL] if across_levels else 1
    shift = size // 2 * (layer % 2)
    region = torch.stack([(ROW // zoom + shift) // size, (COLUMN // zoom + shift) // size])
    region = region if across_levels else torch.cat([region, LEVEL[None]])
    allowed = (region[:, None] == region[..., None]).all(0) & real_tokens(layout)[:, None]
    module = kind("window", layer, size=size, across_levels=across_levels)
    assert_attends_like(module, lambda *x: masked_global(*x, allowed), layout)


@pytest.mark.parametrize(("square_size", "grid"), [(3, 2), (5, 4)])
def test_sparse_equals_global_under_its_mask(layout, square_size, grid):
    real = real_tokens(layout)
    sizes = torch.tensor(REAL if layout.mask is not None else [SHAPES] * 2)[:, LEVEL]
    cell = (LEVEL * grid + ROW * grid // sizes[..., 0]) * grid + COLUMN * grid // sizes[..., 1]
    groups = (cell[:, None] == torch.arange(3 * grid**2)[:, None]) & real[:, None]
    distance = torch.maximum((ROW[:, None] - ROW).abs(), (COLUMN[:, None] - COLUMN).abs())
    near = (distance <= square_size // 2) & (LEVEL[:, None] == LEVEL) & real[:, None]
    allowed = torch.cat([near, groups.any(-1)[:, None].expand(-1, len(LEVEL), -1)], -1)

    def plain(q, k, v):
        k, v = (torch.cat([x, with_averages(x, groups)], 1) for x in (k, v))
        return masked_global(q, k, v, allowed)

    assert_attends_like(kind("sparse", square_size=square_size, grid=grid), plain, layout)


@pytest.mark.parametrize("method", ["average", "stride"])
@pytest.mark.parametrize("ratio", [1, 4])
def test_downsampled_equals_global_on_its_cells(layout, method, ratio):
    """At ratio 1 each cell is one token, so that this is global attention itself."""
    cell = (LEVEL * 100 + ROW // ratio) * 100 + COLUMN // ratio
    groups = (cell == cell.unique()[:, None]) & real_tokens(layout)[:, None]
    if method == "stride":
        groups = groups & (ROW % ratio == 0) & (COLUMN % ratio == 0)

    def plain(q, k, v):
        k, v = with_averages(k, groups), with_averages(v, groups)
        return masked_global(q, k, v, groups.any(-1)[:, None])

    assert_attends_like(kind("downsampled", ratio=ratio, method=method), plain, layout)


@pytest.mark.parametrize("feature_map", ["elu", "performer"])
def test_linear_equals_its_quadratic_form(layout, feature_map):
    module = kind("linear", feature_map=feature_map)

    def features(x):
        if feature_map == "elu":
            return F.elu(x) + 1
        x = x / x.shape[-1] ** 0.25
        return (x @ module.directions.double().T - x.square().sum(-1, keepdim=True) / 2).exp()

    def plain(q, k, v):
        scores = torch.einsum("bihf,bjhf->bhij", features(q), features(k))
        scores = scores * real_tokens(layout)[:, None, None]
        return torch.einsum("bhij,bjhd->bihd", scores / scores.sum(-1, keepdim=True), v)

    assert_attends_like(module, plain, layout)


def test_the_performer_approaches_a_softmax(layout):
    q, k, v = 0.5 * torch.randn(3, 2, len(LEVEL), HEADS, CHANNELS // HEADS)
    exact = masked_global(q, k, v, real_tokens(layout)[:, None])
    errors = [
        (kind("linear", feature_map="performer", features=n).attend(q, k, v, layout) - exact).norm()
        for n in (16, 16384)
    ]
    assert errors[1] < min(0.1 * exact.norm(), errors[0] / 3)


def test_deformable_equals_mmcvs_module(layout, monkeypatch):
    name = "multi_scale_deformable_attn_pytorch"
    monkeypatch.setattr(mmcv_module, name, getattr(mmcv_module, name).__wrapped__)
    ours = randomise_zeros(kind("deformable"))
    theirs = MultiScaleDeformableAttention(CHANNELS, HEADS, 3, dropout=0, batch_first=True).double()
    torch.testing.assert_close(ours.offsets.bias.double(), theirs.sampling_offsets.bias)
    for source, to in [
        (ours.offsets, theirs.sampling_offsets),
        (ours.weights, theirs.attention_weights),
        (ours.value, theirs.value_proj),
        (ours.output, theirs.output_proj),
    ]:
        to.load_state_dict(source.state_dict())
    shapes, ratios = torch.tensor(SHAPES), torch.tensor(RATIOS)
    places = (torch.stack([COLUMN, ROW], -1).double() + 0.5) * ratios[LEVEL, None]
    points = (places[:, None] / (shapes.flip(-1) * ratios[:, None])).expand(2, -1, -1, -1)

    def plain(tokens):
        where = {"reference_points": points, "spatial_shapes": shapes}
        return theirs(tokens, key_padding_mask=~real_tokens(layout), **where) - tokens

    assert_same_function(lambda x: ours(x, layout), plain, [torch.randn(2, len(LEVEL), CHANNELS)])
