"""Many training runs from one file."""
