"""Compare runs in tables (Markdown, CSV and LaTeX) and plots."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        type=Path,
        metavar="SOURCE",
        help="a sweep's folder or file, a work directory, a folder of those, or a results.json",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="default: report/ in the first folder, or else in work_dirs",
    )
    parser.add_argument("--baseline", metavar="NAME", help="default: the sweep's, or the first row")
    parser.add_argument(
        "--costs",
        choices=["all", "counts", "none"],
        default="all",
        help="`counts` gives parameters and FLOPs; `all` also times, which needs an idle machine",
    )
    parser.add_argument(
        "--size",
        type=int,
        nargs=2,
        metavar=("HEIGHT", "WIDTH"),
        help="of the image that costs are measured on (default: the validation's scale)",
    )
    parser.add_argument(
        "--page",
        type=Path,
        metavar="FILE.md",
        help="instead, put each source's table in this page, from <!-- STEM --> to <!-- end -->",
    )


def run(args: argparse.Namespace) -> None:
    from fpt_mmdet.experiments.report.collecting import collect
    from fpt_mmdet.experiments.report.costs import add_costs
    from fpt_mmdet.experiments.report.formats import as_console_text
    from fpt_mmdet.experiments.report.table import make_table
    from fpt_mmdet.experiments.report.writing import update_page, write_report

    for sources in [[source] for source in args.sources] if args.page else [args.sources]:
        results, configs = collect(sources, args.baseline)
        if args.costs != "none":
            add_costs(results, configs, args.size and tuple(args.size), timed=args.costs == "all")
        first = sources[0]
        if args.page:
            update_page(args.page, first.resolve().stem, results)
            continue
        out = args.out or (Path("work_dirs") if first.is_file() else first) / "report"
        write_report(results, out)
        print(f"{as_console_text(make_table(results))}\nThe tables and plots are in {out}.")
