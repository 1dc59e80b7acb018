"""Show what a trained neck attends to."""
