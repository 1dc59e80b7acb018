"""Lay out the wheel, with `configs/` inside the package. Metadata is in pyproject.toml."""

from pathlib import Path

from setuptools import find_packages, setup

lines = (Path(__file__).parent / "requirements.txt").read_text().splitlines()

setup(
    install_requires=[line for line in lines if line and not line.startswith("#")],
    packages=[*find_packages(include=["fpt_mmdet*", "fpt_cli"]), "fpt_mmdet.configs"],
    package_dir={"fpt_mmdet.configs": "configs"},
    package_data={"fpt_mmdet": ["py.typed"], "fpt_mmdet.configs": ["**/*.py"]},
    include_package_data=False,
)
