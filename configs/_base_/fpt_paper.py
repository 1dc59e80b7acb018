# The paper's setting. docs/method.md lists what is uncertain in it.
paper_neck = dict(
    type="FPT",
    pyramid="lateral",
    channels=None,
    st=dict(attention="global"),
    gt=dict(attention="global"),
    fusion="concat",
    norm="SyncBN",
    drop_block=dict(block_size=5, keep_prob=0.9),
)
