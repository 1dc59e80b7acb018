title = "Does FPT help the quick segmentor?"
options = {"train_dataloader.num_workers": 0}
variants = {"pyramid alone": "fcn_r18_ufp_quick", "with FPT": "fcn_r18_fpt_quick"}
