#!/usr/bin/env bash
source "$(dirname "$0")/_common.sh"
(($# >= 4)) || usage "PARTITION JOB_NAME CONFIG CHECKPOINT [test.py's arguments]"
srun_tool "$1" "$2" test.py "$3" "$4" "${@:5}"
