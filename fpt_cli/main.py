"""The Feature Pyramid Transformer for MMDetection 3."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from . import benchmark, check_data, demo, report, sweep, test, train

COMMANDS = {
    "demo": demo,
    "train": train,
    "test": test,
    "check-data": check_data,
    "sweep": sweep,
    "report": report,
    "benchmark": benchmark,
}
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="fpt", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        summary = module.__doc__
        module.add_arguments(commands.add_parser(name, help=summary, description=summary))
    args = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class's name may be beyond the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        COMMANDS[args.command].run(args)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Exception as error:
        if "fpt_mmdet" not in sys.modules or os.environ.get("FPT_TRACEBACK"):
            raise
        from fpt_mmdet.mistakes import explain

        if (message := explain(error)) is None:
            raise
        sys.exit(f"fpt {args.command}: error: {message}")
