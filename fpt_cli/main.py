"""The Feature Pyramid Transformer for MMDetection 3."""

import argparse
import io
import os
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

from . import attention, benchmark, check_data, demo, export, predict, report, sweep, test, train

COMMANDS = {
    "demo": demo,
    "train": train,
    "test": test,
    "check-data": check_data,
    "predict": predict,
    "export": export,
    "sweep": sweep,
    "report": report,
    "attention": attention,
    "benchmark": benchmark,
}
INTERRUPTED = 130


def _without_credentials(message: str) -> str:
    return re.sub(r"(://[^\s?]*)\?\S*", r"\1", re.sub(r"://\S*@", "://", message))


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(_without_credentials(message))


def main(argv: Sequence[str] | None = None) -> None:
    parser = _Parser(prog="fpt", description=__doc__)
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
        sys.exit(f"fpt {args.command}: error: {_without_credentials(message)}")
