package googlebatch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/resources"
)

// The service's limits for one job.
const (
	maxRunTime  = 14 * 24 * time.Hour
	maxNodes    = 1000 // in a hosts file
	maxJobBytes = 1_000_000
	maxTasks    = 100_000
	maxRetries  = 10
)

const (
	// The job keeps its own clock. The service's, which is the backstop, also runs while an image is pulled or a
	// barrier waits for the other VMs.
	startAllowance     = time.Minute
	slowStartAllowance = 30 * time.Minute
)

// draft turns one job into Batch's. It contacts nothing.
type draft struct {
	opts        Options
	names       names
	id          executor.ID
	job         executor.Job
	fingerprint string
	settings    settings
	survey      survey

	work        *recordWork // nil without a WorkBucket, or without a shell to use it
	hasFiles    bool
	sendsInputs bool
	sent        bool             // the bucket has the files of this run
	fileMounts  []executor.Mount // for gs:// Locations

	request  resources.Request // after rounding
	machine  machine
	perVM    int // tasks
	rendered *batchpb.Job
	notes    []string
	problems []error
}

func (b *backend) draft(checked executor.CheckedJob, known survey, run string) (*draft, error) {
	d := &draft{
		opts: b.opts, names: b.names, id: checked.ID(), job: checked.Job(), fingerprint: checked.Fingerprint(),
		request: checked.Spec().Request(), survey: known,
	}
	var err error
	if d.settings, err = settingsFor(b.opts, d.job); err != nil {
		return nil, err
	}
	if d.supervised() {
		d.work = b.workFor(run)
	}
	d.refuse(b.machines.limits.Check(checked.Spec(), ""))
	d.checkShape()
	d.checkProcess()
	d.checkMounts()
	d.checkFiles()
	d.round()
	d.refuse(d.fit(b.machines))
	d.checkTime()
	d.describeDir()
	d.describeGPUContainer()
	if len(d.problems) == 0 {
		d.render()
	}
	return d, errors.Join(d.problems...)
}

func (d *draft) note(format string, args ...any) {
	d.notes = append(d.notes, fmt.Sprintf(format, args...))
}

func (d *draft) refuse(err error) {
	if err != nil {
		d.problems = append(d.problems, err)
	}
}

func (d *draft) hasTasks() bool { return d.job.Tasks != nil }

// count is the number of Batch's tasks, which stand for either the job's tasks or its nodes.
func (d *draft) count() int { return max(len(d.job.Only), d.request.Nodes) }

// supervised reports whether the command runs under supervise.sh, which needs a shell.
func (d *draft) supervised() bool {
	return !d.settings.noShell && (len(d.job.Command) > 0 || d.job.Script != "")
}

func (d *draft) checkShape() {
	several := d.request.Nodes > 1
	if d.request.Nodes > maxNodes {
		d.refuse(unsatisfiable("Nodes", fmt.Sprintf("a job of Google Batch has at most %d, not %d", maxNodes, d.request.Nodes),
			"ask for fewer, larger nodes"))
	}
	if several && d.hasTasks() {
		d.refuse(unsupported("Tasks", "Google Batch cannot run tasks of several Nodes each", "submit each as a job"))
	}
	if len(d.job.Only) > maxTasks {
		d.refuse(unsupported("Tasks", fmt.Sprintf("a job of Google Batch has at most %d tasks, not %d", maxTasks, len(d.job.Only)),
			"split them among several jobs with Only"))
	}
	if several && d.job.Resume != (executor.Resume{}) {
		d.refuse(unsupported("Resume", "Google Batch retries each node by itself, so it cannot resume several Nodes together",
			"give the job a longer Walltime instead"))
	}
	if several && d.request.Walltime == 0 {
		d.note("if only some of the nodes can be had, those wait for the rest and are billed; only a Walltime ends that wait")
	}
	if several && d.job.EachRank {
		d.note("after a rank fails, those on other nodes are stopped by the next Status or Watch, or else by the Walltime")
	}
}

// checkTime holds all the job's turns to the service's limits, which depend on the machine.
func (d *draft) checkTime() {
	limit, what := maxRunTime, "a job after 14 days"
	if s := d.settings; s.model == batchpb.AllocationPolicy_FLEX_START ||
		(d.machine.series() == "a3" && s.model == batchpb.AllocationPolicy_STANDARD && s.reservation == noReservation) {
		limit, what = maxRunTime/2, "a job on such a VM after 7 days"
	}
	switch walltime, times := d.request.Walltime, d.job.Resume.Times; {
	case walltime > limit:
		d.refuse(unsatisfiable("Walltime", "Google Batch ends "+what, fmt.Sprintf("ask for at most %.0fh", limit.Hours())))
	case times > maxRetries:
		d.refuse(unsupported("Resume.Times", fmt.Sprintf("Google Batch starts a job again at most %d times, not %d", maxRetries, times),
			"take fewer and longer turns"))
	case walltime*time.Duration(times+1) > limit:
		d.refuse(unsatisfiable("Resume.Times", "Google Batch ends "+what+", all its turns together",
			fmt.Sprintf("ask for at most %d", limit/walltime-1)))
	}
}

func roundUp[T ~int64](value, unit T) T {
	if rest := value % unit; rest != 0 && value+unit-rest > 0 {
		return value + unit - rest
	}
	return value
}

// rounded rounds up, and says so.
func rounded[T ~int64](d *draft, field string, value, unit T) T {
	result := roundUp(value, unit)
	if result != value {
		d.note("%s %v was rounded up to %v", field, value, result)
	}
	return result
}

func (d *draft) round() {
	r := &d.request
	r.Memory = rounded(d, "Memory", r.Memory, resources.MiB)
	r.Disk = rounded(d, "Disk", r.Disk, resources.MiB)
	if pack := d.job.Pack; r.Walltime == 0 && pack.Walltime != 0 {
		r.Walltime = pack.Walltime
		d.note("Pack.Walltime is each task's limit, since Google Batch has no allocations and the tasks have no Walltime")
	} else if pack.Walltime != 0 {
		d.note("Pack.Walltime does not apply: a VM stays for as long as there are tasks")
	}
	r.Walltime = rounded(d, "Walltime", r.Walltime, time.Second)
	d.job.Resume.Warn = rounded(d, "Resume.Warn", d.job.Resume.Warn, time.Second)
	if d.job.Grace = rounded(d, "Grace", d.job.Grace, time.Second); d.job.Grace == 0 {
		d.job.Grace = launch.DefaultGrace
	} else {
		d.note("Grace holds at the end of the Walltime; after Cancel or preemption, the service may allow less")
	}
}

func (d *draft) render() {
	jobLabels, vmLabels := d.labels()
	spec := &batchpb.TaskSpec{
		Runnables:       d.runnables(),
		Environment:     d.environment(),
		Volumes:         d.volumes(),
		ComputeResource: d.computeResource(),
	}
	d.limitTime(spec)
	group := &batchpb.TaskGroup{
		TaskSpec:         spec,
		TaskEnvironments: d.taskEnvironments(),
		TaskCountPerNode: int64(d.perVM),
		Parallelism:      int64(d.parallelism()),
		RequireHostsFile: d.request.Nodes > 1,
		PermissiveSsh:    d.request.Nodes > 1,
	}
	if group.TaskEnvironments == nil {
		group.TaskCount = int64(d.count())
	}
	d.rendered = &batchpb.Job{
		Priority:         int64(d.settings.priority),
		TaskGroups:       []*batchpb.TaskGroup{group},
		AllocationPolicy: d.allocationPolicy(vmLabels),
		Labels:           jobLabels,
		LogsPolicy:       &batchpb.LogsPolicy{Destination: batchpb.LogsPolicy_CLOUD_LOGGING},
	}
	d.checkSize(spec)
}

// setupLimit is how long Site.Setup may take, which is not part of the Walltime. 0 means no limit.
func (d *draft) setupLimit() time.Duration {
	if d.opts.Site.Setup == "" || d.request.Walltime == 0 {
		return 0
	}
	return launch.SetupLimit(d.request.Walltime)
}

func (d *draft) limitTime(spec *batchpb.TaskSpec) {
	limit := d.request.Walltime
	switch {
	case limit == 0:
		return
	case !d.supervised():
		d.note("with no shell to keep time, pulling the image counts towards the Walltime, and MUSTER_DEADLINE is not set")
	case d.job.Image != "" || d.request.Nodes > 1:
		limit += d.setupLimit() + d.job.Grace + slowStartAllowance
	default:
		limit += d.setupLimit() + d.job.Grace + startAllowance
	}
	if d.hasFiles {
		limit += filesAllowance
	}
	spec.MaxRunDuration = durationpb.New(limit)
	if times := d.job.Resume.Times; times > 0 {
		spec.MaxRetryCount = int32(times)
		spec.LifecyclePolicies = []*batchpb.LifecyclePolicy{{
			Action: batchpb.LifecyclePolicy_RETRY_TASK,
			ActionCondition: &batchpb.LifecyclePolicy_ActionCondition{
				ExitCodes: []int32{executor.ExitResume, exitTimedOut, exitMaxRunDuration},
			},
		}}
	}
}

// jsonSize measures as the service says that it does: by the size of the REST request.
func jsonSize(message proto.Message) (int, error) {
	text, err := protojson.Marshal(message)
	if err != nil {
		return 0, err
	}
	var compact bytes.Buffer // protojson varies its spacing on purpose
	err = json.Compact(&compact, text)
	return compact.Len(), err
}

func (d *draft) checkSize(spec *batchpb.TaskSpec) {
	size, err := jsonSize(d.rendered)
	if err != nil {
		d.refuse(invalid("Options", "an option, or Image, is not valid UTF-8", "check its encoding"))
	}
	if size <= maxJobBytes {
		return
	}
	shared, _ := jsonSize(spec) // it is a part of what could be written
	variables, _ := jsonSize(spec.GetEnvironment())
	problem := fmt.Sprintf("the job comes to %d bytes, and Google Batch takes %d", size, maxJobBytes)
	const moveData = "put the data in a bucket, and mount it"
	switch {
	case shared < size/2:
		fitting := (maxJobBytes - min(shared, maxJobBytes)) * d.count() / (size - shared)
		d.refuse(unsupported("Tasks", problem, fmt.Sprintf("submit about %d at a time with Only, or let each task find "+
			"its arguments by MUSTER_TASK", fitting*9/10)))
	case variables > shared/2:
		d.refuse(unsupported("Env", problem, moveData))
	default:
		d.refuse(unsupported(d.programField(), problem, moveData))
	}
}

func (d *draft) programField() string {
	if d.job.Script != "" {
		return "Script"
	}
	return "Command"
}

func (d *draft) record() record {
	r := record{
		Fingerprint: d.fingerprint, Key: []byte(d.job.Key), Name: []byte(d.job.Name), Resources: recordRequestOf(d.request),
		HasTasks: d.hasTasks(), Resumable: d.job.Resume != executor.Resume{}, Container: d.job.Image != "",
		Supervised: d.supervised(), Work: d.work, Files: d.hasFiles,
	}
	if d.work != nil {
		r.Needs = []string{needsWorkBucket}
	}
	for _, key := range slices.Sorted(maps.Keys(d.job.Labels)) {
		r.Labels = append(r.Labels, recordLabel{[]byte(key), []byte(d.job.Labels[key])})
	}
	return r
}
