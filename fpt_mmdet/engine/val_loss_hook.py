"""The loss on the validation set, which MMEngine's validation does not compute."""

import copy
from typing import Any

import torch
from mmengine import dist
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from ..config_tree import of_type, type_name, walk
from .batches import seed_from


@HOOKS.register_module()
class ValLossHook(Hook):
    """Adds `val_loss`, the mean over validation batches, to each validation's metrics."""

    priority = "HIGHEST"  # before anything reads the metrics

    def before_train(self, runner: Runner) -> None:
        loader = copy.deepcopy(runner.cfg.val_dataloader)
        load_labels = of_type(runner.cfg.train_dataloader, "LoadAnnotations")[0]
        for _, dataset in walk(loader):
            if "pipeline" in dataset:
                # Scoring wants labels in the original's pixels, but a loss wants them resized.
                load, *rest = (t for t in dataset["pipeline"] if type_name(t) != "LoadAnnotations")
                dataset["pipeline"] = [load, load_labels, *rest]
        self.loader = runner.build_dataloader(loader, runner.seed)

    @torch.no_grad()
    def after_val_epoch(self, runner: Runner, metrics: Any = None) -> None:
        model = runner.model.module if is_model_wrapper(runner.model) else runner.model
        total = torch.zeros(2, dtype=torch.float64)
        # Some detectors and heads give what their loss needs only in training. Their layers, such
        # as norms and dropout, stay as they are.
        judges = [model, getattr(model, "bbox_head", model)]
        for judge in judges:
            judge.training = True
        for index, batch in enumerate(self.loader):
            seed_from(index)  # the heads sample their targets
            data = model.data_preprocessor(batch, False)
            if getattr(model.data_preprocessor, "pad_mask", False):  # it does so only in training
                model.data_preprocessor.pad_gt_masks(data["data_samples"])
            total += torch.tensor([model.parse_losses(model(**data, mode="loss"))[0].item(), 1])
        model.eval()
        dist.all_reduce(total)
        metrics["val_loss"] = (total[0] / total[1]).item()
