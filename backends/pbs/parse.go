package pbs

import (
	"github.com/muster/muster/backends/pbs/internal/qsubopt"
	"github.com/muster/muster/backends/pbs/internal/qsubscript"
	"github.com/muster/muster/executor"
)

// ParseScript reads a script's #PBS directives as the dialect's qsub would, and returns the job that runs it. It
// reads no file and no variable, and contacts nothing.
//
// A chunk of select= counts as a node, Torque's mem is divided among the nodes and its pmem multiplied by ppn; what
// the script does not state stays zero. An array becomes Tasks that see PBS_ARRAYID or PBS_ARRAY_INDEX. Options
// outside the model go to Job.Native, under the dialect's name. Job.Written keeps the request as it was written, which
// is what the server is given. CR LF line ends and a byte-order mark are removed, and a script with -S and no #! line
// is given one.
//
// What qsub would refuse or silently ignore, such as gpus= outside nodes=, is resources.ErrInvalid, and what muster
// cannot run, such as an interactive job, is resources.ErrUnsupported. Each problem is a *resources.Error with its
// Line, and the Job is then zero. A script may have 4 MiB, and an array 200,000 tasks.
func ParseScript(d Dialect, script string) (executor.Job, error) {
	return qsubscript.Script(qsubopt.Dialect(d), script)
}

// ParseArgs does what [ParseScript] does for the arguments of qsub, which may start with that word. A script's name,
// or the words after "--", become Command; the script is not read.
func ParseArgs(d Dialect, args []string) (executor.Job, error) {
	return qsubscript.Args(qsubopt.Dialect(d), args)
}
