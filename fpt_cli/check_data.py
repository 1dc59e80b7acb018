"""Check a COCO-format folder as training would, and show what is in it."""

import argparse
import json
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DIR")
    parser.add_argument("--json", action="store_true", help="print the statistics as JSON")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("work_dirs/check-data"),
        metavar="DIR",
        help="where the sheet of samples goes (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> None:
    from fpt_mmdet.data.inspection import inspect_folder, sample_sheet, statistics, statistics_table

    splits, classes, notes = inspect_folder(args.data)
    summary = {name: statistics(split, classes) for name, split in splits.items()}
    print(json.dumps(summary, indent=1) if args.json else statistics_table(summary))

    args.out.mkdir(parents=True, exist_ok=True)
    picture = args.out / f"{args.data.resolve().name}_samples.jpg"
    sample_sheet(splits, classes).save(picture, quality=90)
    for line in [*notes, f"Annotated samples: {picture}"]:
        print(line, file=sys.stderr if args.json else sys.stdout)
