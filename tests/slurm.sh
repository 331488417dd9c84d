#!/usr/bin/env bash
# Run a command beside a one-node Slurm of its own, which ends with it:   tests/slurm.sh lm-ablate run --slurm
# Needs root, and Debian's slurm-wlm and iproute2. It has a private network, so it reaches nothing and nothing reaches it.
# A job in the partition `urgent` pre-empts those in `main`.
set -euo pipefail

if [ -z "${OWN_SLURM:-}" ]; then
  [ $# -gt 0 ] || { echo "Name the command to run, such as: $0 lm-ablate run --slurm" >&2; exit 2; }
  for program in munged slurmctld slurmd ip unshare; do
    command -v $program > /dev/null || { echo "$program is missing: apt-get install slurm-wlm iproute2" >&2; exit 2; }
  done
  OWN_SLURM=1 exec unshare --net --uts "$0" "$@"
fi

hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo # with 127.0.0.1 alone, getaddrinfo finds nothing

folder=$(mktemp -d)
chmod 755 "$folder"
daemons=()
finish() {
  scancel --full --me 2> /dev/null || true
  for _ in $(seq 30); do [ -n "$(squeue -h 2> /dev/null)" ] && sleep 1 || break; done
  kill "${daemons[@]}" 2> /dev/null || true
  wait
  rm -rf "$folder"
}
trap finish EXIT

export SLURM_CONF=$folder/slurm.conf
cat > "$SLURM_CONF" << END
ClusterName=own
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$folder/munge.socket,cred_expire=20
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=localhost NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=$(awk '/MemTotal/ {print int($2 / 1024)}' /proc/meminfo)
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
END

(umask 077; head -c 128 /dev/urandom > "$folder/munge.key")
munged --foreground --force --key-file="$folder/munge.key" --socket="$folder/munge.socket" \
  --pid-file="$folder/munge.pid" --seed-file="$folder/munge.seed" &> "$folder/munged.log" &
daemons+=($!)
for _ in $(seq 50); do [ -S "$folder/munge.socket" ] || sleep 0.1; done
slurmctld -D &> "$folder/slurmctld.log" &
daemons+=($!)
slurmd -D &> "$folder/slurmd.log" &
daemons+=($!)

idle() { [ "$(sinfo -h -p main -o %T 2> /dev/null)" = idle ]; }
for _ in $(seq 30); do idle || sleep 1; done
idle || { echo "Slurm did not start:" >&2; tail -n 20 "$folder"/*.log >&2; exit 1; }
"$@"
