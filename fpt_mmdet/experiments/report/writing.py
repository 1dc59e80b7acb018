"""Write a report's files."""

from pathlib import Path

from ...upstream.atomic_saving import write_atomically
from .formats import as_csv, as_latex, as_markdown, markdown_text, with_section
from .plots import plot_costs, plot_training
from .results import Results, save_results
from .table import figures, make_table

RESULTS = "results.json"
PLOTS = {
    "accuracy_against_cost.png": ("Accuracy against cost", plot_costs),
    "training_curves.png": ("Training curves", plot_training),
}


def _write(path: Path, text: str, encoding: str = "utf-8") -> None:
    write_atomically(path, text.encode(encoding, "backslashreplace"))


def write_report(results: Results, folder: Path) -> None:
    table = make_table(results)
    save_results(results, folder / RESULTS)
    page = f"# {markdown_text(table.title)}\n\n{as_markdown(table)}"
    for name, (caption, plot) in PLOTS.items():
        (folder / name).unlink(missing_ok=True)  # an earlier report's
        if plot(results, folder / name):
            page += f"\n![{caption}]({name})\n"
    _write(folder / "report.md", page)
    _write(folder / "report.tex", as_latex(table))
    _write(folder / "report.csv", as_csv(figures(results)))


def update_page(page: Path, name: str, results: Results) -> None:
    """Put the table into the section `name` of a Markdown page of the user's."""
    _write(page, with_section(page.read_text("utf-8"), name, as_markdown(make_table(results))))
