package slurm

import (
	"log/slog"
	"time"

	"github.com/muster/muster/executor"
)

// Options says which Slurm to use and how. The zero value suits a login node.
type Options struct {
	Site executor.Site

	// StateDir holds the records and logs, on a file system that the nodes can write. Empty means
	// ~/.muster/<cluster>. Executors that share it and a Site.Namespace see the same jobs.
	StateDir string

	// SSH is a destination for the system's ssh, such as "me@login". Empty means this host.
	SSH string

	// Env holds NAME=value pairs that are added for the scheduler's commands, such as SLURM_CONF=... or PATH=....
	Env []string

	// WholeNodes is for a site that hands out whole nodes, and refuses --mem and --gres. Memory and GPUs then only
	// decide whether a queue's nodes suit the job, and a job with GPUs needs a queue that has them.
	WholeNodes bool

	// GPUOption is the option by which the site wants GPUs asked for: "gres", "gpus-per-node" or "gpus". Empty means
	// "gres", or with WholeNodes none.
	GPUOption string

	// Poll is the least time between two queries of the scheduler. Zero means 2 seconds.
	Poll time.Duration

	// RecordGrace is how long a job's record may take to show on the shared file system. A job that has been out
	// of the queue for that long without one is Lost. Zero means 90 seconds, which outlasts NFS's default caching.
	RecordGrace time.Duration

	// Timeout is how long one scheduler command may take before it is killed. Zero means a minute.
	Timeout time.Duration

	// Logger hears of scheduler calls and retries. Nil means silence.
	Logger *slog.Logger
}
