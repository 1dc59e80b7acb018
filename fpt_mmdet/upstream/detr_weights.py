"""Fault: MMDetection's DETR cannot load DETR's weights as Hugging Face publishes them.

They have the names of the `transformers` model, separate q, k and v, and a class slot for each of
COCO's 91 ids, of which 80 are classes.
"""

import re
from typing import Any

import torch
from mmdet.datasets import CocoDataset
from torch import Tensor

UNUSED_COCO_IDS = (0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
COCO_SLOTS = 92  # the last is "no object"
RENAMES = (
    (r"^model\.", ""),
    (r"^backbone\.conv_encoder\.model\.", "backbone."),
    (r"^input_projection", "neck.convs.0.conv"),
    (r"^query_position_embeddings", "query_embedding"),
    (r"^class_labels_classifier", "bbox_head.fc_cls"),
    (r"^bbox_predictor\.layers\.0", "bbox_head.reg_ffn.layers.0.0"),
    (r"^bbox_predictor\.layers\.1", "bbox_head.reg_ffn.layers.1"),
    (r"^bbox_predictor\.layers\.2", "bbox_head.fc_reg"),
    (r"^decoder\.layernorm", "decoder.post_norm"),
    (r"self_attn_layer_norm", "norms.0"),
    (r"encoder_attn_layer_norm", "norms.1"),
    (r"^(encoder.*)final_layer_norm", r"\1norms.1"),
    (r"^(decoder.*)final_layer_norm", r"\1norms.2"),
    (r"\.self_attn\.", ".self_attn.attn."),
    (r"\.encoder_attn\.", ".cross_attn.attn."),
    (r"\.fc1\.", ".ffn.layers.0.0."),
    (r"\.fc2\.", ".ffn.layers.1."),
)


def is_transformers_detr(weights: dict[str, Tensor]) -> bool:
    return {"class_labels_classifier.weight", "model.query_position_embeddings.weight"} <= {
        *weights
    }


def convert_detr(weights: dict[str, Tensor]) -> dict[str, Any]:
    """A checkpoint for MMDetection's DETR."""
    state = {}
    for name, tensor in weights.items():
        for pattern, replacement in RENAMES:
            name = re.sub(pattern, replacement, name)
        state[name] = tensor
    for name in [name for name in state if ".q_proj." in name]:
        parts = [state.pop(name.replace(".q_proj.", f".{x}_proj.")) for x in "qkv"]
        state[name.replace(".q_proj.", ".in_proj_")] = torch.cat(parts)

    meta: dict[str, Any] = {"converted_from": "transformers DETR"}
    if len(state["bbox_head.fc_cls.bias"]) != COCO_SLOTS:
        return {"state_dict": state, "meta": meta}
    slots = [slot for slot in range(COCO_SLOTS) if slot not in UNUSED_COCO_IDS]
    for name in ("bbox_head.fc_cls.weight", "bbox_head.fc_cls.bias"):
        state[name] = state[name][slots]
    meta["dataset_meta"] = {"classes": CocoDataset.METAINFO["classes"]}
    return {"state_dict": state, "meta": meta}
