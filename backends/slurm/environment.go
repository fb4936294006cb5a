package slurm

import (
	"slices"
	"strings"

	"github.com/muster/muster/backends/slurm/internal/release"
	"github.com/muster/muster/backends/slurm/internal/sbatchopt"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/internal/getopt"
)

var (
	// Variables with these prefixes filter or reshape a command's output, add options to it, or describe the job in
	// which the caller itself runs.
	slurmPrefixes = []string{
		"SACCT_", "SACCTMGR_", "SALLOC_", "SBATCH_", "SCANCEL_", "SCONTROL_", "SINFO_", "SQUEUE_", "SRUN_",
		"SLURM_", "SLURMD_", "_SLURM_", "PMI_", "PMIX_",
	}
	// An outer job's devices, which Slurm would leave in a job that has none.
	deviceVariables = []string{"CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"}
	// These say how to reach the cluster or whom to charge, and nothing about what a job gets.
	keptVariables = []string{
		"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_SACK_SOCKET",
		"SBATCH_ACCOUNT", "SBATCH_QOS", "SBATCH_WCKEY",
	}
	// These fix the form of the output.
	outputSettings = []string{"SLURM_TIME_FORMAT=%s", "SLURM_BITSTR_LEN=0"}
)

func (*dialect) Environ(user []string) []string {
	return append(slices.DeleteFunc(user, misleads), outputSettings...)
}

// misleads reports whether an inherited NAME=value must be kept from Slurm's commands.
func misleads(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	return slices.Contains(deviceVariables, name) ||
		slices.ContainsFunc(slurmPrefixes, hasPrefix) && !slices.Contains(keptVariables, name)
}

// exportOptions keep sbatch's own environment from the job, whose script sets the few variables that it needs.
func exportOptions(site release.Release, b cluster.Submission) []string {
	options, _ := sbatchopt.Parse(b.Options)
	switch {
	case slices.ContainsFunc(options, func(o getopt.Option) bool { return o.Name == "export" }):
		return nil
	case slices.ContainsFunc(options, func(o getopt.Option) bool { return o.Name == "export-file" }):
		return []string{"--export=ALL"} // of the user's file, which newer releases would otherwise drop
	case slices.ContainsFunc(options, func(o getopt.Option) bool { return o.Unknown }):
		return nil // A plugin's option travels in that environment.
	case site.Has(release.ExportNIL):
		return []string{"--export=NIL"}
	}
	return []string{"--export-file=" + b.EnvFile}
}

// unsetVariables returns the hook that drops the variables that would mislead the job's own srun.
func unsetVariables(job executor.Job) string {
	// These were meant for sbatch, and --export passes them on. With the first, srun gives its tasks no environment.
	names := []string{"SLURM_EXPORT_ENV", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_SACK_SOCKET"}
	for _, entry := range outputSettings {
		name, _, _ := strings.Cut(entry, "=")
		names = append(names, name)
	}
	// A parsed script that reads this one has it in Env, and srun refuses it beside those for --cpus-per-task. Under
	// sbatch itself the script would not have those either.
	if job.Env["SLURM_CPUS_PER_GPU"] != "" {
		names = append(names, "SLURM_CPUS_PER_TASK", "SLURM_TRES_PER_TASK")
	} else if job.Env["SLURM_GPUS_PER_TASK"] != "" {
		// The srun of 24.11 refuses that one beside a list that has only the cores.
		names = append(names, "SLURM_TRES_PER_TASK")
	}
	return "_m_sched_unset_variables() { unset " + strings.Join(names, " ") + "; }\n"
}

// lookUp returns the last value that env gives the variable.
func lookUp(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}
