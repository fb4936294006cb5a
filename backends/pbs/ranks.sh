# shellcheck shell=sh disable=SC2016
# Usage: ranks NODES RANKS COMMAND...
# Starts RANKS copies of the command on each node, and waits for them. pbsdsh gives a copy no usable number, so each
# node starts its own. They form a pipeline because & would make them ignore SIGINT.
nodes=$1 ranks=$2
shift 2
PATH=$PATH:${PBS_O_PATH:-/usr/bin}
on_node='
rank=$1 end=$2
shift 2
start() {
	[ "$rank" -lt "$end" ] || return 0
	_m_sched_given_rank=$rank "$@" </dev/null >&2 | { rank=$((rank + 1)); start "$@"; }
}
start "$@"'
slots=$(wc -l <"$PBS_NODEFILE") || exit
node=0
while [ "$node" -lt "$nodes" ]; do
	pbsdsh -n $((node * slots / nodes)) -- /bin/sh -c "$on_node" ranks $((node * ranks)) $((node * ranks + ranks)) "$@" &
	node=$((node + 1))
done
wait
