title = "What does sparse attention give up against global?"
base = "retinanet_r18_fpt_demo"
seeds = [0, 1, 2]

# RT's pooling and the mean in pi are global too, so the strictly local FPT has neither.
_local = dict(attention="local", mix="constant")
_global = dict(attention="global")
_encoder = dict(config="retinanet_r18_fpt-encoder_demo")
variants = {
    "FPT, global": {"model.neck.st": _global, "model.neck.gt": _global},
    "FPT, sparse (default)": {},
    "FPT, strictly local": {
        "model.neck.st": _local,
        "model.neck.gt": _local,
        "model.neck.rt": None,
    },
    "encoder, global": {**_encoder, "model.neck.attention": "global"},
    "encoder, sparse (default)": _encoder,
}
