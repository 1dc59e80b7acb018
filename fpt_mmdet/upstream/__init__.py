"""Bridges over gaps in mmcv, MMEngine and MMDetection. Nothing else patches another package."""

from importlib import import_module

# mmcv_ops comes first: until it is installed, `mmdet.models` cannot be imported.
BRIDGES = (
    "mmcv_ops",
    "mmcv_deformable",
    "mmcv_carafe",
    "package_paths",
    "safe_loading",
    "atomic_saving",
    "hugging_face",
    "image_loading",
    "slurm_port",
    "cpu_distributed",
    "image_sizes",
    "half_precision",
)


def install() -> None:
    for name in BRIDGES:
        import_module(f".{name}", __name__).install()
