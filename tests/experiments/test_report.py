import csv
import io
import json
import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from processes import Command
from scipy.stats import ttest_ind

from fpt_mmdet.errors import UsageError
from fpt_mmdet.experiments.report.collecting import collect
from fpt_mmdet.experiments.report.formats import (
    as_csv,
    as_latex,
    as_markdown,
    one_line,
    with_section,
)
from fpt_mmdet.experiments.report.results import Results, Run, Variant, load_results
from fpt_mmdet.experiments.report.table import figures, make_table
from fpt_mmdet.experiments.report.uncertainty import difference
from fpt_mmdet.experiments.report.writing import write_report

AWKWARD = ["=1+1", "a|b", "_x_ *y* `z`", "<b>&amp;", "$\\bad{$ 50% #1 ~^", "[a](b)", "ü\nß", "1. a"]


def variant(name, *scores, status="finished"):
    runs = [
        Run(seed, status, name * (status == "failed"), [(9, {"bbox_mAP": score})], [(5, 1.0)])
        for seed, score in enumerate(scores)
    ]
    return Variant(name, runs, {"parameters": 2e6, "flops": 3e9})


def test_the_interval_is_welchs():
    ours, base = [40.1, 41.0, 40.4, 42.0], [38.0, 38.9, 38.2]
    low, high = ttest_ind(ours, base, equal_var=False).confidence_interval()
    found = difference(ours, base)
    assert (found.mean - found.margin, found.mean + found.margin) == pytest.approx((low, high))


def test_the_table_says_what_the_seeds_can_tell():
    rows = [
        variant("base", 30, 31, 32),
        variant("near", 31, 32, 33),
        variant("far", 40, 41, 42),
        variant("low", 20, 21, 22),
        variant("once", 50),
        variant("cut", 99, status="unfinished"),
    ]
    table = make_table(Results("t", "base", rows))
    assert [row[1:4] for row in table.rows] == [
        ["3", "31.0 ± 1.0", "baseline"],
        ["3", "32.0 ± 1.0", "+1.0 [-1.3, +3.3] within noise"],
        ["3", "41.0 ± 1.0", "+10.0 [+7.7, +12.3] better"],
        ["3", "21.0 ± 1.0", "-10.0 [-12.3, -7.7] worse"],
        ["1", "50.0", "+19.0 noise unknown"],
        ["1 unfinished", "", ""],
    ]


@given(st.sampled_from(AWKWARD) | st.text("ab1 _*`|<>[]()!#&;:\\~-+=.\n", min_size=1, max_size=9))
def test_a_name_stays_text_in_markdown(name):
    name = name if name.strip() else "a"
    results = Results(name, name, [variant(name, 1, status="failed")])
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(as_markdown(make_table(results)))
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} == {"text"}
    texts = ["".join(child.content for child in children) for children in inline]
    assert one_line(name) in texts and texts[-1] == one_line(f"{name}, seed 0, failed: {name}")


def test_names_stay_text_in_csv_latex_and_plots(tmp_path):
    results = Results(AWKWARD[4], AWKWARD[0], [variant(name, 1, 2) for name in AWKWARD])
    rows = list(csv.DictReader(io.StringIO(as_csv(figures(results)))))
    assert [row["name"] for row in rows] == ["'=1+1", *AWKWARD[1:]]
    latex = as_latex(make_table(results))
    assert r"\$\textbackslash{}bad\{\$ 50\% \#1 \textasciitilde{}\textasciicircum{}" in latex
    body = [line for line in latex.splitlines() if line.endswith(r"\\")]
    assert len(body) == 1 + len(AWKWARD) and not any(line[0] in "[*" for line in body)
    assert len({len(re.findall(r"(?<!\\)&", line)) for line in body}) == 1

    write_report(results, tmp_path)
    assert len(list(tmp_path.glob("*.png"))) == 2
    assert make_table(load_results(tmp_path / "results.json")) == make_table(results)


def test_ordinary_work_directories_are_grouped_by_config(trained, tmp_path):
    def copy(name, seed, change=("", "")):
        folder = shutil.copytree(
            trained[1], tmp_path / name, ignore=shutil.ignore_patterns("*.pth")
        )
        (record,) = folder.glob("*/run.json")
        record.write_text(json.dumps({**json.loads(record.read_text()), "seed": seed}))
        for config in folder.rglob("*.py"):
            config.write_text(config.read_text().replace(*change))
        return folder

    copy("a", 0), copy("a_again", 0), copy("a_other_seed", 1)
    (copy("b", 0, ("channels=32,\n", "channels=32,  \n")) / "finished").unlink()
    copy("narrow", 0, ("        channels=32", "        channels=16"))
    (copy("longer", 0, ("max_epochs=2", "max_epochs=3")) / "finished").unlink()
    results, _ = collect([tmp_path])
    assert {v.name: [run.status for run in v.runs] for v in results.variants} == {
        "a": ["finished"] * 2,
        "longer": ["unfinished"],
        "narrow": ["finished"],
    }
    # The first release wrote no mark at a run's end.
    assert collect([tmp_path / "b"])[0].variants[0].runs[0].status == "finished"

    Command("report", "a", "narrow", "--out=r", "--size", 64, 64, cwd=tmp_path).succeeds()
    wide, narrow = csv.DictReader((tmp_path / "r/report.csv").open(encoding="utf-8"))
    assert all(float(wide[key]) > float(narrow[key]) > 0 for key in ("parameters", "flops"))
    assert float(wide["seconds"]) > 0 and float(wide["memory_mb"]) > 0


def test_a_work_directory_of_mmdetections_own_is_read(trained, tmp_path):
    ours = "*.pth", "run.json", "metrics.json", "finished"
    shutil.copytree(trained[1], tmp_path / "stock", ignore=shutil.ignore_patterns(*ours))
    stock, own = (collect([folder])[0].variants[0].runs for folder in (tmp_path, trained[1]))
    assert stock == own and len(own[0].validations) == 2 and own[0].status == "finished"


def test_rows_that_were_scored_on_other_data_are_not_compared():
    other = variant("other", 50, 51)
    other.scored_on = "other data"
    assert "bbox_mAP_difference" not in figures(Results("", "a", [variant("a", 1, 2), other]))[1]


def test_a_wrong_source_is_named(tmp_path):
    (tmp_path / "new.json").write_text('{"format": 99}')
    (tmp_path / "other.json").write_text("[1]")
    for name, message in {
        "gone": "does not exist",
        "": "holds no sweep",
        "new.json": "needs a newer",
        "other.json": "is not a file that",
    }.items():
        with pytest.raises(UsageError, match=message):
            collect([tmp_path / name])


def test_a_page_keeps_all_but_its_section():
    page = "a\n<!-- x -->\nold\n<!-- end -->\nb\n<!-- y -->\n<!-- end -->"
    assert with_section(page, "x", "\\1 new\n") == page.replace("old", "\\1 new")
    with pytest.raises(UsageError, match="needs a line"):
        with_section(page.replace("<!-- end -->", "", 1), "x", "new")
