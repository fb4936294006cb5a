# shellcheck shell=sh disable=SC2154
# What the scheduler is given, after the lines that set run, first and shell. It never creates the directory, so a
# straggler of a forgotten job does nothing.
for try in 1 2 3 4; do
	# shellcheck disable=SC1091
	[ ! -r "$run/environ.sh" ] || . "$run/environ.sh"
	[ ! -r "$run/run.sh" ] || exec "$(command -v "$shell" || echo /bin/sh)" "$run/run.sh" unit "$run" "$first" "$array"
	[ "$try" = 4 ] || sleep 1
done
echo "muster: $run cannot be read on this node" >&2
exit 114
