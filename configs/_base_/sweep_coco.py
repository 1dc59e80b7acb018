# The 1x recipe has two images on each of eight GPUs.
processes = 8
seeds = [0, 1, 2]

# For each question, its rows and their necks as the configs name them.
_necks = {
    "FPN": "fpn",
    "PAFPN": "pafpn",
    "BFP": "bfp",
    "CARAFE": "carafe",
    "BiFPN": "bifpn",
    "ASFF": "asff",
    "FPT": "fpt",
    "FPT, as in the paper": "fpt-paper",
    "encoder": "fpt-encoder",
}
_transformers = {
    "none (FPN)": "fpn",
    "ST": "fpt-st",
    "GT": "fpt-gt",
    "RT": "fpt-rt",
    "ST + GT": "fpt-st-gt",
    "ST + RT": "fpt-st-rt",
    "GT + RT": "fpt-gt-rt",
    "ST + GT + RT": "fpt",
    "non-local block": "fpt-non-local",
    "control: convolutions": "conv-control",
}
_attention = {
    "global": "fpt-global",
    "default": "fpt",
    "pooled": "fpt-pooled",
    "local": "fpt-local",
    "control: strictly local": "fpt-strictly-local",
}
_details = {
    "default": "fpt",
    "dot product in GT": "fpt-gt-dot",
    "1 part": "fpt-parts1",
    "2 parts": "fpt-parts2",
    "4 parts": "fpt-parts4",
    "8 parts": "fpt-parts8",
    "lateral input": "fpt-lateral",
    "SyncBN": "fpt-syncbn",
    "DropBlock": "fpt-dropblock",
}
_encoder = {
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
