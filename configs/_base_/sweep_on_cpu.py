# For one core to a run, on a processor that has bf16.
arguments = ["--amp-dtype=bf16", "--channels-last"]
options = {"train_dataloader.num_workers": 0, "val_dataloader.num_workers": 0}
