package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/backends/slurm/internal/release"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/internal/deepcopy"
	"github.com/muster/muster/internal/lazy"
	"github.com/muster/muster/resources"
)

// idsPerCall keeps a list of jobs well below the 128 KiB that Linux allows one argument.
const idsPerCall = 4000

// dialect is Slurm's cluster.Dialect.
//
// Where sbatch says that a job went to a named cluster, as a site's wrapper may arrange, the job's ID is
// "number;cluster", and every command about it names that cluster.
type dialect struct {
	session    cluster.Session
	opts       Options
	given      *resources.Inventory // Site.Inventory
	discovered atomic.Pointer[resources.Inventory]
	version    *lazy.Value[release.Release]
	settings   *lazy.Value[settings]
	noHistory  atomic.Bool // sacct is missing, or has nothing to ask

	mu       sync.Mutex
	clusters []string // those that sbatch has named
}

func newDialect(s cluster.Session, opts Options) *dialect {
	d := &dialect{session: s, opts: opts}
	if given := opts.Site.Inventory; given != nil {
		d.given = new(deepcopy.Of(*given))
	}
	d.version = lazy.New(d.askVersion, keepVersion)
	d.settings = lazy.New(d.config, keepVersion)
	return d
}

// ask returns the output of a command that changes nothing.
func (d *dialect) ask(ctx context.Context, args ...string) (string, error) {
	out, err := d.session.Run(ctx, "", args...)
	if err == nil && out.ExitCode != 0 {
		err = commandError(args[0], out)
	}
	return out.Stdout, err
}

func (d *dialect) Submit(ctx context.Context, b cluster.Submission) (string, error) {
	d.release(ctx) // Command goes by it, and another process may have rendered the job.
	stdin := b.Script
	if b.ScriptFile != "" {
		stdin = ""
	}
	out, err := d.session.Run(ctx, stdin, d.Command(b)...)
	if err != nil {
		return "", err
	}
	id, err := readSubmission(out)
	if err == nil {
		d.remember(id)
	} else if option := ownOptionRefused(out, b.Options); option != "" {
		err = fmt.Errorf("this sbatch does not take %s, which muster gives Slurm %s: %s",
			option, cmp.Or(d.knownRelease().String(), "of an unknown release"), lastWords(out))
	} else if e, ok := errors.AsType[*resources.Error](err); ok && e.Field == "Features" && d.checks() {
		// Those of Resources have been checked against the site.
		e.Field, e.Hint = nativeField, "check --constraint and --prefer against the nodes' features in Inventory"
	}
	return id, err
}

// remember notes the cluster of a job, and reports whether it is a new one.
func (d *dialect) remember(id string) bool {
	_, name := splitID(id)
	d.mu.Lock()
	defer d.mu.Unlock()
	if name == "" || slices.Contains(d.clusters, name) {
		return false
	}
	d.clusters = append(d.clusters, name)
	return true
}

func (d *dialect) Queue(ctx context.Context) ([]cluster.Row, error) {
	d.mu.Lock()
	clusters := append(slices.Clone(d.clusters), "")
	d.mu.Unlock()
	// The default cluster may be one of the named ones, and a job must not be seen twice.
	type identity struct{ number, origin, name string }
	seen := map[identity]bool{}
	var all []cluster.Row
	for _, name := range clusters {
		rows, err := d.queueOf(ctx, name)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			number, _ := splitID(row.ID)
			if job := (identity{number, row.Origin, row.Name}); !seen[job] {
				seen[job] = true
				all = append(all, row)
			}
		}
	}
	return all, nil
}

func (d *dialect) queueOf(ctx context.Context, clusterName string) ([]cluster.Row, error) {
	out, err := d.session.Run(ctx, "", onCluster(clusterName, queueCommand)...)
	if err != nil {
		return nil, err
	}
	rows, err := readQueue(out, clusterName)
	for i, row := range rows {
		// Without accounting, 23.11 gives this reason to every job that waits, and then starts it by backfill.
		if row.Blocked && row.Message == "InvalidAccount" && clusterName == "" && d.lacksAccounting(ctx) {
			rows[i].Cause, rows[i].Message, rows[i].Blocked = executor.Queued, "", false
		}
	}
	return rows, err
}

func (d *dialect) lacksAccounting(ctx context.Context) bool {
	config, err := d.settings.Get(ctx)
	return err == nil && !config.hasAccounting()
}

func (d *dialect) History(ctx context.Context, ids []string) ([]cluster.Row, error) {
	var all []cluster.Row
	// A process that did not submit a job hears of its cluster only now, and the job may well be alive there.
	for _, id := range ids {
		if _, name := splitID(id); d.remember(id) {
			rows, err := d.queueOf(ctx, name)
			if err != nil {
				return nil, err
			}
			all = append(all, rows...)
		}
	}
	if len(all) > 0 {
		return all, nil
	}
	err := eachCluster(ids, func(name string, numbers []string) error {
		if d.noHistory.Load() {
			return nil
		}
		out, err := d.session.Run(ctx, "", onCluster(name, historyCommand(d.release(ctx)), "--jobs="+strings.Join(numbers, ","))...)
		switch {
		case errors.Is(err, exec.ErrNotFound), strings.Contains(out.Stderr, "accounting storage is disabled"):
			d.noHistory.Store(true)
			return nil
		case err == nil && out.ExitCode != 0:
			return commandError("sacct", out)
		}
		all = append(all, readHistory(out.Stdout, name)...)
		return err
	})
	return all, err
}

// Probe uses scontrol, since it is squeue that sites put behind a cache.
func (d *dialect) Probe(ctx context.Context, id string) ([]cluster.Row, error) {
	number, name := splitID(id)
	out, err := d.session.Run(ctx, "", onCluster(name, []string{"scontrol", "--all", "--oneliner"}, "show", "job", number)...)
	switch {
	case err != nil || strings.Contains(out.Stderr+out.Stdout, "Invalid job id"):
		return nil, err
	case out.ExitCode != 0:
		return nil, commandError("scontrol", out)
	}
	return readProbe(out.Stdout, id), nil
}

// launchFailures are the reasons with which Slurm drains a node that could not start a job.
var launchFailures = regexp.MustCompile(`(?im)^([\w.-]+)\|(\d+)\|(.*(?:prolog|batch job complete failure|launch).*)$`)

func (d *dialect) NodeFault(ctx context.Context, nodes string, since time.Time) (string, error) {
	list, name := splitID(nodes)
	out, err := d.ask(ctx, onCluster(name, []string{"sinfo", "--all", "--noheader", "--Node", "--nodes=" + list, "--format=%N|%H|%E"})...)
	for _, m := range launchFailures.FindAllStringSubmatch(out, -1) {
		// The two clocks may differ. A node that was drained long before would not have been given the job.
		if readTime(m[2]).After(since.Add(-time.Hour)) {
			return fmt.Sprintf("node %s could not start it: %s", m[1], strings.TrimSpace(m[3])), nil
		}
	}
	return "", err
}

func (d *dialect) Cancel(ctx context.Context, ids []string) error {
	return eachCluster(ids, func(name string, numbers []string) error {
		// --quiet makes a job that has ended no error.
		out, err := d.session.Run(ctx, "", onCluster(name, []string{"scancel", "--quiet"}, numbers...)...)
		if err == nil && out.ExitCode != 0 {
			return commandError("scancel", out)
		}
		return err
	})
}

// Release has nothing to do: afterany is satisfied however a job ends.
func (*dialect) Release(context.Context, []string) error { return nil }

func splitID(id string) (number, clusterName string) {
	number, clusterName, _ = strings.Cut(id, ";")
	return number, clusterName
}

func joinID(number, clusterName string) string {
	if clusterName == "" {
		return number
	}
	return number + ";" + clusterName
}

func onCluster(name string, command []string, more ...string) []string {
	if name != "" {
		command = append(slices.Clip(command), "--clusters="+name)
	}
	return slices.Concat(command, more)
}

// eachCluster calls do with the numbers of one cluster's jobs, as many as fit one command, until it fails.
func eachCluster(ids []string, do func(clusterName string, numbers []string) error) error {
	byCluster := map[string][]string{}
	for _, id := range ids {
		number, name := splitID(id)
		byCluster[name] = append(byCluster[name], number)
	}
	for _, name := range slices.Sorted(maps.Keys(byCluster)) {
		for numbers := range slices.Chunk(byCluster[name], idsPerCall) {
			if err := do(name, numbers); err != nil {
				return err
			}
		}
	}
	return nil
}

func unavailable(format string, args ...any) error {
	return fmt.Errorf("%w: %s", executor.ErrUnavailable, fmt.Sprintf(format, args...))
}
