package slurm

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/internal/policy"
	"github.com/muster/muster/internal/timespan"
	"github.com/muster/muster/resources"
)

// accountsPatience bounds the wait for sacctmgr, which hangs while the database does.
const accountsPatience = 15 * time.Second

// limitKind is one of the limits that a QOS or an association can have.
type limitKind struct {
	limit       resources.Limit // with no Of, it is a list of resources
	qosColumn   string          // of sacctmgr
	association string          // as scontrol shows it
	shared      bool            // a parent account's holds too
	onlyIfSafe  bool            // otherwise a job may start, and is killed later
}

// limitKinds gives a limit of an association the name of the one by which a QOS overrides it.
var limitKinds = []limitKind{
	{limit: resources.Limit{Name: "MaxWall", Of: policy.Minutes}, qosColumn: "MaxWall", association: "MaxWallPJ"},
	{limit: resources.Limit{Name: "MaxTRES"}, qosColumn: "MaxTRES", association: "MaxTRESPJ"},
	{limit: resources.Limit{Name: "MaxTRESPerNode", PerNode: true}, qosColumn: "MaxTRESPerNode", association: "MaxTRESPN"},
	{limit: resources.Limit{Name: "MaxTRESPerUser"}, qosColumn: "MaxTRESPU"},
	{limit: resources.Limit{Name: "MaxTRESPerAccount"}, qosColumn: "MaxTRESPA"},
	{limit: resources.Limit{Name: "MinTRES", Least: true}, qosColumn: "MinTRES"},
	{limit: resources.Limit{Name: "GrpTRES"}, qosColumn: "GrpTRES", association: "GrpTRES", shared: true},
	{limit: resources.Limit{Name: "MaxTRESMins", Minutes: true}, qosColumn: "MaxTRESMins", association: "MaxTRESMinsPJ"},
	{limit: resources.Limit{Name: "GrpTRESRunMins", Minutes: true}, qosColumn: "GrpTRESRunMins", association: "GrpTRESRunMins", shared: true},
	{limit: resources.Limit{Name: "GrpTRESMins", Minutes: true}, qosColumn: "GrpTRESMins", association: "GrpTRESMins", shared: true, onlyIfSafe: true},
	{limit: resources.Limit{Name: "MaxJobs", Of: policy.Jobs}, qosColumn: "MaxJobsPU", association: "MaxJobs"},
	{limit: resources.Limit{Name: "MaxJobs", Of: policy.Jobs}, qosColumn: "MaxJobsPA"},
	{limit: resources.Limit{Name: "GrpJobs", Of: policy.Jobs}, qosColumn: "GrpJobs", association: "GrpJobs", shared: true},
	{limit: resources.Limit{Name: "MaxSubmitJobs", Of: policy.QueuedJobs}, qosColumn: "MaxSubmitPU", association: "MaxSubmitJobs"},
	{limit: resources.Limit{Name: "MaxSubmitJobs", Of: policy.QueuedJobs}, qosColumn: "MaxSubmitPA"},
	{limit: resources.Limit{Name: "GrpSubmitJobs", Of: policy.QueuedJobs}, qosColumn: "GrpSubmit", association: "GrpSubmitJobs", shared: true},
}

// lifted gives the partition's limit that each flag of a QOS lifts.
var lifted = map[string]string{"PartitionTimeLimit": "MaxTime", "PartitionMaxNodes": "MaxNodes", "PartitionMinNodes": "MinNodes"}

// accounts is what the site's accounting says of the user.
type accounts struct {
	enforced []string // AccountingStorageEnforce
	own      []resources.Account
	qos      []resources.QOS   // all of the site's
	parents  map[string]string // of each account
}

func (a accounts) enforces(what string) bool { return slices.Contains(a.enforced, what) }

// askAccounts needs no privilege. sacctmgr alone knows who may use which QOS, and scontrol the parents' limits.
func (d *dialect) askAccounts(ctx context.Context, config settings, user string) (a accounts, err error) {
	ctx, cancel := context.WithTimeout(ctx, accountsPatience)
	defer cancel()
	a.enforced = listed(config["AccountingStorageEnforce"])
	format := "format=Name,Flags"
	for _, kind := range limitKinds {
		format += "," + kind.qosColumn
	}
	out, err := d.ask(ctx, slices.Concat(accountsCommand, []string{"qos", format})...)
	if a.readQOS(out); err != nil {
		return accounts{}, err
	}
	table, err := d.ask(ctx, slices.Concat(accountsCommand,
		[]string{"associations", "user=" + user, "cluster=" + config["ClusterName"], "format=Account,Partition,QOS,DefaultQOS"})...)
	if err != nil {
		return accounts{}, err
	}
	out, err = d.ask(ctx, "scontrol", "--oneliner", "show", "assoc_mgr", "users="+user, "flags=assoc")
	if err != nil {
		return accounts{}, err
	}
	env, err := d.session.Environ(ctx)
	a.readAssociations(table, readSettings(out, "ClusterName="), lookUp(env, "SBATCH_ACCOUNT"), lookUp(env, "SBATCH_QOS"))
	return a, err
}

func (a *accounts) readQOS(output string) {
	for line := range strings.Lines(output) {
		f := strings.Split(strings.TrimSpace(line), "|")
		if len(f) != 2+len(limitKinds) {
			continue
		}
		flags := listed(f[1])
		qos := resources.QOS{Name: f[0], OverQueue: slices.Contains(flags, "OverPartQOS")}
		for _, flag := range flags {
			if lifted[flag] != "" {
				qos.Lifts = append(qos.Lifts, lifted[flag])
			}
		}
		for i, kind := range limitKinds {
			// A relative limit is a share of the partition.
			if !slices.Contains(flags, "Relative") || kind.limit.Of != "" {
				qos.Limits = append(qos.Limits, a.readLimits(kind, f[2+i])...)
			}
		}
		a.qos = append(a.qos, qos)
	}
}

// readAssociations takes the user's own defaults for the account and the QOS, which may be empty.
func (a *accounts) readAssociations(table string, shown []settings, account, qos string) {
	type key struct{ account, partition string }
	own, above := map[key]settings{}, map[string]settings{}
	a.parents = map[string]string{}
	for _, s := range shown {
		if s["UserName"] != "" {
			own[key{s["Account"], s["Partition"]}] = s
		} else {
			above[s["Account"]], a.parents[s["Account"]] = s, usage.ReplaceAllString(s["ParentAccount"], "")
		}
	}
	for line := range strings.Lines(table) {
		f := strings.Split(strings.TrimSpace(line), "|")
		if len(f) != 4 {
			continue
		}
		s := own[key{f[0], f[1]}]
		entry := resources.Account{Name: f[0], Queue: f[1], QOS: listed(f[2]), DefaultQOS: cmp.Or(qos, f[3])}
		if entry.Default = strings.EqualFold(account, f[0]) || (account == "" && s["DefAssoc"] == "Yes"); len(entry.QOS) == 1 {
			entry.DefaultQOS = cmp.Or(entry.DefaultQOS, entry.QOS[0])
		}
		if entry.DefaultQOS = cmp.Or(entry.DefaultQOS, "normal"); !a.enforces("qos") {
			entry.QOS = nil
		}
		for _, kind := range limitKinds {
			entry.Limits = append(entry.Limits, a.readLimits(kind, s[kind.association])...)
			for _, name := range a.lineage(f[0]) {
				if kind.shared {
					entry.Limits = append(entry.Limits, a.readLimits(kind, above[name][kind.association])...)
				}
			}
		}
		a.own = append(a.own, entry)
	}
}

// lineage returns an account and those above it.
func (a accounts) lineage(account string) (names []string) {
	for ; account != "" && !slices.Contains(names, account); account = a.parents[account] {
		names = append(names, account)
	}
	return names
}

// usage is what scontrol puts after a limit or a name.
var usage = regexp.MustCompile(`\([^)]*\)`)

var measures = map[string]string{"cpu": policy.Cores, "node": policy.Nodes, "mem": policy.Mebibytes, "gres/gpu": policy.GPUs}

// readLimits reads a number, a time or a list such as "cpu=4,mem=2G,gres/gpu:a100=1". What is not set gives none.
func (a accounts) readLimits(kind limitKind, text string) (limits []resources.Limit) {
	if !a.enforces("limits") || (kind.onlyIfSafe && !a.enforces("safe")) {
		return nil
	}
	for _, item := range listed(usage.ReplaceAllString(text, "")) {
		l, value := kind.limit, item
		if l.Of == "" {
			var name string
			name, value, _ = strings.Cut(item, "=")
			name, model, _ := strings.Cut(name, ":")
			if l.Of = measures[name]; l.Of != "" && model != "" {
				l.Of += ":" + model
			}
		}
		var err error
		if l.Amount, err = readAmount(l.Of, value); err == nil && l.Of != "" {
			limits = append(limits, l)
		}
	}
	return limits
}

func readAmount(of, text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	switch {
	case err == nil:
		return n, nil
	case of == policy.Minutes:
		if d, err := timespan.Parse(text); err == nil {
			return int64(d / time.Minute), nil
		}
	case of == policy.Mebibytes:
		size, err := resources.ParseBytes(text)
		return int64(size / resources.MiB), err
	}
	return 0, fmt.Errorf("%q is no amount", text)
}

// usable returns the QOS that the user may ask for.
func (a accounts) usable() []resources.QOS {
	return slices.DeleteFunc(slices.Clone(a.qos), func(q resources.QOS) bool {
		return len(a.own) > 0 && !slices.ContainsFunc(a.own, func(own resources.Account) bool { return own.QOS == nil || slices.Contains(own.QOS, q.Name) })
	})
}

// admits reports whether a partition's lists let in something that goes by any of those names.
func admits(partition settings, what string, names ...string) bool {
	among := func(list string) bool {
		return slices.ContainsFunc(listed(strings.ToLower(list)), func(item string) bool { return slices.Contains(names, item) })
	}
	if allowed := cmp.Or(partition["Allow"+what], "ALL"); allowed != "ALL" {
		return among(allowed)
	}
	return !slices.Contains(listed(partition["Deny"+what]), names[0])
}

// restrict adds to a queue who may use it, and its own QOS.
func (s survey) restrict(q *resources.Queue, partition settings) {
	q.Hidden = partition["Hidden"] == "YES" || cmp.Or(partition["State"], "UP") != "UP"
	if s.user != "" && s.user != "root" && !strings.HasPrefix(s.config["SlurmUser"], s.user+"(") {
		if partition["RootOnly"] == "YES" {
			q.Denied = "it is for administrators"
		} else if !admits(partition, "Groups", s.groups...) {
			q.Denied = "it is for the groups " + partition["AllowGroups"]
		}
	}
	for _, a := range s.accounts.own {
		if !admits(partition, "Accounts", s.accounts.lineage(a.Name)...) && !slices.Contains(q.DeniedAccounts, a.Name) {
			q.DeniedAccounts = append(q.DeniedAccounts, a.Name)
		}
	}
	for _, qos := range s.accounts.usable() {
		if !admits(partition, "Qos", qos.Name) {
			q.DeniedQOS = append(q.DeniedQOS, qos.Name)
		}
	}
	if len(s.accounts.own) == 0 && cmp.Or(partition["AllowAccounts"], "ALL") != "ALL" {
		q.Hidden = true // Whether the user has one of them is not known.
	}
	if i := slices.IndexFunc(s.accounts.qos, func(qos resources.QOS) bool { return qos.Name == partition["QoS"] }); i >= 0 {
		q.Limits = append(q.Limits, s.accounts.qos[i].Limits...)
	}
}
