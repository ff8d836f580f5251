#!/usr/bin/env bash
# A real Slurm with two nodes on loopback, for trying and testing jobs. It needs Debian's or Ubuntu's packages
# slurmctld, slurmd, slurm-client and munge, but no systemd, and keeps all its files in DIR.
#
#   distributed/local-slurm.sh start DIR && . DIR/env
#   distributed/local-slurm.sh stop DIR
set -euo pipefail
PATH=$PATH:/usr/sbin

fail() {
  echo "local-slurm: $*" >&2
  exit 1
}

within() {
  local deadline=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.2
  done
}

# Matching the folder too spares a process that merely inherited a stale id.
daemons() {
  cat "$dir"/*.pid 2>/dev/null | while read -r pid || [ -n "$pid" ]; do
    if grep -qsF "$dir/" "/proc/$pid/cmdline"; then echo "$pid"; fi
  done
}
no_daemons() { [ -z "$(daemons)" ]; }
no_jobs() { [ -z "$(squeue --noheader)" ]; }
nodes_are_idle() { [ "$(sinfo --noheader --partition main --format '%D %t' 2>/dev/null)" = "2 idle" ]; }

configure() {
  local host ports
  host=$(hostname -s)
  read -ra ports < <(python3 -c 'import socket
sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
print(*(each.getsockname()[1] for each in sockets))')
  local node="NodeHostname=$host NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000"
  cat >"$SLURM_CONF" <<END
ClusterName=local
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=${ports[0]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
# A requeued job waits until its old credential has expired.
AuthInfo=socket=$dir/munge.socket,cred_expire=10
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/%n
SlurmctldPidFile=$dir/controller.pid
SlurmdPidFile=$dir/%n.pid
SlurmctldLogFile=$dir/controller.log
SlurmdLogFile=$dir/%n.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=n1 Port=${ports[1]} $node
NodeName=n2 Port=${ports[2]} $node
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
END
  echo "export SLURM_CONF=$SLURM_CONF GLOO_SOCKET_IFNAME=lo" >"$dir/env"
}

start() {
  for program in munged slurmctld slurmd sbatch; do
    command -v $program >/dev/null || fail "$program is missing: apt install slurmctld slurmd slurm-client munge"
  done
  no_daemons || fail "a cluster is already running in $dir"
  [ -e "$SLURM_CONF" ] || [ -z "$(ls -A "$dir" 2>/dev/null)" ] || fail "$dir holds other files; choose a new folder"
  mkdir -p "$dir"/{state,n1,n2}
  configure
  trap 'stop; fail "Slurm did not start; its logs are in $dir"' ERR
  set -E
  (umask 077 && head -c 128 /dev/urandom >"$dir/munge.key")
  munged --force --socket "$dir/munge.socket" --key-file "$dir/munge.key" --pid-file "$dir/munge.pid" \
    --log-file "$dir/munge.log" --seed-file "$dir/munge.seed" 2>/dev/null
  slurmctld -f "$SLURM_CONF"
  slurmd -f "$SLURM_CONF" -N n1
  slurmd -f "$SLURM_CONF" -N n2
  within 60 nodes_are_idle
  echo "Slurm is running. To use it: . $dir/env"
}

stop() {
  if no_daemons; then return; fi
  if scontrol ping &>/dev/null; then
    scancel --user "$(id -un)"
    within 45 no_jobs || true
  fi
  daemons | xargs kill
  within 20 no_daemons || daemons | xargs kill -KILL
}

[[ $# = 2 && $1 =~ ^(start|stop)$ ]] || fail "usage: $0 start|stop DIR"
dir=$(realpath -m -- "$2")
[[ $dir =~ ^[[:alnum:]/._-]{1,90}$ ]] || fail "slurm.conf needs a short path of letters, digits and /._-, not $dir"
export SLURM_CONF=$dir/slurm.conf
"$1"
