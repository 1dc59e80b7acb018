"""Find objects in an image, a folder, a video, a camera or a stream."""

import argparse
import sys
from pathlib import Path

from .arguments import add_checkpoint_arguments, options_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoint_arguments(parser)
    parser.add_argument("source", help="an image, a folder, a video, a camera's number or a URL")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: work_dirs/predict/run_N")
    parser.add_argument(
        "--score-threshold",
        "--score-thr",
        type=float,
        default=0.3,
        metavar="SCORE",
        help="drop detections below this (default: %(default)s)",
    )
    parser.add_argument("--classes", nargs="+", metavar="NAME", help="keep only these")
    parser.add_argument("--batch-size", type=int, default=1, help="of images of one size")
    parser.add_argument("--no-draw", action="store_true", help="write only predictions.jsonl")
    parser.add_argument("--max-frames", type=int, metavar="N", help="stop after so many")
    parser.add_argument(
        "--reconnects",
        type=int,
        default=5,
        metavar="N",
        help="tries to get a lost stream back (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> None:
    from fpt_mmdet import Predictor, predict_source

    predictor = Predictor(
        args.checkpoint,
        score_threshold=args.score_threshold,
        classes=args.classes,
        config=args.config,
        options=options_from(args),
        device=args.device,
    )
    summary = predict_source(
        predictor,
        args.source,
        args.out,
        batch_size=args.batch_size,
        draw=not args.no_draw,
        max_frames=args.max_frames,
        reconnects=args.reconnects,
    )
    if summary.frames:
        print(f"{summary.detections} detections in {summary.frames} images: see {summary.folder}.")
    if summary.failures:
        sys.exit(f"fpt predict: {len(summary.failures)} of the inputs could not be read whole.")
    if summary.signal:
        sys.exit(128 + summary.signal)
