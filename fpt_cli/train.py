"""Train a detector."""

import argparse

from .arguments import add_run_arguments, add_speed_arguments, config_from, options_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    add_speed_arguments(parser)
    parser.add_argument(
        "--auto-scale-lr", action="store_true", help="scale the learning rate with the batch size"
    )
    parser.add_argument(
        "--resume",
        nargs="?",
        const="auto",
        metavar="CHECKPOINT",
        help="go on from this checkpoint, or from the newest good one in the work directory",
    )


def run(args: argparse.Namespace) -> None:
    from fpt_mmdet.engine.runs import training_runner
    from fpt_mmdet.errors import UsageError

    cfg = config_from(args)
    if args.auto_scale_lr:
        if "base_batch_size" not in cfg.get("auto_scale_lr", {}):
            raise UsageError("--auto-scale-lr needs auto_scale_lr.base_batch_size in the config.")
        cfg.auto_scale_lr.enable = True
    training_runner(cfg, args.data, options_from(args), args.resume).train()
