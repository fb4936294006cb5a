package release

// How a job is submitted and started.
var (
	// ExportNIL is --export=NIL, which passes on only the SLURM_ variables. Before it, --export-file does that job.
	// It cannot do so everywhere: 23.11 lacks the option, and 26.05 ignores the file unless --export=ALL comes too.
	ExportNIL = Trait{Since: 2302}
	// CoresFollowTasks says that a job on a shared node gets its tasks times --cpus-per-task, so that a larger
	// --mincpus is refused. With GPUs, every release takes such a --mincpus and grants fewer.
	CoresFollowTasks = Trait{Since: 2302}
	// ExclusiveObeysMaxCPUs says that a partition's MaxCPUsPerNode keeps a job from having a larger node to itself.
	ExclusiveObeysMaxCPUs = Trait{Since: 2205}
)

// What the listings show of a job's script. Every release has squeue's Command column, which starts with the path of
// the file that sbatch was given.
var (
	// CommandHasArguments says that the script's arguments follow that path, each after a space.
	CommandHasArguments = Trait{Until: 2405}
	// SubmitLine is sacct's column of that name, which has sbatch's whole command line.
	SubmitLine = Trait{Since: 2108}
)

// The combinations of options that sbatch refuses.
var (
	// GPUsPerTaskNeedsNodes says that --ntasks-per-node alone does not count the tasks for --gpus-per-task.
	GPUsPerTaskNeedsNodes = Trait{Since: 2302}
	// ThreadsBoundTasks refuses more --ntasks-per-core than --threads-per-core.
	ThreadsBoundTasks = Trait{Since: 2302}
	// OnePerTaskOption refuses --tres-per-task beside -c or --gpus-per-task for the same resource.
	OnePerTaskOption = Trait{Since: 2302}
	// ArbitraryTakesNoNodes refuses --nodes beside --distribution=arbitrary.
	ArbitraryTakesNoNodes = Trait{Since: 2311}
	// OnePerNodeOption refuses --gpus-per-node beside --gres=gpu.
	OnePerNodeOption = Trait{Since: 2605}
	// SegmentsAreWhole refuses a --segment that does not divide a larger --nodes.
	SegmentsAreWhole = Trait{Since: 2605}
)

// options has those that some release lacks, as "NAME" or, where one command differs, "COMMAND NAME".
var options = map[string]Trait{
	"bcast-exclude": {Since: 2108},
	"container":     {Since: 2108},
	"context":       {Since: 2108},
	"send-libs":     {Since: 2108},

	"prefer": {Since: 2205},

	"container-id":  {Since: 2302},
	"extra":         {Since: 2302},
	"tres-per-task": {Since: 2302},
	"salloc gid":    {Until: 2302},
	"salloc uid":    {Until: 2302},
	"srun gid":      {Until: 2302},
	"srun uid":      {Until: 2302},

	"export-file":       {Except: 2311},
	"external-launcher": {Since: 2311},
	"treewidth":         {Since: 2311},
	"tres-bind":         {Since: 2311},

	"power":           {Until: 2405},
	"resv-ports":      {Since: 2405},
	"srun resv-ports": {},
	"segment":         {Since: 2405},
	"stepmgr":         {Since: 2405},

	"oom-kill-step":       {Since: 2411},
	"salloc get-user-env": {Until: 2411},

	"external":          {Since: 2505},
	"wait-for-children": {Since: 2505},

	"consolidate-segments": {Since: 2511},
	"resources":            {Since: 2511},
	"spread-segments":      {Since: 2511},

	"async":          {Since: 2605},
	"container-type": {Since: 2605},
	"ignore-signals": {Since: 2605},
	"mem-update":     {Since: 2605},
	"srun parsable":  {Since: 2605},

	"runtime": {Since: 2611}, // from Slurm's development branch
}

// values has those that some release refuses: any that holds one of the words or, without words, any at all.
var values = []struct {
	option string
	words  []string
	Trait
}{
	{"overlap", nil, Trait{Since: 2205}},
	{"pty", nil, Trait{Since: 2302}},
	{"gres-flags", []string{"sharing", ","}, Trait{Since: 2311}},
	{"signal", []string{"chld", "pipe"}, Trait{Since: 2311}},
	{"begin", []string{"elevenses"}, Trait{Since: 2405}},
	{"deadline", []string{"elevenses"}, Trait{Since: 2405}},
	{"exclusive", []string{"topo"}, Trait{Since: 2405}},
	{"external-launcher", nil, Trait{Since: 2405}},
	{"tres-per-task", []string{"cpu="}, Trait{Since: 2405}}, // is ignored before, where it is written "cpu:"
	{"get-user-env", nil, Trait{Until: 2505}},
	{"requeue", nil, Trait{Since: 2511}},
	{"exclusive", []string{"allocation"}, Trait{Since: 2605}},
}
