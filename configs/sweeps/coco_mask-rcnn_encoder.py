_base_ = "../_base_/sweep_mask-rcnn.py"

title = "Mask R-CNN on COCO: which attention and positions in the encoder?"
_necks = {
    "sparse, sine (default)": "fpt-encoder",
    "global": "fpt-encoder-global",
    "window": "fpt-encoder-window",
    "linear": "fpt-encoder-linear",
    "downsampled": "fpt-encoder-downsampled",
    "deformable": "fpt-encoder-deformable",
    "positions: learned": "fpt-encoder-pos-learned",
    "positions: conditional": "fpt-encoder-pos-conditional",
    "positions: none": "fpt-encoder-pos-none",
}
variants = {name: f"mask-rcnn_r50_{neck}_1x_coco" for name, neck in _necks.items()}
