package main

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/resources"
)

func (a *app) inventoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inventory",
		Short: "Show the site's queues, nodes, GPUs, limits and quotas",
		Long: `Show what the site has, busy or down nodes included. * marks the default queue.
On Google Batch, the URL option "quotas" adds the project's quotas and zones.`,
		Example: `  muster --on slurm://me@login inventory --json >cluster.json
  muster check --inventory cluster.json jobs/*.sbatch
  muster --on 'googlebatch://my-project/us-central1?quotas' inventory`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withSite(func(s site) error {
				inv, err := s.Inventory(cmd.Context())
				if err != nil {
					return err
				}
				if a.json {
					return a.printJSON(inv)
				}
				return a.printInventory(inv)
			})
		},
	}
	a.offerJSON(cmd)
	return cmd
}

func (a *app) printInventory(inv resources.Inventory) error {
	rows := [][]string{{"QUEUE", "NODES", "COUNT", "CORES", "MEMORY", "DISK", "GPUS", "FEATURES", "ZONES", "LIMITS"}}
	for _, q := range inv.Queues {
		if q.Default && q.Name != "" {
			q.Name += "*"
		}
		if len(q.Nodes) == 0 {
			q.Nodes = []resources.NodeType{{}}
		}
		for _, n := range q.Nodes {
			var gpus []string
			for _, model := range slices.Sorted(maps.Keys(n.GPUs)) {
				gpus = append(gpus, strings.TrimPrefix(model+":"+strconv.Itoa(n.GPUs[model]), ":"))
			}
			rows = append(rows, []string{
				q.Name, n.Name, unlessZero(n.Count), unlessZero(n.Cores), roughly(n.Memory), roughly(n.Disk),
				strings.Join(gpus, ","), strings.Join(n.Features, ","), describeZones(inv, n), describeLimits(q),
			})
		}
	}
	if err := a.printColumns(rows); err != nil {
		return err
	}
	if rows := policyRows(inv); len(rows) > 0 {
		fmt.Fprintln(a.stdout)
		if err := a.printColumns(append([][]string{{"KIND", "NAME", "TERMS"}}, rows...)); err != nil {
			return err
		}
	}
	for _, note := range inv.Notes {
		fmt.Fprintln(a.stderr, "muster: note:", printable(note))
	}
	return a.printQuotas(inv.Quotas)
}

// policyRows returns the kind, the name and the terms of each account and QOS, and of each queue that has terms.
func policyRows(inv resources.Inventory) (rows [][]string) {
	add := func(kind, name string, terms phrases, limits []resources.Limit) {
		for _, l := range limits {
			terms = append(terms, l.String())
		}
		if kind != "queue" || len(terms) > 0 {
			rows = append(rows, []string{kind, name, terms.String()})
		}
	}
	for _, account := range inv.Accounts {
		var terms phrases
		terms.add(account.Default, "the default")
		terms.add(account.Queue != "", "in queue "+account.Queue)
		terms.add(len(account.QOS) > 0, "with QOS "+strings.Join(account.QOS, " or "))
		add("account", account.Name, terms, account.Limits)
	}
	for _, qos := range inv.QOS {
		var terms phrases
		terms.add(len(qos.Lifts) > 0, "lifts a queue's "+strings.Join(qos.Lifts, " and "))
		add("QOS", qos.Name, terms, qos.Limits)
	}
	for _, q := range inv.Queues {
		var terms phrases
		terms.add(q.Denied != "", "closed: "+q.Denied)
		terms.add(q.Hidden && !q.Default, "used only if named")
		terms.add(len(q.DeniedAccounts) > 0, "not for account "+strings.Join(q.DeniedAccounts, " or "))
		terms.add(len(q.DeniedQOS) > 0, "not for QOS "+strings.Join(q.DeniedQOS, " or "))
		add("queue", q.Name, terms, q.Limits)
	}
	return rows
}

func (a *app) printQuotas(quotas []resources.Quota) error {
	if len(quotas) == 0 {
		return nil
	}
	rows := [][]string{{"QUOTA", "SCOPE", "USED", "LIMIT"}}
	for _, q := range quotas {
		rows = append(rows, []string{q.Metric, q.Scope, unlessZero(int(q.Usage)), strconv.FormatInt(q.Limit, 10)})
	}
	fmt.Fprintln(a.stdout)
	return a.printColumns(rows)
}

// describeZones names each zone by what follows its region, as in "a,b".
func describeZones(inv resources.Inventory, n resources.NodeType) string {
	if len(inv.Zones) > 0 && len(n.Zones) == 0 {
		return "none"
	}
	letters := make([]string, len(n.Zones))
	for i, zone := range n.Zones {
		letters[i] = zone[strings.LastIndex(zone, "-")+1:]
	}
	return strings.Join(letters, ",")
}

func describeLimits(q resources.Queue) string {
	var limits phrases
	limits.add(q.MaxWalltime > 0, span(q.MaxWalltime))
	limits.add(q.MinNodes > 1, "at least "+plural(q.MinNodes, "node"))
	limits.add(q.MaxNodes > 0, plural(q.MaxNodes, "node"))
	limits.add(q.MaxPPN > 0, plural(q.MaxPPN, "core")+" a node")
	limits.add(q.MaxMemory > 0, roughly(q.MaxMemory)+" a node")
	return limits.String()
}
