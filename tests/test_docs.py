import re
import shutil
from pathlib import Path

import pytest

from benchmarks.tables import PAGE, with_tables
from fpt_cli.main import main
from fpt_mmdet import __version__
from fpt_mmdet.engine.config_files import shipped_configs
from fpt_mmdet.experiments.report.results import load_results
from fpt_mmdet.experiments.sweep.definition import read_sweep

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_tables_are_those_of_the_saved_results():
    assert with_tables(PAGE.read_text()) == PAGE.read_text()


def test_the_sweeps_tables_are_those_of_their_saved_results(tmp_path):
    files = sorted(ROOT.glob("benchmarks/results/sweeps/*.json"))
    page = shutil.copy(ROOT / "docs/ablations.md", tmp_path)
    main(["report", *map(str, files), "--page", page])
    assert Path(page).read_text() == (ROOT / "docs/ablations.md").read_text()
    assert len(files) == Path(page).read_text().count("<!-- end -->")
    for file in files:  # and so still describe the shipped sweeps
        names = [variant.name for variant in load_results(file).variants]
        assert names == [variant.name for variant in read_sweep(file.stem).variants]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_config_names_exist(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
    names = re.findall(r"(?<![\w}{-])[a-z-]+_r\d+_[a-z0-9_-]*(?:coco|quick|demo)\b", text)
    assert set(names) <= set(shipped_configs())


def test_the_changelog_has_this_version():
    assert f"## {__version__}\n" in (ROOT / "CHANGELOG.md").read_text()
