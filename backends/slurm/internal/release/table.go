package release

// What sbatch passes on to a job.
var (
	// ExportNIL is --export=NIL, which passes on only the SLURM_ variables. Before it, --export-file does that job.
	// It cannot do so everywhere: 23.11 lacks the option, and 26.05 ignores the file unless --export=ALL comes too.
	ExportNIL = Trait{Since: 2302}
)
