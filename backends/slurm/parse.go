package slurm

import (
	"github.com/muster/muster/backends/slurm/internal/release"
	"github.com/muster/muster/backends/slurm/internal/sbatchscript"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/internal/suggest"
)

// ParseScript reads a script's directives as sbatch would, and returns the job that runs it. It reads no file and
// no variable, and contacts nothing.
//
// Amounts per task, CPU and GPU are multiplied out; what the script does not state stays zero. An array becomes
// Tasks that see SLURM_ARRAY_TASK_ID. InheritEnv is set unless --export says otherwise. Options outside the model,
// and output files with a pattern, go to Job.Native. Job.Written keeps the request as it was written, which is what
// Slurm is given. CR LF line ends and a byte-order mark are removed.
//
// What sbatch would refuse or silently ignore is resources.ErrInvalid, and what muster cannot run, such as a
// heterogeneous job, is resources.ErrUnsupported. Each problem is a *resources.Error with its Line, and the Job is then
// zero. A script may have 4 MiB, and an array 200,000 tasks.
func ParseScript(script string) (executor.Job, error) { return Parser{}.ParseScript(script) }

// ParseArgs does what [ParseScript] does for the options of sbatch, salloc or srun. If args starts with one of those
// names, only that command's options are taken, and srun's job has EachRank where it has several ranks. The words
// after the options become Command; a script named there is not read. --wrap becomes Script.
func ParseArgs(args []string) (executor.Job, error) { return Parser{}.ParseArgs(args) }

// Parser also refuses what one release of Slurm would, such as an option that came later. The functions
// [ParseScript] and [ParseArgs] take what any release does.
type Parser struct {
	// Release is written as in resources.Inventory.Release, such as "24.11". Empty means any. One that is newer than
	// this package is judged as the newest that it knows.
	Release string
}

// ParseScript is the function of that name, for the release.
func (p Parser) ParseScript(script string) (executor.Job, error) {
	site, err := p.site()
	if err != nil {
		return executor.Job{}, err
	}
	return sbatchscript.Script(site, script)
}

// ParseArgs is the function of that name, for the release.
func (p Parser) ParseArgs(args []string) (executor.Job, error) {
	site, err := p.site()
	if err != nil {
		return executor.Job{}, err
	}
	return sbatchscript.Args(site, args)
}

func (p Parser) site() (release.Release, error) {
	site := release.Parse(p.Release)
	if site == release.Unknown && p.Release != "" {
		return site, refusal.Invalid("Release", suggest.Quote(p.Release)+" is not a release of Slurm", `write it like "24.11"`)
	}
	return site, nil
}
