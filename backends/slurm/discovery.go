package slurm

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/internal/timespan"
	"github.com/muster/muster/resources"
)

var (
	configCommand     = []string{"scontrol", "show", "config"}
	partitionsCommand = []string{"scontrol", "--all", "--oneliner", "show", "partition"}
	// Without --Node, unlike nodes would merge into "8+".
	nodesCommand = []string{"sinfo", "--all", "--noheader", "--Node",
		"--Format=NodeList:|,PartitionName:|,CPUs:|,Memory:|,Disk:|,Gres:|,Features:|"}
	accountsCommand = []string{"sacctmgr", "--noheader", "--parsable2", "show"}
)

func (d *dialect) Inventory(ctx context.Context) (resources.Inventory, error) {
	s := survey{hidesGPUs: d.opts.WholeNodes}
	g, groupCtx := errgroup.WithContext(ctx)
	g.Go(func() (err error) {
		user, _ := d.ask(groupCtx, "id", "-un")
		groups, _ := d.ask(groupCtx, "id", "-Gn")
		if s.groups = strings.Fields(strings.ToLower(groups)); len(s.groups) > 0 {
			s.user = strings.TrimSpace(user)
		}
		if s.config, err = d.config(groupCtx); err == nil && s.config.hasAccounting() {
			s.accounts, s.accountsErr = d.askAccounts(groupCtx, s.config, s.user)
		}
		return err
	})
	g.Go(func() error {
		// Without this, cores and memory that are kept for the system count as the jobs'.
		out, _ := d.ask(groupCtx, "scontrol", "--all", "--oneliner", "show", "node")
		s.details = readSettings(out, "NodeName=")
		return nil
	})
	g.Go(func() error {
		s.release = d.release(groupCtx)
		return nil
	})
	g.Go(func() error {
		out, err := d.ask(groupCtx, partitionsCommand...)
		s.partitions = readSettings(out, "PartitionName=")
		return err
	})
	g.Go(func() error {
		out, err := d.ask(groupCtx, nodesCommand...)
		s.nodes = readNodes(out)
		return err
	})
	if err := g.Wait(); err != nil {
		return resources.Inventory{}, err
	}
	if len(s.partitions) == 0 {
		return resources.Inventory{}, errors.New("scontrol shows no partition")
	}
	inv := s.inventory()
	d.discovered.Store(&inv)
	return inv, ctx.Err()
}

func (d *dialect) config(ctx context.Context) (settings, error) {
	out, err := d.ask(ctx, configCommand...)
	return readConfig(out), err
}

// Walltimes returns those of every QOS and of the user's associations. Which one holds for a job is the site's secret
// until the job is queued.
func (d *dialect) Walltimes(ctx context.Context) (limits []time.Duration, err error) {
	if inv := cmp.Or(d.given, d.discovered.Load()); inv != nil && inv.Routes {
		// A longer job might be sent to a slower queue.
		for _, q := range inv.Queues {
			limits = append(limits, q.MaxWalltime)
		}
	}
	config, err := d.config(ctx)
	if err != nil || !config.hasAccounting() {
		return limits, err
	}
	user, err := d.ask(ctx, "id", "-un")
	if err != nil {
		return nil, err
	}
	for _, what := range [][]string{{"qos"}, {"associations", "user=" + strings.TrimSpace(user)}} {
		out, err := d.ask(ctx, slices.Concat(accountsCommand, what, []string{"format=MaxWall"})...)
		if err != nil {
			return nil, err
		}
		for text := range strings.FieldsSeq(out) {
			if limit, err := timespan.Parse(text); err == nil {
				limits = append(limits, limit)
			}
		}
	}
	return limits, nil
}

var arrayTasksLimit = regexp.MustCompile(`(?i)\bmax_array_tasks=(\d+)`)

func (d *dialect) Limits(ctx context.Context) (cluster.Limits, error) {
	limits := cluster.Limits{ArraySize: 1001, Jobs: 10000} // Slurm's defaults
	config, err := d.config(ctx)
	if err != nil || config["MaxArraySize"] == "" {
		return limits, err
	}
	limits = cluster.Limits{ArraySize: config.number("MaxArraySize"), Indices: config.number("MaxArraySize"), Jobs: config.number("MaxJobCount")}
	if m := arrayTasksLimit.FindStringSubmatch(config["SchedulerParameters"]); m != nil {
		tasks, _ := strconv.Atoi(m[1])
		limits.ArraySize = min(limits.ArraySize, tasks)
	}
	limits.ArraySize = max(limits.ArraySize, 1) // 0 turns arrays off
	return limits, nil
}

var (
	clusterNameLine = regexp.MustCompile(`(?im)^\s*ClusterName\s*=\s*"?([^\s"#]+)`)
	usualConfigs    = []string{"/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf"}
)

// ClusterName trusts a file that SLURM_CONF does not name only when the controller is silent, as it may be stale.
func (d *dialect) ClusterName(ctx context.Context) (string, error) {
	env, err := d.session.Environ(ctx)
	if err != nil {
		return "", err
	}
	if name := lookUp(env, "SLURM_CLUSTERS"); name != "" {
		return strings.ToLower(name), nil
	}
	fallbacks := usualConfigs
	if path := lookUp(env, "SLURM_CONF"); path != "" {
		if name := d.clusterNameIn(ctx, path); name != "" {
			return name, nil
		}
		fallbacks = nil
	}
	config, err := d.config(ctx)
	if name := config["ClusterName"]; name != "" {
		return name, nil
	}
	for _, path := range fallbacks {
		if name := d.clusterNameIn(ctx, path); name != "" {
			return name, nil
		}
	}
	if err == nil {
		err = errors.New("scontrol shows no ClusterName")
	}
	return "", err
}

func (d *dialect) clusterNameIn(ctx context.Context, path string) string {
	text, _ := d.session.ReadFile(ctx, path)
	if m := clusterNameLine.FindStringSubmatch(text); m != nil {
		return strings.ToLower(m[1]) // as Slurm does
	}
	return ""
}
