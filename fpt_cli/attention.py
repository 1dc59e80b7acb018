"""Draw where the neck looks from a point of an image."""

import argparse
from pathlib import Path

from .arguments import add_checkpoint_arguments, options_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoint_arguments(parser)
    parser.add_argument("image", type=Path)
    parser.add_argument(
        "--point",
        type=float,
        nargs=2,
        metavar=("X", "Y"),
        help="in the image's pixels (default: the centre of the surest detection)",
    )
    parser.add_argument(
        "--level",
        type=int,
        help="the query's, from 0 at the finest (default: all for FPT, the finest for the encoder)",
    )
    parser.add_argument(
        "--out", type=Path, metavar="FILE.png", help="default: work_dirs/attention/IMAGE_X_Y.png"
    )


def run(args: argparse.Namespace) -> None:
    from fpt_mmdet.deploy.inferencer import Inferencer
    from fpt_mmdet.explain.picture import draw_attention, point_of_interest

    inferencer = Inferencer(args.checkpoint, args.config, options_from(args), args.device)
    x, y = args.point or point_of_interest(inferencer, args.image)
    out = args.out or Path("work_dirs/attention") / f"{args.image.stem}_{x:.0f}_{y:.0f}.png"
    draw_attention(inferencer, args.image, (x, y), args.level, out)
    print(f"The attention from ({x:.0f}, {y:.0f}) is drawn in {out}.")
