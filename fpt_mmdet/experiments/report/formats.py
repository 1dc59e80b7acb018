"""A table as Markdown, LaTeX, CSV and console text, in each of which a name stays text."""

import csv
import io
import re

from terminaltables import AsciiTable

from ...errors import UsageError
from .table import Figures, Table

LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    **{sign: f"$\\{name}$" for sign, name in zip("±≤≥π", ("pm", "le", "ge", "pi"), strict=True)},
    # After a row's end these would be read as its options.
    **{character: f"{{{character}}}" for character in "[]*"},
}
# Only what would take effect, so that the source stays readable.
MARKDOWN = re.compile(
    r"[\\`*<>|~$&]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|^[#+=-](?!\d)|(?<=^\d)[.)](?= )|#$"
)


def one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def markdown_text(text: str) -> str:
    return MARKDOWN.sub(r"\\\g<0>", one_line(text))


def latex_text(text: str) -> str:
    escaped = "".join(LATEX.get(character, character) for character in one_line(text))
    return re.sub(r"([-`'])(?=\1)|[!?](?=`)", r"\g<0>{}", escaped)  # no ligatures


def as_markdown(table: Table) -> str:
    rows = [[markdown_text(cell) for cell in row] for row in (table.heading, *table.rows)]
    rows.insert(1, ["---"] * len(table.heading))
    lines = [f"| {' | '.join(row)} |" for row in rows]
    notes = [f"- {markdown_text(note)}" for note in table.notes]
    return "\n".join([*lines, *([""] if notes else []), *notes]) + "\n"


def as_latex(table: Table) -> str:
    heading, *rows = (
        " & ".join(map(latex_text, row)) + r" \\" for row in (table.heading, *table.rows)
    )
    title = table.title if table.title.endswith(("?", ".", "!")) else f"{table.title}."
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}, and XeLaTeX or LuaLaTeX for non-Latin names.",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{latex_text(' '.join([title, *table.notes]))}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (len(table.heading) - 1)}}}",
        *(r"\toprule", heading, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def as_csv(rows: list[Figures]) -> str:
    def cell(value: object) -> object:
        if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
            return f"'{value}"  # or a spreadsheet would take it for a formula
        return round(value, 5) if isinstance(value, float) else value

    # The fullest row first, so that the columns come in its order.
    names = dict.fromkeys(key for row in sorted(rows, key=len, reverse=True) for key in row)
    out = io.StringIO()
    writer = csv.DictWriter(out, list(names))
    writer.writeheader()
    writer.writerows({key: cell(value) for key, value in row.items()} for row in rows)
    return out.getvalue()


def as_console_text(table: Table) -> str:
    grid = AsciiTable([[one_line(cell) for cell in row] for row in (table.heading, *table.rows)])
    return "\n".join([one_line(table.title), grid.table, *map(one_line, table.notes)])


def with_section(page: str, name: str, text: str) -> str:
    """`page` with `text` between `<!-- NAME -->` and the next `<!-- end -->`."""
    marker = f"<!-- {name} -->\n"
    before, found, rest = page.partition(marker)
    old, end, after = rest.partition("<!-- end -->")
    if not found or not end or "<!--" in old.replace("\\<!--", ""):
        raise UsageError(f"The page needs a line <!-- {name} -->, and after it <!-- end -->.")
    return before + marker + text + end + after
