import json
import shutil
import signal
from types import SimpleNamespace

import pytest
import torch
from processes import Command, weights, write_config

from fpt_mmdet.engine.config_files import shipped_sweeps
from fpt_mmdet.engine.runs import load_config
from fpt_mmdet.errors import UsageError
from fpt_mmdet.experiments.report.collecting import collect
from fpt_mmdet.experiments.report.formats import as_markdown
from fpt_mmdet.experiments.report.table import make_table
from fpt_mmdet.experiments.sweep import executors
from fpt_mmdet.experiments.sweep.definition import read_sweep
from fpt_mmdet.experiments.sweep.plan import plan_sweep
from fpt_mmdet.necks import PyramidTransformer

TWO_RUNS = """
variants = {
    "FPN": {"model.neck.st": None, "model.neck.gt": None, "model.neck.rt": None},
    "then FPT, [a]": {"start_from": "FPN"},
}
"""


def write_sweep(folder, text, name="study"):
    write_config(folder)
    (folder / f"{name}.py").write_text(f"base = 'mine.py'\n{text}", "utf-8")
    return folder / f"{name}.py"


def plan(folder, text, data, options=None):
    sweep = read_sweep(write_sweep(folder, f"data = {str(data)!r}\n{text}"))
    return plan_sweep(sweep, folder / "out", options or {})


def table(folder):
    results, _ = collect([folder])
    return as_markdown(make_table(results)), results.variants


def last_weights(folder):
    return [weights(file) for file in sorted(folder.glob("runs/*/epoch_2.pth"))]


def test_a_killed_sweep_and_one_on_submitit_end_alike(tmp_path, context_data):
    """The unbroken sweep goes through submitit's local executor, so this tests that path too."""
    file = write_sweep(tmp_path, TWO_RUNS + "slurm = dict(gpus_per_node=0)")
    arguments = "sweep", file, "--data", context_data, "--work-dir"
    Command(*arguments, "whole", "--executor=submitit-local", cwd=tmp_path).succeeds()

    killed = Command(*arguments, "broken", cwd=tmp_path)
    killed.wait_until(lambda: any(tmp_path.glob("broken/runs/then*/epoch_1.pth")))
    killed.signal(signal.SIGKILL)
    killed.wait()
    assert "1 unfinished" in table(tmp_path / "broken")[0]
    (first,) = tmp_path.glob("broken/runs/FPN*/epoch_2.pth")
    saved_at = first.stat().st_mtime_ns
    output = Command(*arguments, "broken", cwd=tmp_path).succeeds()
    assert "1 of 2 runs are finished" in output and first.stat().st_mtime_ns == saved_at

    (text, variants), (whole_text, whole) = table(tmp_path / "broken"), table(tmp_path / "whole")
    assert text == whole_text and "unfinished" not in text
    assert [v.runs[0].validations for v in variants] == [v.runs[0].validations for v in whole]
    ends = last_weights(tmp_path / "broken")
    torch.testing.assert_close(ends, last_weights(tmp_path / "whole"), rtol=0, atol=0)
    (log,) = tmp_path.glob("whole/runs/then*/sweep/output.log")
    assert "not in the checkpoint: neck.transformer" in log.read_text()


def test_a_failure_stops_no_other_run_and_shows_in_the_report(tmp_path, context_data):
    text = """
processes = 2
options = {"train_cfg.max_epochs": 1}
variants = {
    "wild": {"model.bbox_head.loss_cls.loss_weight": 1e39},
    "after it": {"start_from": "wild"},
    "tame": {},
}
"""
    output = Command(
        "sweep", write_sweep(tmp_path, text), "--data", context_data, cwd=tmp_path
    ).fails()
    assert "2 of the runs did not finish" in output
    report, variants = table(tmp_path / "work_dirs/sweeps/study")
    assert [variant.runs[0].status for variant in variants] == ["failed", "failed", "finished"]
    assert "wild, seed 0, failed: Training diverged" in report
    (record,) = tmp_path.glob("work_dirs/sweeps/runs/tame*/*/run.json")
    assert json.loads(record.read_text())["processes"] == 2


def test_a_run_is_known_by_all_that_decides_it_and_by_nothing_else(
    tmp_path, context_data, monkeypatch
):
    changed_defaults = (*PyramidTransformer.__init__.__defaults__[:-1], 0.5)
    data = shutil.copytree(context_data, tmp_path / "data")

    def key(text="variants = dict(a={})", options=None):
        (jobs,) = plan(tmp_path, text, data, options)[0].values()
        jobs[0].folder.mkdir(parents=True, exist_ok=True)
        return jobs[0].folder

    first = key()
    assert key("variants = dict(renamed={'train_cfg.max_epochs': 2})") == first
    others = [
        key("variants = dict(a={'model.neck.rt': None})"),
        key("variants = dict(a={})\nseeds = [1]"),
        key("variants = dict(a={})\nprocesses = 2"),
        key("variants = dict(a={})\narguments = ['--amp']"),
        key(options={"optim_wrapper.optimizer.lr": 0.5}),
    ]
    start = tmp_path / "start.pth"
    for content in ("one", "other"):
        start.write_text(content)
        others.append(key(options={"load_from": str(start)}))
    (data / "train/0001.png").write_bytes((data / "train/0002.png").read_bytes())
    others.append(key())
    monkeypatch.setattr(PyramidTransformer.__init__, "__defaults__", changed_defaults)
    others.append(key())
    labels = json.loads((data / "annotations/val.json").read_text())
    labels["annotations"].pop()
    (data / "annotations/val.json").write_text(json.dumps(labels))
    assert len({first, *others, key()}) == len(others) + 2


def test_a_grid_crosses_its_axes_with_the_variants(tmp_path):
    text = """
options = {"model.neck.channels": 8}
variants = {"a": {"model.neck.channels": 16}, "b": dict(start_from="a")}
grid = {"model.neck.st.parts": [1, 2], "model.neck.rt": {"RT": {}, "no RT": None}}
"""
    variants = read_sweep(write_sweep(tmp_path, text)).variants
    assert len(variants) == 8 and variants[1].name == "a, st.parts=1, no RT"
    assert variants[1].options == {
        "model.neck.channels": 16,
        "model.neck.st.parts": 1,
        "model.neck.rt": None,
    }
    assert variants[-1].start_from == "a, st.parts=2, no RT"


def test_every_variant_is_checked_before_any_trains(tmp_path, context_data):
    text = """variants = dict(
    good={},
    typo={"model.neck.rtt": None},
    narrow={"model.neck.in_channels": [1, 2, 3, 4]},
    optimiser={"optim_wrapper.optimizer.lr": -1},
    lost={"load_from": "gone.pth"},
)"""
    with pytest.raises(UsageError) as caught:
        plan(tmp_path, text, context_data)
    lines = str(caught.value).splitlines()[1:]
    assert [line.split("'")[1] for line in lines] == ["typo", "narrow", "optimiser", "lost"]
    assert "Did you mean 'rt'" in lines[0] and not (tmp_path / "out").exists()


def test_a_dry_run_writes_nothing_and_names_twins(tmp_path):
    file = write_sweep(tmp_path, "variants = dict(a={}, b={'model.neck.channels': 32})")
    output = Command("sweep", file, "--dry-run", cwd=tmp_path).succeeds()
    assert "'b' has the settings of 'a'" in output and "The data is not ready" in output
    assert not (tmp_path / "work_dirs").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs `variants`"),
        ("variants = dict(a={})\nseed = [1]", "Did you mean 'seeds'"),
        ("variants = dict(a={})\nseeds = [1, 1]", "different integers"),
        ("variants = dict(a={})\nbaseline = 'b'", "baseline must be"),
        ("variants = dict(a={'start_from': 'b'}, b={})", "an earlier variant"),
        ("variants = dict(a={'randomness.seed': 1})", "Use `seeds`"),
        ("variants = dict(a='retinanet_r18_fpt_dem')", "Did you mean"),
        ("grid = {'model.neck.channels': 8}", "must list values"),
        ("grid = {'model.neck.channels': [8, 8]}", "a name of its own"),
        ("grid = {key: list(range(99)) for key in 'abcdef'}", "at most 2000 runs"),
    ],
)
def test_a_mistake_in_a_sweep_file_is_named(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read_sweep(write_sweep(tmp_path, text))


def test_slurm_gets_each_run_once(tmp_path, context_data, monkeypatch):
    """Against stand-ins for SLURM's commands."""
    scripts = {
        "srun": "",
        "sbatch": f'cat "$1" >> {tmp_path}/submitted; echo Submitted batch job 77',
        "sacct": f"cat {tmp_path}/states",
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    jobs = plan(tmp_path, "variants = dict(a={})\nseeds = [0, 1]", context_data)[0]["a"]
    executor = executors.submitit_executor(
        tmp_path / "s", "slurm", "a", 8, {"slurm_partition": "p"}
    )

    def submissions(states):
        (tmp_path / "states").write_text(f"JobID|State|NodeList\n{states}")
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(executors, "time", SimpleNamespace(sleep=interrupt))
            executors.run_on_cluster(jobs, executor, print)
        return (tmp_path / "submitted").read_text()

    def interrupt(_):
        raise KeyboardInterrupt

    first = submissions("")
    assert all(f"#SBATCH --{x}" in first for x in ("gpus-per-node=8", "partition=p", "array=0-1"))
    assert submissions("77_0|RUNNING|n\n77_1|PENDING|n\n") == first
    assert submissions("77_0|RUNNING|n\n77_1|CANCELLED|n\n").count("#SBATCH --partition") == 2


def test_runs_share_out_the_visible_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 5)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7,6,GPU-a,1,0")
    slots = executors.local_slots(2, None)
    assert [slot["CUDA_VISIBLE_DEVICES"] for slot in slots] == ["7,6", "GPU-a,1"]
    with pytest.raises(UsageError, match="takes 8 GPUs, but there are 5"):
        executors.local_slots(8, None)


def test_every_shipped_sweep_names_configs_that_take_its_options():
    for name in shipped_sweeps():
        sweep = read_sweep(name)
        assert (sweep.processes == 8) == name.startswith("coco") == bool(sweep.published)
        for variant in sweep.variants:
            if variant.options:  # a config alone has its own test
                assert load_config(variant.config, variant.options).model.neck
