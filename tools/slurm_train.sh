#!/usr/bin/env bash
source "$(dirname "$0")/_common.sh"
(($# >= 4)) || usage "PARTITION JOB_NAME CONFIG WORK_DIR [train.py's arguments]"
srun_tool "$1" "$2" train.py "$3" --work-dir="$4" "${@:5}"
