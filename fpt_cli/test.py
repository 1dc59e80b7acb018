"""Evaluate a checkpoint."""

import argparse

from .arguments import add_run_arguments, config_from, options_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument("checkpoint", help="a file, a URL or hf://OWNER/NAME")
    parser.add_argument("--out", metavar="FILE.pkl", help="also pickle the predictions")
    parser.add_argument("--show", action="store_true", help="show the predictions in a window")
    parser.add_argument("--show-dir", help="save drawn predictions here, in the run's log folder")
    parser.add_argument("--wait-time", type=float, default=2, help="seconds to show each image")
    parser.add_argument("--tta", action="store_true", help="use test-time augmentation")


def run(args: argparse.Namespace) -> None:
    from fpt_mmdet.config_tree import is_segmentation  # first: it lets MMDetection be imported
    from fpt_mmdet.engine.runs import testing_runner
    from fpt_mmdet.errors import UsageError

    # isort: split
    from mmdet.engine.hooks.utils import trigger_visualization_hook
    from mmdet.evaluation import DumpDetResults

    if args.out is not None and not args.out.endswith((".pkl", ".pickle")):
        raise UsageError(f"--out must end in .pkl or .pickle, not {args.out}.")
    cfg = config_from(args)
    if args.out is not None and is_segmentation(cfg):
        raise UsageError(
            "--out would hold every pixel's logits in memory. Save label PNGs with --cfg-options"
            " test_evaluator.output_dir=DIR."
        )
    if is_segmentation(cfg) and (args.show or args.show_dir):
        drawing = {"draw": True, "interval": 1, "show": args.show, "wait_time": args.wait_time}
        cfg.default_hooks.visualization = {"type": "SegVisualizationHook", **drawing}
        cfg.visualizer.save_dir = args.show_dir
    elif args.show or args.show_dir:
        cfg = trigger_visualization_hook(cfg, args)
    runner = testing_runner(cfg, args.checkpoint, args.data, options_from(args), args.tta)
    if args.out is not None:
        runner.test_evaluator.metrics.append(DumpDetResults(out_file_path=args.out))
    runner.test()
