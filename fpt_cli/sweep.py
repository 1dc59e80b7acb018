"""Train every variant of a sweep file with every seed, going on from where it last stopped."""

import argparse
import shlex
import sys
from pathlib import Path

from .arguments import add_options_argument, options_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sweep", help="a sweep file, or the name of a shipped one")
    parser.add_argument("--data", type=Path, metavar="DIR", help="as in `fpt train`")
    parser.add_argument(
        "--work-dir",
        type=Path,
        default=Path("work_dirs/sweeps"),
        help="sweeps in one folder share their equal runs (default: %(default)s)",
    )
    parser.add_argument("--dry-run", action="store_true", help="check and show the plan only")
    parser.add_argument(
        "--executor",
        choices=["local", "slurm", "submitit-local"],
        default="local",
        help="where the runs go; the last rehearses the SLURM path on this machine",
    )
    parser.add_argument(
        "--jobs", type=int, help="runs at a time (default: as the GPUs allow, or 1 on a CPU)"
    )
    parser.add_argument("--seeds", type=int, nargs="+", metavar="N", help="in place of the file's")
    parser.add_argument("--processes", type=int, metavar="N", help="GPUs for each run, likewise")
    add_options_argument(parser)


def run(args: argparse.Namespace) -> None:
    from fpt_mmdet.experiments.report.collecting import collect
    from fpt_mmdet.experiments.report.formats import as_console_text
    from fpt_mmdet.experiments.report.table import make_table
    from fpt_mmdet.experiments.sweep.definition import read_sweep
    from fpt_mmdet.experiments.sweep.plan import plan_sweep
    from fpt_mmdet.experiments.sweep.running import (
        make_executor,
        plan_table,
        train_sweep,
        write_manifest,
    )

    given = {name: vars(args)[name] for name in ("data", "seeds", "processes")}
    sweep = read_sweep(args.sweep, **{name: x for name, x in given.items() if x is not None})
    folder = args.work_dir / sweep.name
    execute = None if args.dry_run else make_executor(args.executor, sweep, folder, args.jobs)
    plan, notes = plan_sweep(sweep, args.work_dir, options_from(args), need_data=not args.dry_run)
    print(plan_table(plan), *notes, sep="\n", flush=True)
    if execute is None:
        return
    write_manifest(sweep, plan, options_from(args), folder)
    failed = train_sweep(plan, execute)
    print(as_console_text(make_table(collect([folder])[0])))
    print(f"For costs, plots and files: fpt report {shlex.quote(str(folder))}")
    if failed:
        sys.exit(f"fpt sweep: {len(failed)} of the runs did not finish. Run it again to retry.")
