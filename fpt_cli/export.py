"""Write a checkpoint as ONNX for any image size and batch, and check it in ONNX Runtime."""

import argparse
from pathlib import Path

from .arguments import add_checkpoint_arguments, options_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoint_arguments(parser, device=False)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    parser.add_argument(
        "--features", action="store_true", help="only backbone and neck, also of a RetinaNet"
    )


def run(args: argparse.Namespace) -> None:
    from fpt_mmdet.deploy.export.exporting import export_model
    from fpt_mmdet.deploy.inferencer import Inferencer

    inferencer = Inferencer(args.checkpoint, args.config, options_from(args), "cpu")
    print("Tracing and checking, which takes a minute or more.", flush=True)
    done = export_model(inferencer, args.out, features_only=args.features)
    what = "backbone and neck" if done.outputs[0].startswith("level") else "whole detector"
    print(f"Wrote the {what} to {args.out}, with the outputs {', '.join(done.outputs)}.")
    matched = f", and {done.detections} detections were compared" * bool(done.detections)
    print(f"At other sizes, its maps are within {done.error:.1e} of PyTorch's{matched}.")
