package pbs

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/backends/pbs/internal/qsubscript"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/policy"
	"github.com/muster/muster/resources"
)

func (*server) Terms(job executor.Job) policy.Terms {
	t := policy.Terms{Queue: job.Queue, Account: job.Account, Open: len(job.Native) > 0 || job.Written.Inexact != ""}
	if job.Written.Inexact != "" {
		read, _ := qsubscript.Again(job) // Render reports what is wrong with it.
		t.Cores = read.Cores
	}
	return t
}

// Route is never needed: a site that routes jobs makes a routing queue its default.
func (*server) Route(context.Context, []string) (string, error) { return "", nil }

// identity is who the user is to a server's access lists.
type identity struct {
	user   string
	groups []string // nil if they are not known
}

var entityLimit = regexp.MustCompile(`\[\s*([uo]):\s*([^=\]\s]+)\s*=\s*([^\]\s]+)\s*\]`)

// forUser returns the values of a limit such as "[u:PBS_GENERIC=4],[u:me=8],[o:PBS_ALL=100]" that hold for the user.
func (who identity) forUser(text string) (values []string) {
	byEntity := map[string]string{}
	for _, m := range entityLimit.FindAllStringSubmatch(text, -1) {
		byEntity[m[1]+":"+m[2]] = m[3]
	}
	if len(byEntity) == 0 {
		byEntity["u:PBS_GENERIC"] = text
	}
	return slices.DeleteFunc([]string{cmp.Or(byEntity["u:"+who.user], byEntity["u:PBS_GENERIC"]), byEntity["o:PBS_ALL"]},
		func(value string) bool { return value == "" })
}

// limitAttributes are those of a queue or a server that limit a job's total, or all of a user's jobs together.
var limitAttributes = []struct {
	name, of string
	only     Dialect
}{
	{"max_queued", policy.QueuedJobs, Pro}, {"max_user_queuable", policy.QueuedJobs, Torque}, {"max_queuable", policy.QueuedJobs, ""},
	{"max_run", policy.Jobs, Pro}, {"max_user_run", policy.Jobs, ""},
	{"resources_max.ncpus", policy.Cores, Pro}, {"resources_max.procct", policy.Cores, Torque}, {"max_run_res.ncpus", policy.Cores, Pro},
	{"resources_max.mem", policy.Mebibytes, ""}, {"max_run_res.mem", policy.Mebibytes, Pro},
	{"resources_max.ngpus", policy.GPUs, Pro}, {"max_run_res.ngpus", policy.GPUs, Pro}, {"max_run_res.nodect", policy.Nodes, Pro},
	{"resources_min.ncpus", policy.Cores, Pro}, {"resources_min.ngpus", policy.GPUs, Pro},
}

// limitsOf returns the limits of a queue and of its server. A queue's maximum for one job replaces the server's.
func (who identity) limitsOf(d Dialect, srv, q entry) (limits []resources.Limit) {
	for _, a := range limitAttributes {
		texts := []string{q.attrs[a.name], srv.attrs[a.name]}
		if strings.HasPrefix(a.name, "resources_") {
			texts = []string{cmp.Or(texts...)}
		}
		for _, text := range texts {
			for _, value := range who.forUser(text) {
				amount, err := strconv.ParseInt(value, 10, 64)
				if size := readSize(value); a.of == policy.Mebibytes && size > 0 {
					amount, err = int64(size/resources.MiB), nil
				}
				if err == nil && cmp.Or(a.only, d) == d {
					limits = append(limits, resources.Limit{Name: a.name, Of: a.of, Amount: amount, Least: strings.HasPrefix(a.name, "resources_min")})
				}
			}
		}
	}
	return limits
}

// routedLimit returns the tightest limit on queued jobs among a routing queue's destinations. An array that is larger
// would be accepted, and never move on.
func (who identity) routedLimit(d Dialect, q entry, queues []entry) (limits []resources.Limit) {
	for _, next := range queues {
		if slices.Contains(strings.Split(strings.ReplaceAll(q.attrs["route_destinations"], " ", ""), ","), next.name) {
			if most := policy.Most(who.limitsOf(d, entry{}, next), policy.QueuedJobs); most > 0 {
				limits = append(limits, resources.Limit{Name: "the limit of " + next.name, Of: policy.QueuedJobs, Amount: most})
			}
		}
	}
	if len(limits) == 0 {
		return nil
	}
	return []resources.Limit{slices.MinFunc(limits, func(a, b resources.Limit) int { return cmp.Compare(a.Amount, b.Amount) })}
}

// denial returns why the user may not submit to a queue, or "". With Torque's acl_logic_or, either list will do.
func (who identity) denial(q entry) string {
	on := func(name string) bool { return strings.EqualFold(q.attrs[name], "true") }
	byUser := !on("acl_user_enable") || inList(q.attrs["acl_users"], who.user)
	byGroup := !on("acl_group_enable") || who.groups == nil || inList(q.attrs["acl_groups"], who.groups...)
	switch {
	case on("from_route_only"):
		return "it takes jobs only from a routing queue"
	case on("acl_logic_or") && (byUser || byGroup):
	case !byUser:
		return "you are not in its acl_users"
	case !byGroup:
		return "it is for the groups " + q.attrs["acl_groups"]
	}
	return ""
}

// inList reports whether an access list may let in one of the names. Hosts are not compared.
func inList(list string, names ...string) bool {
	return list == "" || slices.ContainsFunc(strings.Split(list, ","), func(item string) bool {
		pattern, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(item), "+"), "@")
		return slices.ContainsFunc(names, func(name string) bool {
			matched, _ := path.Match(cmp.Or(pattern, "*"), name)
			return matched
		})
	})
}
