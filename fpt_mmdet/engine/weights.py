"""Load weights into a model, and say plainly where they do not fit."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any

from torch import Tensor, nn

from ..errors import UsageError


def first_non_finite(state: Mapping[str, Any]) -> str | None:
    tensors = ((name, x) for name, x in state.items() if isinstance(x, Tensor))
    return next((name for name, x in tensors if not x.isfinite().all()), None)


def trained_metainfo(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    """That of the data set that it was trained on. MMDetection 2 kept `CLASSES` a level up."""
    meta = checkpoint.get("meta") or {}
    return {key.lower(): value for key, value in (meta.get("dataset_meta") or meta).items()}


def load_weights(
    model: nn.Module, checkpoint: Mapping[str, Any], source: str, *, fine_tuning: bool
) -> list[str]:
    """Returns a line for each kind of misfit, which only `fine_tuning` allows."""
    saved = checkpoint.get("state_dict", checkpoint)
    own = model.state_dict()
    state: Any = OrderedDict((name.removeprefix("module."), x) for name, x in saved.items())
    state._metadata = getattr(saved, "_metadata", None)
    # Older MMEngine saved the normalisation's constants, as in the published RTMDet weights.
    for name in [n for n in state if n.startswith("data_preprocessor.") and n not in own]:
        del state[name]
    # In a list of necks, the checkpoint's one neck is the first.
    for name in [n for n in state if n not in own and n.replace("neck.", "neck.0.", 1) in own]:
        state[name.replace("neck.", "neck.0.", 1)] = state.pop(name)
    reshaped = [n for n in state if n in own and getattr(state[n], "shape", None) != own[n].shape]
    for name in reshaped:
        del state[name]
    outcome = model.load_state_dict(state, strict=False)
    missing = [name for name in outcome.missing_keys if name not in reshaped]
    misfits = [
        f"{what}: {_parts(names, everything)}"
        for what, names, everything in (
            ("of another shape in the checkpoint", reshaped, own),
            ("not in the checkpoint", missing, own),
            ("not in the model", outcome.unexpected_keys, saved),
        )
        if names
    ]

    backbone = {name for name in own if name.startswith("backbone.")} or set(own)
    other_backbone = backbone.intersection(reshaped) or not backbone.intersection(state)
    if misfits and (other_backbone or not fine_tuning):
        raise UsageError(
            f"The weights in {source} do not fit the model. Use the config that they were trained"
            " with; it is saved in their work directory." + "".join(f"\n  {m}" for m in misfits)
        )
    return misfits


def _parts(names: Iterable[str], everything: Iterable[str], most: int = 8) -> str:
    """The largest parts of the model that hold nothing but these tensors."""
    names = dict.fromkeys(names)

    def prefixes(name: str) -> list[str]:
        parts = name.split(".")
        return [".".join(parts[:end]) for end in range(1, len(parts) + 1)]

    shared = {prefix for name in everything if name not in names for prefix in prefixes(name)}
    parts = list(dict.fromkeys(next((p for p in prefixes(n) if p not in shared), n) for n in names))
    more = f" and {len(parts) - most} more" if len(parts) > most else ""
    return ", ".join(parts[:most]) + more
