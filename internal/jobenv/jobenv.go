// Package jobenv decides which variables a job sees, the same way for every backend.
package jobenv

import (
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/resources"
)

// The variables that muster sets for jobs.
const (
	JobID       = "MUSTER_JOB_ID"
	Nodes       = "MUSTER_NODES"
	PPN         = "MUSTER_PPN"
	GPUs        = "MUSTER_GPUS"
	Hostfile    = "MUSTER_HOSTFILE"
	Task        = "MUSTER_TASK"
	Rank        = "MUSTER_RANK"
	Deadline    = "MUSTER_DEADLINE"
	Resume      = "MUSTER_RESUME"
	MachineType = "MUSTER_MACHINE_TYPE"
)

// The variables through which muster's own scripts talk to each other.
const (
	FaultFile = "MUSTER_FAULT_FILE" // where to write why the command could not be started
	EnvNames  = "MUSTER_ENV_NAMES"  // the names of the job's and the task's variables, space-separated
)

// VisibleDevices is how a job is told which GPUs it was granted.
const VisibleDevices = "CUDA_VISIBLE_DEVICES"

// Reserved reports whether muster sets the variable itself.
func Reserved(name string) bool {
	switch name {
	case JobID, Nodes, PPN, GPUs, Hostfile, Task, Rank, Deadline, Resume, MachineType, FaultFile, EnvNames:
		return true
	}
	return false
}

// Fixed returns the variables that are known before the job starts, as NAME=value.
func Fixed(id string, r resources.Request) []string {
	return []string{
		JobID + "=" + id,
		Nodes + "=" + strconv.Itoa(r.Nodes),
		PPN + "=" + strconv.Itoa(r.PPN),
		GPUs + "=" + strconv.Itoa(r.GPU.Count),
	}
}

// Passed returns what a job gets of the submitter's environment: PATH, HOME, USER and LANG or, with inherit, all but
// what describes a job that the submitter itself runs in.
func Passed(environ []string, inherit bool) []string {
	var passed []string
	for _, entry := range environ {
		name, _, _ := strings.Cut(entry, "=")
		if basic(name) || (inherit && name != "" && !describesJob(name)) {
			passed = append(passed, entry)
		}
	}
	return passed
}

// Named returns the entries with those names.
func Named(environ, names []string) []string {
	return slices.DeleteFunc(slices.Clone(environ), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !slices.Contains(names, name)
	})
}

// Settings returns what Passed holds back although it is meant for the launchers in a job, such as SRUN_CPUS_PER_TASK.
// Where the submitter runs in a job itself, they are told from that job's description by their names.
func Settings(environ []string) []string {
	enclosed := len(Named(environ, []string{"SLURM_JOB_ID", "PBS_JOBID", JobID})) > 0
	return slices.DeleteFunc(slices.Clone(environ), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		is := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
		return !describesJob(name) || !slices.ContainsFunc(jobPrefixes, is) || (enclosed && !slices.ContainsFunc(settingPrefixes, is))
	})
}

// ForScheduler returns what a scheduler may pass to the script that starts a job: the basic variables, and those that
// say where the scheduler is. Of two entries for a name, the later counts.
func ForScheduler(environ []string) []string {
	var kept []string
	for _, entry := range environ {
		if name, _, _ := strings.Cut(entry, "="); basic(name) || slices.Contains(siteNames, name) {
			kept = append(slices.DeleteFunc(kept, func(e string) bool { return strings.HasPrefix(e, name+"=") }), entry)
		}
	}
	return kept
}

// Locators returns the entries that say where the scheduler is.
func Locators(environ []string) []string {
	return Named(environ, siteNames)
}

func basic(name string) bool {
	return name == "PATH" || name == "HOME" || name == "USER" || name == "LANG"
}

var (
	jobPrefixes = []string{
		"SLURM_", "SLURMD_", "SBATCH_", "SALLOC_", "SRUN_", "SQUEUE_", "SINFO_", "SCANCEL_", "SACCT_", "SCONTROL_",
		"PBS_", "BATCH_TASK_", "BATCH_JOB_", "BATCH_NODE_", "PMI_", "PMIX_",
	}
	settingPrefixes = []string{"SRUN_", "SBATCH_", "SALLOC_", "SQUEUE_", "SINFO_", "SACCT_", "PMIX_MCA_", "SLURM_MPI_TYPE", "SLURM_PMIX_", "SLURM_TIME_FORMAT"}
	jobNames        = []string{
		VisibleDevices, "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK",
		"BATCH_HOSTS_FILE", "BATCH_MAIN_NODE_HOSTNAME", "NCPUS", "PWD", "OLDPWD",
	}
	// These say where the scheduler is, which the job needs as much as its submitter.
	siteNames = []string{"SLURM_CONF", "SLURM_CONF_SERVER", "PBS_CONF_FILE", "PBS_DEFAULT", "PBS_SERVER"}
)

func describesJob(name string) bool {
	if slices.Contains(siteNames, name) {
		return false
	}
	return Reserved(name) || slices.Contains(jobNames, name) ||
		slices.ContainsFunc(jobPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
