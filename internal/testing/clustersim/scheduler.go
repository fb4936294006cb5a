package clustersim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/internal/placement"
	"github.com/muster/muster/internal/policy"
	"github.com/muster/muster/resources"
)

// job is one job or array element in the scheduler.
type job struct {
	row        cluster.Row
	submission *cluster.Submission
	stop       context.CancelCauseFunc // nil until it starts
	forgotten  bool                    // even by the accounts
}

type cachedQueue struct {
	rows []cluster.Row
	at   time.Time
}

// dialect is the scheduler as one client reaches it.
type dialect struct {
	*Cluster
	login *Login
}

var errDown = fmt.Errorf("%w: the simulated scheduler is down", executor.ErrUnavailable)

// call counts a call, and fails if it does not get through. The caller holds the lock.
func (d dialect) call(verb string) error {
	if err := d.login.step(); err != nil {
		return err
	}
	if d.calls[verb]++; d.site.Down {
		return errDown
	}
	return nil
}

func (dialect) Environ(user []string) []string { return user }

func (d dialect) ClusterName(context.Context) (string, error) {
	defer d.lock()()
	return d.site.Name, nil
}

func (d dialect) Inventory(context.Context) (resources.Inventory, error) {
	defer d.lock()()
	if d.site.MaxWalltime == 0 {
		return resources.Inventory{}, nil
	}
	var limits []resources.Limit
	if d.site.MaxQueued > 0 && !d.site.HidesLimit {
		limits = append(limits, resources.Limit{Name: "MaxQueued", Of: policy.QueuedJobs, Amount: int64(d.site.MaxQueued)})
	}
	return resources.Inventory{Queues: []resources.Queue{{
		Name: "all", Default: true, Limits: limits, MaxWalltime: d.site.MaxWalltime, Nodes: []resources.NodeType{{Name: "n", Count: 4, Cores: 64}},
	}}}, nil
}

func (dialect) Terms(job executor.Job) policy.Terms { return policy.Terms{Queue: job.Queue} }

func (dialect) ChooseGPUs(job executor.Job, _ placement.Choice) (executor.Job, bool) {
	return job, false
}

func (dialect) Route(context.Context, []string) (string, error) { return "", nil }

func (d dialect) Limits(context.Context) (cluster.Limits, error) {
	defer d.lock()()
	if d.site.Down {
		return d.site.Limits, errDown
	}
	return d.site.Limits, nil
}

func (d dialect) Walltimes(context.Context) ([]time.Duration, error) {
	defer d.lock()()
	return d.site.Walltimes, nil
}

func (dialect) Render(_ context.Context, _ executor.Job, r resources.Request) (cluster.Rendering, error) {
	return cluster.Rendering{
		Backend: "sim", Options: []string{"--time=" + r.Walltime.String()}, Resources: r, Punctual: true,
		Shell: []string{"shell"}, Launcher: []string{"launch"},
	}, nil
}

func (dialect) Command(s cluster.Submission) []string {
	command := append([]string{"submit", "--name=" + s.Name}, s.Options...)
	for _, parent := range s.After {
		command = append(command, "--after="+parent.SubmissionID)
	}
	return command
}

func (d dialect) Submit(_ context.Context, s cluster.Submission) (string, error) {
	defer d.lock()()
	if err := d.call("submit"); err != nil {
		return "", err
	}
	if d.site.Refusal != nil {
		return "", d.site.Refusal
	}
	if file := d.disk.find(s.ScriptFile, true); s.ScriptFile != "" && (file == nil || string(file.data) != s.Script) {
		return "", errors.New("the script is missing or damaged")
	}
	if most := d.site.MaxQueued; most > 0 && len(d.rows(func(j *job) bool { return j.row.Alive() }))+s.Elements > most {
		return "", executor.ErrQueueFull
	}
	d.numbers++
	id := strconv.Itoa(d.numbers)
	d.byID[id] = nil
	for element := range s.Elements {
		row := cluster.Row{ID: id, SubmissionID: id, Element: -1, Name: s.Name, Submitted: time.Now().Truncate(time.Second), ExitCode: -1}
		if s.Elements > 1 {
			row.ID, row.Element = fmt.Sprint(id, "_", element), element
		}
		if !d.site.HidesMarks {
			row.Origin = s.ScriptFile
		}
		j := &job{row: row, submission: &s}
		d.jobs, d.byID[id] = append(d.jobs, j), append(d.byID[id], j)
	}
	d.dispatch()
	if d.site.LosesReply {
		d.site.LosesReply = false
		return "", errDown
	}
	return id, nil
}

func (c *Cluster) listed(j *job) bool {
	return !j.forgotten && (j.row.Alive() || time.Since(j.row.Ended) < c.site.Remembers)
}

func (c *Cluster) rows(wanted func(*job) bool) (rows []cluster.Row) {
	for _, j := range c.jobs {
		if !wanted(j) {
			continue
		}
		row := j.row
		if row.Phase == cluster.Waiting && c.awaits(j) {
			row.Cause = executor.Upstream
		} else if row.Phase == cluster.Waiting && c.site.Held {
			row.Cause = executor.Held
		}
		rows = append(rows, row)
	}
	return rows
}

func (d dialect) Queue(context.Context) ([]cluster.Row, error) {
	// An answer takes time, so that what follows it is later.
	defer time.Sleep(time.Millisecond)
	defer d.lock()()
	if err := d.call("queue"); err != nil {
		return nil, err
	}
	if time.Since(d.cached.at) >= d.site.QueueCache {
		d.cached = cachedQueue{d.rows(d.listed), time.Now()}
	}
	return slices.Clone(d.cached.rows), nil
}

func (d dialect) History(_ context.Context, ids []string) ([]cluster.Row, error) {
	defer d.lock()()
	if err := d.call("history"); err != nil || !d.site.Accounts {
		return nil, err
	}
	if d.site.NoAnswer {
		return nil, errDown
	}
	return d.rows(func(j *job) bool { return !j.forgotten && slices.Contains(ids, j.row.SubmissionID) }), nil
}

func (d dialect) Probe(_ context.Context, id string) ([]cluster.Row, error) {
	defer d.lock()()
	return d.rows(func(j *job) bool { return d.listed(j) && j.row.SubmissionID == id }), d.call("probe")
}

func (d dialect) NodeFault(context.Context, string, time.Time) (string, error) {
	defer d.lock()()
	return d.site.NodeFault, d.call("nodes")
}

func (d dialect) Cancel(_ context.Context, ids []string) error {
	unlock := d.lock()
	takes := d.site.CancelTakes
	unlock()
	time.Sleep(takes)
	defer d.lock()()
	if err := d.call("cancel"); err != nil {
		return err
	}
	d.end(Ending{Canceled: true}, ids)
	return nil
}

func (d dialect) Release(context.Context, []string) error {
	defer d.lock()()
	return d.call("release")
}

func (dialect) Explain(log string) (cluster.Row, bool) {
	return cluster.Row{Phase: cluster.Ended, Cause: executor.Cause(log), ExitCode: -1}, log != ""
}

// Ending is a way in which the scheduler, or someone through it, ends a job.
type Ending struct {
	Cause    executor.Cause
	Canceled bool
	ExitCode int  // that it gives a script which it could not start
	Abrupt   bool // the script gets no chance to write
	Requeues bool
	CutOff   bool // the script runs on, since the scheduler cannot reach its node
}

func (Ending) Error() string { return "ended by the scheduler" }

// End ends jobs, arrays and elements by the scheduler's IDs.
func (c *Cluster) End(how Ending, ids ...string) {
	defer c.lock()()
	c.end(how, ids)
}

func (c *Cluster) end(how Ending, ids []string) {
	named := map[string]bool{}
	for _, id := range ids {
		named[id] = true
	}
	for _, j := range c.jobs {
		if j.forgotten || !j.row.Alive() || (!named[j.row.ID] && !named[j.row.SubmissionID]) {
			continue
		}
		if j.stop != nil && !how.CutOff {
			j.stop(how)
		}
		if j.stop = nil; how.Requeues {
			j.row.Phase, j.row.Restarted = cluster.Waiting, true
			continue
		}
		j.row.Phase, j.row.Cause, j.row.Canceled, j.row.Ended = cluster.Ended, how.Cause, how.Canceled, time.Now()
		j.row.ExitCode = cmp.Or(how.ExitCode, j.row.ExitCode)
		if log := c.disk.find(j.log(), true); log != nil {
			log.data = []byte(how.Cause)
		}
	}
	c.dispatch()
}

// Rename gives every job in the queue that name.
func (c *Cluster) Rename(name string) {
	defer c.lock()()
	for _, j := range c.jobs {
		j.row.Name = name
	}
}

// Crash kills every job, and has the scheduler start again with no memory and the same numbers.
func (c *Cluster) Crash() {
	defer c.lock()()
	for _, j := range c.jobs {
		if j.forgotten = true; j.stop != nil {
			j.stop(Ending{Abrupt: true})
		}
	}
	c.numbers, c.jobs, c.byID = 0, nil, map[string][]*job{}
}

// Live returns the IDs of the jobs and elements that wait or run.
func (c *Cluster) Live() (ids []string) {
	defer c.lock()()
	for _, row := range c.rows(func(j *job) bool { return j.row.Alive() }) {
		ids = append(ids, row.ID)
	}
	return ids
}

func (c *Cluster) awaits(j *job) bool {
	return slices.ContainsFunc(j.submission.After, func(p cluster.Parent) bool {
		return slices.ContainsFunc(c.byID[p.SubmissionID], func(parent *job) bool { return parent.row.Alive() })
	})
}

func (j *job) log() string {
	if j.row.Element < 0 {
		return j.submission.Log
	}
	return fmt.Sprint(j.submission.Log, ".", j.row.Element)
}

// schedulingTime is how long a job that may start takes to do so.
const schedulingTime = time.Second

// dispatch has the jobs that may start do so after the next pass of the scheduler. The caller holds the lock.
func (c *Cluster) dispatch() {
	if c.site.Held || c.passDue {
		return
	}
	c.passDue = true
	c.nodes.Go(func() {
		select {
		case <-time.After(schedulingTime):
			defer c.lock()()
			c.passDue = false
			c.startJobs()
		case <-c.ctx.Done():
		}
	})
}

func (c *Cluster) startJobs() {
	running := map[string]int{}
	for _, j := range c.jobs {
		if j.row.Phase == cluster.Running {
			running[j.row.SubmissionID]++
		}
	}
	for _, j := range c.jobs {
		throttle := j.submission.Throttle
		if !c.site.Held && j.row.Phase == cluster.Waiting && !c.awaits(j) && (throttle == 0 || running[j.row.SubmissionID] < throttle) {
			running[j.row.SubmissionID]++
			c.start(j)
		}
	}
}

// Start starts one job, even at a site that holds the rest.
func (c *Cluster) Start(id string) {
	defer c.lock()()
	c.start(c.byID[id][0])
}

func (c *Cluster) start(j *job) {
	ctx, stop := context.WithCancelCause(c.ctx)
	c.calls["start"]++
	if j.row.Phase, j.row.Nodes, j.stop = cluster.Running, "n1", stop; c.site.HangsInProlog {
		return
	}
	n := &node{Cluster: c, ctx: ctx, id: j.row.ID, log: j.log(), script: j.submission.Script, element: max(j.row.Element, 0)}
	c.nodes.Go(func() {
		defer c.lock()()
		code := n.main()
		if ctx.Err() == nil && j.row.Alive() {
			j.row.Phase, j.row.ExitCode, j.row.Ended, j.stop = cluster.Ended, code, time.Now(), nil
			c.dispatch()
		}
		stop(nil)
	})
}
