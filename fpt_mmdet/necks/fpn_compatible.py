"""What a neck needs to stand in for FPN: its arguments, parameter names and extra levels."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch.nn.functional as F
from mmdet.models.necks import FPN
from torch import Tensor, nn

from ..errors import UsageError, check_choice, check_count
from ..layers.options import check_names


def option_names(*constructors: Callable[..., Any]) -> list[str]:
    """The names that these constructors take as keywords."""
    parameters = [p for c in constructors for p in inspect.signature(c).parameters.values()]
    named = (p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY))
    return list(dict.fromkeys(name for name in named if name != "self"))


class FPNCompatibleNeck(FPN):
    """FPN with its steps apart, so that a subclass can act between them.

    Args:
        args: FPN's positional arguments.
        options: FPN's keyword arguments, among the subclass's own.
        own_names: The names of the subclass's options.
    """

    def __init__(
        self, args: Sequence[Any], options: Mapping[str, Any], own_names: Collection[str]
    ) -> None:
        fpn_names = option_names(FPN)
        check_names(type(self).__name__, options, list(dict.fromkeys([*fpn_names, *own_names])))
        bound = inspect.signature(FPN).bind(
            *args, **{name: value for name, value in options.items() if name in fpn_names}
        )
        bound.apply_defaults()
        _check_fpn_arguments(**bound.arguments)
        super().__init__(**bound.arguments)
        self.num_levels = len(self.lateral_convs)

    def remove_output_convs(self, first: int = 0) -> None:
        """Drop FPN's 3x3 convolutions from level `first` on. The extra levels' keep their names."""
        for level in range(first, self.num_levels):
            self.fpn_convs[level] = nn.Identity()

    def backbone_levels(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        widths = [x.shape[1] for x in inputs]
        used = slice(self.start_level, self.backbone_end_level)
        if len(widths) != len(self.in_channels) or widths[used] != self.in_channels[used]:
            raise UsageError(f"in_channels is {self.in_channels}, but the backbone gives {widths}.")
        return inputs[used]

    def laterals(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return [conv(x) for conv, x in zip(self.lateral_convs, inputs, strict=True)]

    def pyramid_then(
        self,
        transform: Callable[[list[Tensor]], Sequence[Tensor]],
        inputs: Sequence[Tensor],
        *,
        top_down: bool = True,
    ) -> tuple[Tensor, ...]:
        """FPN's `forward`, with a `transform` of its levels before the extra ones are made."""
        inputs = self.backbone_levels(inputs)
        laterals = self.laterals(inputs)
        if top_down:
            laterals = self.top_down(laterals)
        levels = [self.fpn_convs[i](lateral) for i, lateral in enumerate(laterals)]
        del laterals[:-1]  # the large ones need not outlive the transform's peak
        return self.with_extra_levels(transform(levels), inputs[-1], laterals[-1])

    def top_down(self, laterals: Sequence[Tensor]) -> list[Tensor]:
        merged = [laterals[-1]]
        for lateral in reversed(laterals[:-1]):
            size: Any = {} if "scale_factor" in self.upsample_cfg else {"size": lateral.shape[2:]}
            merged.insert(0, lateral + F.interpolate(merged[0], **size, **self.upsample_cfg))
        return merged

    def with_extra_levels(
        self, outs: Sequence[Tensor], last_input: Tensor, last_lateral: Tensor
    ) -> tuple[Tensor, ...]:
        levels = list(outs)
        sources = {"on_input": last_input, "on_lateral": last_lateral, "on_output": outs[-1]}
        for level in range(self.num_levels, self.num_outs):
            if not self.add_extra_convs:
                levels.append(F.max_pool2d(levels[-1], 1, stride=2))
                continue
            if level == self.num_levels:
                source = sources[self.add_extra_convs]
            else:
                source = F.relu(levels[-1]) if self.relu_before_extra_convs else levels[-1]
            levels.append(self.fpn_convs[level](source))
        return tuple(levels)


def _check_fpn_arguments(
    in_channels: list[int],
    out_channels: int,
    num_outs: int,
    start_level: int,
    end_level: int,
    add_extra_convs: bool | str,
    **_: Any,
) -> None:
    """Say in words what FPN only asserts."""
    if not isinstance(in_channels, list) or not in_channels:
        raise UsageError(f"in_channels must be a list of the levels' widths, not {in_channels!r}.")
    check_count("out_channels", out_channels)
    check_count("num_outs", num_outs)
    last = len(in_channels) - 1
    check_choice("start_level", start_level, range(last + 1))
    check_choice("end_level", end_level, (-1, *range(start_level, last + 1)))
    check_choice(
        "add_extra_convs", add_extra_convs, (False, True, "on_input", "on_lateral", "on_output")
    )
    if end_level not in (-1, last):
        check_choice(
            f"With end_level={end_level}, num_outs", num_outs, [end_level - start_level + 1]
        )
    elif num_outs <= last - start_level:
        raise UsageError(
            f"num_outs must be at least {last - start_level + 1}, the number of levels taken from"
            f" the backbone, not {num_outs}."
        )
