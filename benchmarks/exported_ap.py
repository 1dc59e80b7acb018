"""Box AP and time of an exported RetinaNet in ONNX Runtime, against its checkpoint in PyTorch.

python -m benchmarks.exported_ap CHECKPOINT DATA
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxruntime
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from fpt_mmdet import Predictor
from fpt_mmdet.data.splits import testing_split
from fpt_mmdet.deploy.export.exporting import export_model

from .recording import save


def box_ap(file: Path, detections: list[dict[str, Any]]) -> float:
    truth = COCO(str(file))
    truth.dataset.setdefault("info", {})
    scoring = COCOeval(truth, truth.loadRes(detections), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    return round(float(scoring.stats[0]), 5)


def main(checkpoint: Path, data: Path) -> None:
    predictor, split = (
        Predictor(checkpoint, score_threshold=0.05),
        testing_split(data, None, []).read(),
    )
    with TemporaryDirectory() as scratch:
        export_model(predictor, file := Path(scratch) / "model.onnx")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(file, options)

    def in_torch(item: dict[str, Any]) -> list[tuple[Any, ...]]:
        return [(d.box, d.score, d.class_index) for d in predictor.predict([item])[0]]

    def in_onnx(item: dict[str, Any]) -> list[tuple[Any, ...]]:
        images = item["inputs"].flip(0)[None].float().numpy()
        boxes, scores, labels = (x[0] for x in session.run(None, {"images": images}))
        boxes = boxes / np.tile(item["data_samples"].scale_factor, 2)
        return [row for row in zip(boxes, scores, labels, strict=True) if row[2] >= 0]

    items, results = [predictor.prepare(predictor.read(image.path)) for image in split.images], {}
    for name, run in (("PyTorch", in_torch), ("ONNX Runtime", in_onnx)):
        run(items[0])
        start = time.perf_counter()
        found = list(map(run, items))
        seconds = round((time.perf_counter() - start) / len(items), 5)
        detections = [
            {
                "image_id": image.id,
                "category_id": split.category_ids[predictor.classes[label]],
                "bbox": [float(x) for x in (x1, y1, x2 - x1, y2 - y1)],
                "score": float(score),
            }
            for image, rows in zip(split.images, found, strict=True)
            for (x1, y1, x2, y2), score, label in rows
        ]
        results[name] = {"box_ap": box_ap(split.file, detections), "seconds": seconds}
    print(results)
    save("exported_ap", {"results": results})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("data", type=Path)
    main(**vars(parser.parse_args()))
