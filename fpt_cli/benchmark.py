"""Measure a config's size, speed and memory, beside the same detector with FPN."""

import argparse
import json
from pathlib import Path

from .arguments import add_config_arguments, add_speed_arguments, config_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument(
        "--size",
        type=int,
        nargs=2,
        default=(800, 1333),
        metavar=("HEIGHT", "WIDTH"),
        help="of each image before padding (default: 800 1333)",
    )
    parser.add_argument("--batch-size", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3, help="timed calls, after two to warm up")
    parser.add_argument("--out", type=Path, metavar="FILE.json", help="also save the figures")
    add_speed_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from fpt_mmdet.experiments.benchmark import benchmark_config, benchmark_table
    from fpt_mmdet.experiments.measuring import describe_machine

    results = benchmark_config(config_from(args), tuple(args.size), args.batch_size, args.repeats)
    machine = describe_machine()
    print(f"{machine['gpu'] or machine['processor']}, {machine['threads']} threads,", end=" ")
    print(f"{args.batch_size} x {args.size[0]}x{args.size[1]}\n{benchmark_table(results)}")
    if args.out:
        settings = {
            name: value for name, value in vars(args).items() if name not in ("command", "out")
        }
        record = {"machine": machine, "settings": settings, "results": results}
        args.out.parent.mkdir(parents=True, exist_ok=True)
        args.out.write_text(json.dumps(record, indent=1) + "\n")
