// Package cluster is the backend for schedulers that run a script on nodes with a shared file system. Slurm and PBS
// each add a [Dialect].
//
// Such a scheduler forgets jobs within minutes and reuses their numbers, and a submit that timed out may have worked.
// So the truth about a run is in records that the job's own script writes in StateDir, and the scheduler is asked
// only about what has no verdict yet. Package record knows those files, package jobscript writes the script, and
// package reconcile decides. This one lays jobs out, and makes the calls. docs/protocol.md describes the whole.
package cluster

import (
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/refusal"
)

// Options are what the public options of Slurm and PBS have in common.
type Options struct {
	Name       string   // executor.Capabilities.Name
	NativeKeys []string // executor.Capabilities.NativeKeys
	QOS        bool     // executor.Capabilities.QOS

	Site     executor.Site
	StateDir string   // "" is ~/.muster/<cluster>; "~/" and a relative path are resolved on the host
	SSH      string   // "" is this host
	Env      []string // added for the scheduler's commands; MUSTER_SHELL in it names the job script's shell
	Logger   *slog.Logger
	Host     host.Host // stands in for this host, in a simulation

	Poll        time.Duration // the least time between two queries; 0 means 2 s
	RecordGrace time.Duration // how long a record may take to show; 0 means 90 s
	Timeout     time.Duration // of one command; 0 means 60 s
}

const (
	defaultPoll        = 2 * time.Second
	defaultRecordGrace = 90 * time.Second // NFS may hide a new file for 60 s
	defaultTimeout     = time.Minute
)

// shell is the job script's, where the node has it. Sites write their set-up for bash.
func (o Options) shell() string {
	for _, entry := range slices.Backward(o.Env) {
		if name, found := strings.CutPrefix(entry, "MUSTER_SHELL="); found && name != "" {
			return name
		}
	}
	return "bash"
}

func (o Options) validate() error {
	var refused refusal.List
	refuse := func(field, problem, hint string) { refused.Invalid("Options."+field, problem, hint) }
	if strings.ContainsAny(o.StateDir, "\x00\r") {
		refuse("StateDir", "holds a NUL or a carriage return, which no job script can", "use another directory")
	}
	if strings.HasPrefix(o.SSH, "-") || strings.ContainsFunc(o.SSH, func(r rune) bool { return r <= ' ' }) {
		refuse("SSH", "is not a destination", `give one such as "me@login", and put options in ~/.ssh/config`)
	}
	if slices.ContainsFunc(o.Env, func(entry string) bool { return strings.Index(entry, "=") < 1 || strings.Contains(entry, "\x00") }) {
		refuse("Env", "has an entry that is not NAME=value", `write each as in "PATH=/opt/bin"`)
	}
	for _, d := range []struct {
		field string
		value time.Duration
	}{{"Poll", o.Poll}, {"RecordGrace", o.RecordGrace}, {"Timeout", o.Timeout}} {
		if d.value != 0 && d.value < time.Millisecond {
			refuse(d.field, d.value.String()+" is too short", "give a unit, as in 5*time.Second, or leave it 0")
		}
	}
	return refused.Err()
}
