#!/usr/bin/env bash
# Runs a gpn-dgl command as this host's part of a torchrun job.
set -euo pipefail
exec torchrun \
  --nnodes "${HOSTS:?the number of hosts}" \
  --nproc-per-node "${WORKERS_PER_HOST:?one for each GPU}" \
  --rdzv-backend c10d \
  --rdzv-endpoint "${RENDEZVOUS:?host:port, the same on every host}" \
  -m gpn_dgl "$@"
