# Lets MMDetection's own tools find the necks, where compiled mmcv lets those tools start.
custom_imports = dict(imports=["fpt_mmdet"])
