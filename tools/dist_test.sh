#!/usr/bin/env bash
source "$(dirname "$0")/_common.sh"
(($# >= 3)) || usage "CONFIG CHECKPOINT GPUS [test.py's arguments]"
torchrun_tool "$3" test.py "$1" "$2" "${@:4}"
