# Writes all that a script can see of how it was started. NUMBER stands for the header's.
echo "out of NUMBER"
echo "err of NUMBER" >&2
{
	scontrol show job "$SLURM_JOB_ID" | tr -s ' \n' '\n\n' | sed 's/^/job:/'
	env -0 | tr '\n\0' ' \n' | sed 's/^/env:/'
	echo "dir=$PWD"
	echo "umask=$(umask)"
	ulimit -a | tr -s ' ' | sed 's/^/limit:/; s/) /)=/'
	grep -E '^Sig(Ign|Blk)' /proc/self/status | sed 's/:\s*/=/'
	echo "stdin=$(readlink /proc/self/fd/0)"
	echo "function=$(greet 2>&1 | tail -c 12)"
	echo "srun=$(srun /bin/sh -c 'echo $SLURM_PROCID@$SLURMD_NODENAME:$CUDA_VISIBLE_DEVICES:$MINE' 2>&1 | sort | tr '\n' ' ')"
	((NUMBER % 4)) || echo "mpirun=$(mpirun.mpich /bin/echo 2>/dev/null | wc -l)"
} >"probe.NUMBER.${SLURM_ARRAY_TASK_ID-}"
