"""The commands. Each module has `add_arguments(parser)`, `run(args)` and a one-line docstring.

Importing `fpt_mmdet` takes seconds. So this is a package of its own, and imports that in `run`.
"""
