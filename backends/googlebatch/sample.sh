# shellcheck shell=sh
# Samples what the descendants of some processes use. It runs apart from supervise.sh, which must never be kept from a
# signal or a deadline. Usage: sample.sh EVENTS once|repeat PID...
#
# Writes: "sampled KIB TICKS" to EVENTS: the memory that they hold, or that one of them has held, and their time so far.

events=$1 mode=$2
shift 2

find_children() {
	children=''
	for parent; do
		for file in "/proc/$parent"/task/*/children; do
			some=''
			read -r some <"$file"
			children="$children $some"
		done
	done
}

add() {
	read -r line <"/proc/$1/stat" || return
	while read -r name size _; do
		case $name in
		VmHWM:) mark=$((size > mark ? size : mark)) ;;
		VmRSS:)
			held=$((held + size))
			break
			;;
		esac
	done <"/proc/$1/status"
	# The name in brackets is the job's to choose, and may hold a newline. What follows it is a letter and numbers.
	case ${line##*) } in [!A-Za-z]* | ?*[!0-9\ -]*) return ;; esac
	# shellcheck disable=SC2086
	set -- ${line##*) }
	[ $# -lt 22 ] || ticks=$((ticks + ${12} + ${13} + ${14} + ${15}))
}

# shellcheck disable=SC2086
sample() {
	held=0 mark=0 ticks=0 count=0
	find_children "$@"
	set -- $children
	while [ $# -gt 0 ]; do
		for pid; do
			# A stop waits for the single sample, so that one is cut short.
			[ "$mode" = repeat ] || [ $((count += 1)) -le 64 ] || break 2
			add "$pid"
		done
		find_children "$@"
		set -- $children
	done
	echo "sampled $((held > mark ? held : mark)) $ticks" >"$events"
}

if [ "$mode" = once ]; then
	sample "$@"
	exit
fi
# The samples grow rarer, to one in 10 seconds.
tenths=10
while { sleep $((tenths / 10)) || sleep 1; } && sample "$@"; do tenths=$((tenths + (tenths < 100))); done
