package pbs

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/resources"
)

// defaultProArray is PBS Pro's limit on an array's size unless the site sets another. Torque has none.
const defaultProArray = 10000

func (s *server) serverEntry(ctx context.Context) (entry, error) {
	text, err := s.query(ctx, "qstat", "-B", "-f")
	if err != nil {
		return entry{}, err
	}
	servers := readText(text, "Server:")
	if len(servers) == 0 {
		return entry{}, fmt.Errorf("%w: qstat -B -f lists no server", executor.ErrUnavailable)
	}
	return servers[0], nil
}

func (s *server) queueEntries(ctx context.Context) ([]entry, error) {
	text, err := s.query(ctx, "qstat", "-Q", "-f")
	return readText(text, "Queue:"), err
}

func (s *server) Inventory(ctx context.Context) (resources.Inventory, error) {
	var inv resources.Inventory
	d, err := s.dialect(ctx)
	if err != nil {
		return inv, err
	}
	srv, err := s.serverEntry(ctx)
	if err != nil {
		return inv, err
	}
	queues, err := s.queueEntries(ctx)
	if err != nil {
		return inv, err
	}
	machines, err := s.machines(ctx, d)
	if err != nil {
		return inv, err
	}
	var who identity
	if who.user, err = s.userName(ctx); err != nil {
		return inv, err
	}
	if groups, err := s.query(ctx, "id", "-Gn"); err == nil {
		who.groups = strings.Fields(groups)
	}
	for _, q := range queues {
		queue := describeQueue(d, srv, q, machines)
		queue.Limits = append(who.limitsOf(d, srv, q), who.routedLimit(d, q, queues)...)
		queue.Denied = who.denial(q)
		queue.Hidden = strings.EqualFold(q.attrs["enabled"], "false") || strings.EqualFold(q.attrs["started"], "false")
		inv.Queues = append(inv.Queues, queue)
	}
	return inv, nil
}

func describeQueue(d Dialect, srv, q entry, machines []machine) resources.Queue {
	// The server's limit applies where the queue has none.
	number := func(name string) int { return cmp.Or(q.number(name), srv.number(name)) }
	queue := resources.Queue{
		Name:        q.name,
		Default:     q.name == srv.attrs["default_queue"],
		MaxWalltime: cmp.Or(q.duration("resources_max.walltime"), srv.duration("resources_max.walltime")),
		MaxNodes:    number("resources_max.nodect"),
		MinNodes:    q.number("resources_min.nodect"),
		// These two limit a job's total, and so its part on any one node.
		MaxPPN:    number("resources_max.ncpus"),
		MaxMemory: cmp.Or(q.size("resources_max.mem"), srv.size("resources_max.mem")),
	}
	if d == Torque { // its ncpus limits only jobs that ask for ncpus
		queue.MaxPPN = number("resources_max.procct")
	}
	if !strings.EqualFold(q.attrs["queue_type"], "Route") {
		machines = servedBy(q, machines)
	}
	queue.Nodes = nodeTypes(machines)
	return queue
}

// servedBy returns the machines that an execution queue may use.
func servedBy(q entry, machines []machine) []machine {
	owner := ""
	if slices.ContainsFunc(machines, func(m machine) bool { return m.queue == q.name }) {
		owner = q.name
	}
	return slices.DeleteFunc(slices.Clone(machines), func(m machine) bool {
		if property := q.attrs["resources_default.neednodes"]; resourceName.MatchString(property) &&
			property != m.Name && !slices.Contains(m.Features, property) {
			return true
		}
		// Qlist is the name that PBS Pro's manual gives to the resource that ties nodes to several queues.
		list := cmp.Or(q.attrs["default_chunk.Qlist"], q.attrs["default_chunk.qlist"])
		return m.queue != owner || (list != "" && !slices.Contains(m.queueLists, list))
	})
}

// beforeThrottles matches the versions whose -J takes no %N: up to OpenPBS 20 and PBS Professional 2020.
var beforeThrottles = regexp.MustCompile(`^(PBSPro_|1\d\.|20\.|2020\.)`)

// Limits takes the smallest array that any queue allows, as it does not know which the job is for.
func (s *server) Limits(ctx context.Context) (cluster.Limits, error) {
	limits := cluster.Limits{ArraySize: defaultProArray}
	d, err := s.dialect(ctx)
	if err != nil {
		return limits, err
	}
	srv, err := s.serverEntry(ctx)
	if err != nil {
		return limits, err
	}
	queues, err := s.queueEntries(ctx)
	if err != nil {
		return limits, err
	}
	limits.ArraySize = cmp.Or(srv.number("max_array_size"), srv.number("max_job_array_size"))
	for _, q := range queues {
		if n := q.number("max_array_size"); n > 0 {
			limits.ArraySize = min(n, cmp.Or(limits.ArraySize, n))
		}
	}
	limits.NoThrottle = d == Pro && beforeThrottles.MatchString(srv.attrs["pbs_version"])
	return limits, nil
}
