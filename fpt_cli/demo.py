"""Train a tiny RetinaNet with FPN and with FPT on generated images, and compare them."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--work-dir",
        type=Path,
        default=Path("work_dirs/demo"),
        help="each demo gets a new folder in here (default: %(default)s)",
    )
    parser.add_argument("--images", type=int, default=800, help="training images to generate")
    parser.add_argument("--epochs", type=int, default=4)


def run(args: argparse.Namespace) -> None:
    from fpt_mmdet.experiments.demo import CAVEAT, run_demo

    scores, picture = run_demo(args.work_dir, args.images, args.epochs)
    print()
    for neck, score in scores.items():
        print(f"{neck}  box AP {100 * score:5.1f}")
    print(f"\n{CAVEAT}\nSide by side: {picture}")
