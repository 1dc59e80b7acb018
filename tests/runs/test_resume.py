"""Runs that are stopped, killed or broken lose nothing."""

import random
import shutil
import signal
import time

import pytest
import torch
from processes import Command, metrics, weights

from fpt_mmdet.engine.divergence import FiniteLossHook

# Random augmentation, a random layer, loader workers, and a seed that the run draws itself.
RANDOM = """
model = dict(neck=dict(drop_block=dict(block_size=3)))
train_dataloader = dict(num_workers=2, persistent_workers=True, dataset=dict(pipeline=[
    dict(type='LoadImageFromFile'), dict(type='LoadAnnotations'), dict(type='CountLoads'),
    dict(type='RandomFlip', prob=0.5), dict(type='PhotoMetricDistortion'),
    dict(type='PackDetInputs'),
]))
val_dataloader = dict(num_workers=1, persistent_workers=True)
"""
BY_ITERATION = """
train_cfg = dict(_delete_=True, type='IterBasedTrainLoop', max_iters=12, val_interval=6)
param_scheduler = [dict(type='CosineAnnealingLR', by_epoch=False)]
default_hooks = dict(checkpoint=dict(by_epoch=False, interval=6))
log_processor = dict(by_epoch=False)
"""
ENDLESS = BY_ITERATION + "train_dataloader['sampler'] = dict(type='InfiniteSampler')\n"
ACCUMULATING = "optim_wrapper = dict(accumulative_counts=3)\n"


def mishap(what, at):
    return f"custom_hooks = [dict(type='Mishap', what={what!r}, at={at!r})]\n"


def assert_same_run(first, second, name="epoch_2.pth"):
    torch.testing.assert_close(weights(first / name), weights(second / name), rtol=0, atol=0)
    assert metrics(first) == metrics(second)
    assert {f.name for f in first.glob("*.pth")} == {f.name for f in second.glob("*.pth")}


@pytest.mark.parametrize(
    ("recipe", "what", "at", "done"),
    [
        ("", "sigterm", 8, 8),
        ("", "sigint", 6, 6),
        ("", "sigterm", "val", 6),
        (ACCUMULATING, "sigterm", 2, 3),
        (BY_ITERATION, "sigterm", 8, 8),
        (ENDLESS, "sigterm", 8, 8),
    ],
    ids=[
        "mid-epoch",
        "ctrl-c at an epoch's end",
        "validation",
        "accumulation",
        "by iteration",
        "endless",
    ],
)
def test_a_signal_loses_nothing(tmp_path, context_data, probed_config, recipe, what, at, done):
    def train(text, *arguments):
        config = probed_config(RANDOM + recipe + text)
        return Command("train", config, "--data", context_data, *arguments, cwd=tmp_path)

    unseeded = "randomness = dict(seed=None)\n"
    stopped = train(unseeded + mishap(what, at), "--work-dir=broken")
    assert f"Stopped after iteration {done}." in stopped.fails()
    assert stopped.status == 128 + getattr(signal, what.upper())
    (tmp_path / "loads.txt").unlink()
    train(unseeded, "--work-dir=broken", "--resume").succeeds()
    ahead = 8 if recipe == ENDLESS else 0  # what two workers fetch ahead
    assert 0 <= len((tmp_path / "loads.txt").read_text()) - 2 * (12 - done) <= ahead

    seed = (
        next((tmp_path / "broken").glob("*/run.json"))
        .read_text()
        .split('"seed": ')[1]
        .split(",")[0]
    )
    train(f"randomness = dict(seed={seed})", "--work-dir=whole").succeeds()
    name = "iter_12.pth" if "max_iters" in recipe else "epoch_2.pth"
    assert_same_run(tmp_path / "broken", tmp_path / "whole", name)


def test_a_signal_loses_nothing_on_two_ranks(tmp_path, context_data, probed_config):
    def train(text, *arguments):
        config = probed_config(RANDOM + text)
        return Command("dist_train.sh", config, 2, "--data", context_data, *arguments, cwd=tmp_path)

    assert "Stopped after iteration 5." in train(mishap("sigterm", 5), "--work-dir=broken").fails()
    resumed = train("", "--work-dir=broken", "--resume")
    train("", "--work-dir=whole").succeeds()  # at once, so on another port
    resumed.succeeds()
    ends = (weights(tmp_path / name / "epoch_2.pth") for name in ("broken", "whole"))
    torch.testing.assert_close(*ends, rtol=0, atol=0)


def test_twenty_kills_each_resume(tmp_path, context_data, probed_config):
    config = probed_config(
        "train_cfg = dict(max_epochs=24, val_interval=4)\n"
        "train_dataloader = dict(dataset=dict(indices=4))\n"
        "default_hooks = dict(checkpoint=dict(max_keep_ckpts=1))"
    )
    arguments, folder = ["train", config, "--data", context_data], tmp_path / "killed"
    whole = Command(*arguments, "--work-dir=whole", cwd=tmp_path)
    whole.wait_until(lambda: "Epoch(train)" in whole.output)
    start = time.monotonic()
    whole.succeeds()
    an_epoch = (time.monotonic() - start) / 24  # so that twenty of them never reach the end
    rng, while_saving = random.Random(0), 0
    for kill in range(20):
        had_one = any(folder.glob("*.pth"))
        run = Command(*arguments, "--work-dir=killed", "--resume", cwd=tmp_path)
        run.wait_until(lambda run=run: "Epoch(train)" in run.output)
        assert ("resumed epoch" in run.output) == had_one and "Passing over" not in run.output
        if kill % 3:
            time.sleep(rng.uniform(0, an_epoch))
        else:
            run.wait_until(lambda: any(folder.glob(".*.pth.partial")))
        run.signal(signal.SIGKILL)
        run.wait()
        while_saving += any(folder.glob(".*.pth.partial"))
        assert any(folder.glob("epoch_*.pth")) or not had_one
    assert while_saving and had_one
    Command(*arguments, "--work-dir=killed", "--resume", cwd=tmp_path).succeeds()
    ends = (weights(tmp_path / name / "epoch_24.pth") for name in ("killed", "whole"))
    torch.testing.assert_close(*ends, rtol=0, atol=0)
    assert metrics(folder) == metrics(tmp_path / "whole")


@pytest.mark.parametrize("damage", ["cut short", "overwritten"])
def test_resume_passes_over_a_damaged_checkpoint(tmp_path, trained, context_data, damage):
    config, work_dir, _ = trained
    newest = shutil.copytree(work_dir, tmp_path / "copy") / "epoch_2.pth"
    content, before = newest.read_bytes(), {f: f.read_bytes() for f in work_dir.glob("*.pth")}
    half = len(content) // 2
    rest = b"" if damage == "cut short" else b"\1" * 8 + content[half + 8 :]
    newest.write_bytes(content[:half] + rest)
    arguments = config, "--data", context_data, "--work-dir=copy", "--resume"
    output = Command("train", *arguments, cwd=tmp_path).succeeds()
    assert "Passing over" in output and "resumed epoch: 1, iter: 6" in output
    torch.testing.assert_close(weights(newest), weights(work_dir / "epoch_2.pth"), rtol=0, atol=0)
    assert {f: f.read_bytes() for f in work_dir.glob("*.pth")} == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "holds an earlier run's checkpoints"),
        (["--resume=copy/epoch_1.pth"], "would overwrite checkpoints in copy"),
        (
            ["--resume", "--cfg-options", "train_dataloader.batch_size=4"],
            "Resume with the same length, data, batch size",
        ),
        (["--resume", "--cfg-options", "train_cfg.max_epochs=4"], "but this config's spans"),
        (
            [
                "--resume",
                "--cfg-options",
                "param_scheduler.1.convert_to_iter_based=False",
                "param_scheduler.1.end=12",
                "train_dataloader.batch_size=4",
            ],
            "had 6 iterations and now has 3",
        ),
        (["--resume", "--cfg-options", "model.neck.rt=None"], "do not fit the model"),
    ],
)
def test_an_earlier_run_is_not_overwritten(tmp_path, trained, context_data, arguments, message):
    config, work_dir, _ = trained
    copy = shutil.copytree(work_dir, tmp_path / "copy")
    arguments = config, "--data", context_data, "--work-dir=copy", *arguments
    assert message in Command("train", *arguments, cwd=tmp_path).fails()
    for file in [*work_dir.glob("*.pth"), work_dir / "mine.py"]:
        assert (copy / file.name).read_bytes() == file.read_bytes()


def test_two_runs_cannot_share_a_work_directory(tmp_path, context_data, probed_config):
    arguments = "train", probed_config("train_cfg = dict(max_epochs=999)"), "--data", context_data
    first = Command(*arguments, cwd=tmp_path)
    first.wait_until(lambda: "Epoch(train)" in first.output)
    try:
        assert "Another run is training in" in Command(*arguments, "--resume", cwd=tmp_path).fails()
    finally:
        first.signal(signal.SIGKILL)


@pytest.mark.parametrize(
    ("what", "at", "message"),
    [
        ("nan_loss", 9, "diverged at iteration 9: loss_bbox is nan on {data}/train/00"),
        ("nan_gradient", 12, "are not finite. The last good checkpoint is"),
        ("full_disk", 9, "epoch_2.pth: File too large. Earlier checkpoints are kept"),
    ],
)
def test_a_failure_keeps_the_last_good_checkpoint(
    tmp_path, context_data, probed_config, what, at, message
):
    config = probed_config(
        mishap(what, at) + "default_hooks = dict(checkpoint=dict(max_keep_ckpts=1))"
    )
    output = Command(
        "train", config, "--data", context_data, "--work-dir=run", cwd=tmp_path
    ).fails()
    assert message.format(data=context_data) in output
    kept = sorted(file.name for file in (tmp_path / "run").iterdir() if ".pth" in file.name)
    assert kept == ["best_coco_bbox_mAP_epoch_1.pth", "epoch_1.pth"]
    assert all(x.isfinite().all() for x in weights(tmp_path / "run/epoch_1.pth").values())


def test_an_overflow_step_of_loss_scaling_is_not_divergence():
    scaler, weight = (
        torch.amp.GradScaler("cpu", init_scale=2.0**40),
        torch.nn.Parameter(torch.ones(2)),
    )
    loss, optimiser = weight.half().sum().float(), torch.optim.SGD([weight], lr=1)
    scaler.scale(loss).backward()
    scaler.step(optimiser)
    outputs = {"loss": loss, "grad_norm": weight.grad.norm()}
    assert not outputs["grad_norm"].isfinite()
    assert FiniteLossHook().after_train_iter(None, 0, None, outputs) is None
