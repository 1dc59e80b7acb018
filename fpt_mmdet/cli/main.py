"""The Feature Pyramid Transformer for MMDetection 3."""

import argparse
import os
import sys
from collections.abc import Sequence

from . import check_data, demo, test, train
from .mistakes import explain

COMMANDS = {"demo": demo, "train": train, "test": test, "check-data": check_data}
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="fpt", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        summary = module.__doc__
        module.add_arguments(commands.add_parser(name, help=summary, description=summary))
    args = parser.parse_args(argv)
    try:
        COMMANDS[args.command].run(args)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Exception as error:
        message = explain(error)
        if message is None or os.environ.get("FPT_TRACEBACK"):
            raise
        sys.exit(f"fpt {args.command}: error: {message}")
