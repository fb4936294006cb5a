# shellcheck shell=sh disable=SC2154,SC2242
# What the scheduler is given, after the lines that set run, library, launch, first, array, log and shell.
# It never creates a directory, so a straggler of a forgotten job does nothing.
for try in 1 2 3 4; do
	if [ -r "$launch" ] && [ -r "$library" ]; then
		exec "$(command -v "$shell" || echo /bin/sh)" "$library" unit "$run" "$first" "$array" "$log"
	fi
	[ "$try" = 1 ] || sleep 1
	# Opening a directory makes NFS look again at the names in it.
	for dir in "${run%/*/*}" "${run%/*}" "$run" "${library%/*}"; do true <"$dir"; done 2>/dev/null
done
if [ -r "$library" ]; then
	# The job has ended, or has been forgotten.
	rm -f "$log" "$log".*
	exit @NOTHING_TO_DO@
fi
echo "muster: $run cannot be read on this node" >&2
exit @CANNOT_RECORD@
