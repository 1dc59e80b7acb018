"""Check every variant of a sweep, and give each run a folder that only its own settings lead to."""

import copy
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from mmengine import Config, ConfigDict
from mmengine.dataset import Compose
from mmengine.optim import build_optim_wrapper
from torch import nn
from tqdm import tqdm

from ...config_tree import fingerprint, walk
from ...data.configure import prepare_training_data
from ...engine.extras import registries
from ...engine.runs import load_config
from ...errors import UsageError
from ...mistakes import cause_of
from ..workloads import build_untrained, made_up_batch
from .definition import Sweep, Variant
from .identity import code_identity, data_identity, forget_files, weights_identity
from .jobs import Job

Plan = dict[str, list[Job]]  # by variant, a job for each seed
TRIAL_SIZE = (256, 256)  # DINO needs 900 tokens


def plan_sweep(
    sweep: Sweep, work_dir: Path, options: Mapping[str, Any], *, need_data: bool = True
) -> tuple[Plan, list[str]]:
    """The jobs, and notes for the user. `options` apply to every variant, after its own."""
    plan: Plan = {}
    folders = {path.name.rpartition("_")[2]: path for path in (work_dir / "runs").glob("*_*")}
    notes, faults, jobs = list[str](), dict[str, list[str]](), dict[str, Job]()
    forget_files()
    for variant in tqdm(sweep.variants, "checking variants", leave=False, disable=None):
        try:
            text, identity = _check(variant, sweep, options, notes, need_data)
        except Exception as error:  # a config is the user's program
            faults.setdefault(cause_of(error), []).append(repr(variant.name))
        if faults:
            continue
        plan[variant.name] = []
        for place, seed in enumerate(sweep.seeds):
            parent = plan[variant.start_from][place] if variant.start_from else None
            key = fingerprint([identity, seed, sweep.processes, parent and parent.key])
            slug = re.sub(r"[^\w.+-]+", "-", variant.name, flags=re.ASCII).strip("-.")[:60]
            folder = folders.get(key, work_dir / "runs" / f"{slug or 'run'}_seed{seed}_{key}")
            job = Job(
                name=f"{variant.name}, seed {seed}",
                key=key,
                folder=folder.absolute(),
                config=text,
                seed=seed,
                data=sweep.data and sweep.data.absolute(),
                arguments=sweep.arguments,
                processes=sweep.processes,
                parent=parent,
                module_folders=[sweep.file.parent, variant.config.resolve().parent],
            )
            if jobs.setdefault(key, job) is not job and place == 0:
                twin = jobs[key].name.rpartition(", seed")[0]
                notes.append(f"{variant.name!r} has the settings of {twin!r}, and shares its runs.")
            plan[variant.name].append(jobs[key])
    if faults:
        lines = "".join(f"\n  {', '.join(names)}: {cause}" for cause, names in faults.items())
        raise UsageError(f"Nothing was trained, since these variants would fail:{lines}")
    return plan, list(dict.fromkeys(notes))


def _check(
    variant: Variant, sweep: Sweep, shared: Mapping[str, Any], notes: list[str], need_data: bool
) -> tuple[str, Any]:
    """The variant's config as text, and all that decides its result."""
    options = {k: v for k, v in variant.options.items() if k not in shared} | dict(shared)
    settings = load_config(variant.config, copy.deepcopy(options)).to_dict()
    del settings["work_dir"]
    settings["resume"] = False
    if not all(settings.get(key) for key in ("train_cfg", "val_cfg")):
        raise UsageError("A sweep compares validation scores, so needs train_cfg and val_cfg.")

    cfg = Config({**copy.deepcopy(settings), "work_dir": ""})
    try:
        prepare_training_data(cfg, sweep.data, options)
        data = data_identity(cfg)
    except (UsageError, OSError) as error:
        if need_data:
            raise
        data = []
        notes.append(f"The data is not ready: {cause_of(error)}")
    code = code_identity(cfg, _try_out(cfg))
    text = Config(settings, format_python_code=False).pretty_text
    return text, [settings, sweep.arguments, data, weights_identity(cfg), code]


def _try_out(cfg: Config) -> nn.Module:
    """Build what can be built without training, and predict once."""
    own = ConfigDict(copy.deepcopy(cfg.to_dict()))
    model: Any = build_untrained(own).eval()
    build_optim_wrapper(model, own.optim_wrapper)
    with torch.no_grad():
        model.test_step(made_up_batch([TRIAL_SIZE]))
    for _, dataset in walk([own.train_dataloader, own.val_dataloader]):
        Compose(dataset.get("pipeline"))
    parts = ("param_scheduler", "custom_hooks", "default_hooks", "train_cfg", "val_evaluator")
    for _, node in walk([own.get(part) for part in parts]):
        if isinstance(name := node.get("type"), str) and not any(r.get(name) for r in registries()):
            raise KeyError(f"{name} is not in the registry")
    return model
