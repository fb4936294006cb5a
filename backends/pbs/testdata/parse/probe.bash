# Writes all that a script can see of how it was started. NUMBER stands for the header's, and RESULTS for a directory.
echo "out of NUMBER"
echo "err of NUMBER" >&2
# On PBS Pro, the node reports some attributes only after the script has started.
until [[ ${PBS_VERSION-} == TORQUE* ]] || qstat -f "$PBS_JOBID" | grep -q 'session_id = ' || ((SECONDS > 60)); do sleep 0.5; done
{
	qstat -f "$PBS_JOBID" | awk '/^\t/ { printf "%s", substr($0, 2); next } { printf "\n%s", $0 }' | sed -n 's/^ *\([^ ]*\) = /job:\1=/p'
	env -0 | tr '\n\0' ' \n' | sed 's/^/env:/'
	echo "dir=$PWD"
	echo "umask=$(umask)"
	ulimit -a | tr -s ' ' | sed 's/^/limit:/; s/) /)=/'
	grep -E '^Sig(Ign|Blk)' /proc/self/status | sed 's/:\s*/=/'
	echo "stdin=$(timeout 5 head -c 20 | wc -c)"
	echo "arguments=$*"
	echo "function=$(greet 2>&1 | tail -c 12)"
	echo "slots=$(wc -l <"$PBS_NODEFILE")"
	((NUMBER % 8)) || echo "pbsdsh=$(pbsdsh /bin/true >/dev/null 2>&1; echo $?)"
} | sed -E "/^env:PBS_VERSION=/!s/\b${PBS_JOBID%%[!0-9]*}(\[[0-9]*\])?\.([a-z])/ID\1.\2/g; s|^(env:PBS_NODEFILE=).*/|\1|" >"RESULTS/probe.NUMBER.${PBS_ARRAYID-}${PBS_ARRAY_INDEX-}"
