#!/usr/bin/env bash
source "$(dirname "$0")/_common.sh"
(($# >= 2)) || usage "CONFIG GPUS [train.py's arguments]"
torchrun_tool "$2" train.py "$1" "${@:3}"
