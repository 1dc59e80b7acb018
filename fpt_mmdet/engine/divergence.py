"""Stop a run as soon as it stops being finite, before it can save anything."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine import dist
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..errors import UsageError


def diverged(runner: Runner, what: str) -> UsageError:
    last = runner.message_hub.get_info("last_ckpt")
    kept = f"The last good checkpoint is {last}." if last else "No checkpoint had been saved yet."
    return UsageError(
        f"Training diverged at iteration {runner.iter + 1}: {what}. {kept} Lower the learning rate,"
        " set optim_wrapper.clip_grad, or check those labels."
    )


def _images(batch: Any) -> str:
    samples = batch.get("data_samples", ()) if isinstance(batch, dict) else ()
    return ", ".join(str(sample.get("img_path")) for sample in samples) or "this batch"


class FiniteLossHook(Hook):
    """Looks at the losses alone: fp16's loss scaling overflows gradients on purpose."""

    priority = "HIGHEST"

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        losses = {k: torch.as_tensor(v).detach() for k, v in (outputs or {}).items() if "loss" in k}
        bad = {name: value for name, value in losses.items() if not value.isfinite().all()}
        anywhere = torch.tensor(len(bad))
        dist.all_reduce(anywhere)
        if anywhere:
            terms = [
                f"{k} is {v.sum().item()}" for k, v in bad.items() if k != "loss" or len(bad) == 1
            ]
            mine = f"{' and '.join(terms)} on {_images(data_batch)}" if bad else None
            raise diverged(runner, "; ".join(filter(None, dist.all_gather_object(mine))))


@contextmanager
def reporting_divergence(runner: Runner, batch: Any) -> Iterator[None]:
    """DETR's matching fails in SciPy on non-finite predictions, before there is any loss."""
    try:
        yield
    except ValueError as error:
        if "invalid numeric entries" in str(error) or "cost matrix is infeasible" in str(error):
            raise diverged(
                runner, f"the matching cost is not finite on {_images(batch)}"
            ) from error
        raise
