"""The commands. Each module has `add_arguments(parser)`, `run(args)` and a one-line docstring."""
