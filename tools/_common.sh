# Sourced by the launch scripts. Sets TOOLS, and PYTHON unless it is set already.
set -euo pipefail
TOOLS=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

# The active Python if it has MMDetection, or else the one that `make install` made.
if [[ -z ${PYTHON:-} ]]; then
  PYTHON=python
  finds_mmdet='import importlib.util as u, sys; sys.exit(not u.find_spec("mmdet"))'
  if [[ -x $TOOLS/../.venv/bin/python ]] && ! python -c "$finds_mmdet" 2>/dev/null; then
    PYTHON=$TOOLS/../.venv/bin/python
  fi
fi

usage() {
  echo "usage: $0 $*" >&2
  exit 2
}

# torchrun_tool PROCESSES SCRIPT ARGUMENTS...
torchrun_tool() {
  local where=(--nnodes="${NNODES:-1}" --nproc-per-node="$1")
  if [[ ${NNODES:-1} == 1 && -z ${PORT:-} ]]; then
    # Any free port, so that two jobs can share a host.
    where+=(--rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0 --local-addr=127.0.0.1)
  else
    where+=(--node-rank="${NODE_RANK:-0}" --master-addr="${MASTER_ADDR:-127.0.0.1}")
    where+=(--master-port="${PORT:-29500}")
  fi
  exec "$PYTHON" "$TOOLS/_torchrun.py" "${where[@]}" "$TOOLS/$2" --launcher=pytorch "${@:3}"
}

# srun_tool PARTITION JOB_NAME SCRIPT ARGUMENTS...
srun_tool() {
  local gpus=${GPUS:-8}
  local per_node=${GPUS_PER_NODE:-$((gpus < 8 ? gpus : 8))}
  # shellcheck disable=SC2086  # SRUN_ARGS holds several words
  exec srun --partition="$1" --job-name="$2" --gres="gpu:$per_node" --ntasks="$gpus" \
    --ntasks-per-node="$per_node" --cpus-per-task="${CPUS_PER_TASK:-5}" --kill-on-bad-exit=1 \
    ${SRUN_ARGS:-} "$PYTHON" -u "$TOOLS/$3" --launcher=slurm "${@:4}"
}
