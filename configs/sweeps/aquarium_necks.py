_base_ = "../_base_/sweep_on_cpu.py"

title = "Which neck is best on the aquarium set?"
seeds = [0, 1, 2]
variants = {
    "FPN": "gfl_r18_fpn_quick",
    "PAFPN": {"config": "gfl_r18_fpn_quick", "model.neck.type": "PAFPN"},
    "FPT": "gfl_r18_fpt_quick",
    "encoder": "gfl_r18_fpt-encoder_quick",
}
