package googlebatch_test

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	htransport "google.golang.org/api/transport/http"

	"github.com/muster/muster/backends/googlebatch"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/batchtest"
	"github.com/muster/muster/resources"
)

// TestProbeARealProject costs money: it starts seven small VMs, one or two at a time, and one for each GPU model named.
func TestProbeARealProject(t *testing.T) {
	project, region, ok := strings.Cut(os.Getenv("MUSTER_PROBE_GOOGLEBATCH"), "/")
	if !ok {
		t.Skip("set MUSTER_PROBE_GOOGLEBATCH=PROJECT/REGION to find out what the real service does where its documents are silent")
	}
	p := prober{opts: options{Project: project, Region: region}, patience: 20 * time.Minute, image: "debian:12-slim", linger: 30}
	p.gpus = strings.FieldsFunc(os.Getenv("MUSTER_PROBE_GOOGLEBATCH_GPUS"), func(r rune) bool { return r == ',' })
	p.run(t)
}

// The probe must tell the truth about a service whose behaviour is known.
func TestTheProbeDescribesTheStandIn(t *testing.T) {
	t.Parallel()
	config := withImages(t)
	for _, failFast := range []bool{false, true} {
		config.FailFast = failFast
		config.Cloud.Quotas = limits{"CPUS": {Limit: 24}}
		server := batchtest.Start(t, config)
		p := prober{opts: optionsFor(server), patience: 2 * time.Minute, image: image, gpus: []string{"rtx-pro-6000"}}
		p.opts.ComputeClientOptions = server.ComputeClientOptions()
		found := p.run(t)
		for question, want := range map[string]string{
			"quotas": "1 quotas", "barrier": "ended by itself", "cancel": "SIGTERM arrived", "preemption": "SIGTERM arrived; the job is failed (preempted)",
			"siblings": map[bool]string{false: "2", true: "0"}[failFast] + " of 2 succeeded after the first had failed; with a parallelism of 1, 1 ran at once",
			"mount":    "the job is failed", "container": "[5 0 5 300000 4]; after 1s of work, usage arrived", "rtx-pro-6000": "GPU 0: stand-in",
		} {
			require.Contains(t, found[question], want, question)
		}
		for _, job := range server.Jobs() {
			require.Equal(t, batchpb.JobStatus_DELETION_IN_PROGRESS, job.GetStatus().GetState(), "it leaves no job")
		}
	}
}

// prober runs one small job for each question that the service's documents leave open.
type prober struct {
	opts     options
	patience time.Duration // for each question
	image    string
	gpus     []string
	linger   int // seconds that a task stays, so that the service has time to stop it or to start another beside it

	ex      executor.Executor
	backend executor.Backend
	jobs    []executor.ID
}

func (p *prober) run(t *testing.T) map[string]string {
	p.opts.Site.Namespace, p.opts.Quotas = "probe-"+uuid.NewString(), true
	found := map[string]string{}
	var err error
	p.backend, err = googlebatch.NewBackend(p.opts)
	require.NoError(t, err)
	p.ex, err = executor.New(p.backend, executor.Options{Site: p.opts.Site})
	require.NoError(t, err)
	defer p.ex.Close()
	type question struct {
		name, text string
		ask        func(context.Context) (string, error)
	}
	questions := []question{
		{"quotas", "Can the quotas and zones be read?", p.quotas},
		{"barrier", "Does a last barrier with alwaysRun free the other nodes after a failure?", p.barrier},
		{"cancel", "Does SIGTERM arrive on a cancel?", func(ctx context.Context) (string, error) { return p.stopped(ctx, false) }},
		{"preemption", "Does SIGTERM arrive on a preemption?", func(ctx context.Context) (string, error) { return p.stopped(ctx, true) }},
		{"siblings", "Do the other tasks go on after one fails, and does parallelism hold with task_environments alone?", p.siblings},
		{"mount", "What does a failed bucket mount look like?", p.mount},
		{"container", "What becomes of blank and very long lines, and does a container's usage arrive?", p.lines},
	}
	for _, model := range p.gpus {
		questions = append(questions, question{model, "Does the service's driver suit " + model + "?",
			func(ctx context.Context) (string, error) { return p.driver(ctx, model) }})
	}
	for _, q := range questions {
		ctx, cancel := context.WithTimeout(t.Context(), p.patience)
		answer, err := q.ask(ctx)
		cancel()
		if err := errors.Join(err, p.cleanUp()); err != nil {
			t.Errorf("%s\nNot settled: %v", q.text, err)
			continue
		}
		found[q.name] = answer
		t.Logf("%s\n%s", q.text, answer)
	}
	if len(p.gpus) == 0 {
		t.Log("No driver was tried: set MUSTER_PROBE_GOOGLEBATCH_GPUS=l4,rtx-pro-6000,h200, or those of them that you will pay for")
	}
	return found
}

// cleanUp stops whatever a question has left running, since that is billed.
func (p *prober) cleanUp() error {
	ctx, cancel := context.WithTimeout(context.Background(), p.patience)
	defer cancel()
	jobs := p.jobs
	if p.jobs = nil; len(jobs) == 0 {
		return nil
	}
	err := p.ex.Cancel(ctx, jobs...)
	_, _ = executor.Wait(ctx, p.ex, jobs...) // Forget says whether that mattered
	return errors.Join(err, p.ex.Forget(ctx, jobs...))
}

func (p *prober) submit(ctx context.Context, job executor.Job) (executor.ID, error) {
	job.Resources.Walltime = cmp.Or(job.Resources.Walltime, 10*time.Minute)
	id, err := p.ex.Submit(ctx, job)
	if id != "" {
		p.jobs = append(p.jobs, id)
	}
	return id, err
}

// await returns the first status that is wanted, or the final one.
func (p *prober) await(ctx context.Context, id executor.ID, wanted func(executor.Status) bool) (last executor.Status, err error) {
	for s, err := range p.ex.Watch(ctx, id) {
		if err != nil {
			return last, fmt.Errorf("%s: %w", outcomeOf(last), err)
		}
		if last = s; wanted(s) {
			break
		}
	}
	return last, nil
}

func done(s executor.Status) bool { return s.State.Done() }

func (p *prober) finish(ctx context.Context, job executor.Job) (executor.Status, error) {
	id, err := p.submit(ctx, job)
	if err != nil {
		return executor.Status{}, err
	}
	return p.await(ctx, id, done)
}

func (p *prober) text(ctx context.Context, id executor.ID, stderr bool) (string, error) {
	return readAll(&lab{ctx: ctx, ex: p.ex}, id, executor.LogOptions{Stderr: stderr})
}

func outcomeOf(s executor.Status) string {
	return fmt.Sprintf("the job is %s (%s), with exit code %d: %s", s.State, s.Cause, s.ExitCode, s.Message)
}

func (p *prober) quotas(ctx context.Context) (string, error) {
	inv, err := p.ex.Inventory(ctx)
	return fmt.Sprintf("%d quotas, the zones %q and the notes %q: %v", len(inv.Quotas), inv.Zones, inv.Notes, inv.Quotas), err
}

// barrier does not watch at first, since muster itself cancels a job when it sees that a node has failed.
func (p *prober) barrier(ctx context.Context) (string, error) {
	job := shell("exit 3")
	job.Resources.Nodes = 2
	id, err := p.submit(ctx, job)
	if err != nil {
		return "", err
	}
	state, err := googlebatch.StateAfterAFailure(ctx, p.backend, id, p.patience/5)
	if err != nil {
		return "", err
	}
	s, err := p.await(ctx, id, done)
	if state == batchpb.JobStatus_FAILED {
		return "the job ended by itself; " + outcomeOf(s), err
	}
	return fmt.Sprintf("after a node had failed, the job stayed %s until muster canceled it; %s", state, outcomeOf(s)), err
}

func (p *prober) stopped(ctx context.Context, preempt bool) (string, error) {
	job := shell(`trap 'echo SIGTERM; exit' TERM; uname -n; sleep 600 & wait`)
	if preempt {
		job.Native = native("--provisioning-model=spot")
	}
	id, err := p.submit(ctx, job)
	if err != nil {
		return "", err
	}
	r, err := p.ex.Logs(ctx, id, executor.LogOptions{Follow: true})
	if err != nil {
		return "", err
	}
	defer r.Close()
	lines := bufio.NewReader(r)
	host, err := lines.ReadString('\n')
	s, watchErr := p.await(ctx, id, func(s executor.Status) bool { return s.Zone != "" })
	if err := errors.Join(err, watchErr); err != nil {
		return "", fmt.Errorf("%s: %w", outcomeOf(s), err)
	}
	if host, _, _ = strings.Cut(strings.TrimSpace(host), "."); preempt {
		err = p.preempt(ctx, s.Zone, host)
	} else {
		err = p.ex.Cancel(ctx, id)
	}
	if err != nil {
		return "", err
	}
	rest, err := io.ReadAll(lines)
	s, watchErr = p.await(ctx, id, done)
	answer := "no SIGTERM shows in the log; "
	if strings.Contains(string(rest), "SIGTERM") {
		answer = "SIGTERM arrived; "
	}
	return answer + outcomeOf(s), errors.Join(err, watchErr)
}

// preempt uses Compute Engine's simulated maintenance event, which preempts a Spot VM.
func (p *prober) preempt(ctx context.Context, zone, host string) error {
	scope := option.WithScopes("https://www.googleapis.com/auth/cloud-platform")
	client, endpoint, err := htransport.NewClient(ctx, append(p.opts.ComputeClientOptions, scope)...)
	if err != nil {
		return err
	}
	url := fmt.Sprintf("%sprojects/%s/zones/%s/instances/%s/simulateMaintenanceEvent",
		cmp.Or(endpoint, "https://compute.googleapis.com/compute/v1/"), p.opts.Project, zone, host)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
	if err != nil {
		return err
	}
	req.Close = true
	response, err := client.Do(req)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return googleapi.CheckResponse(response)
}

func (p *prober) siblings(ctx context.Context) (string, error) {
	job := shell(fmt.Sprintf(`sleep %d; exit $1`, p.linger))
	job.Command = append(job.Command, "sh")
	job.Tasks, job.Pack.Slots = []executor.Task{{Args: []string{"3"}}, {Args: []string{"0"}}, {Args: []string{"0"}}}, 1
	s, err := p.finish(ctx, job)
	if err != nil {
		return "", err
	}
	tasks, err := p.ex.Status(ctx, s.ID.Task(0), s.ID.Task(1), s.ID.Task(2))
	most, later := 0, 0
	for _, task := range tasks {
		together := 0
		for _, other := range tasks {
			if !other.Started.IsZero() && !other.Started.After(task.Started) && other.Ended.After(task.Started) {
				together++
			}
		}
		if most = max(most, together); task.State == executor.Succeeded && task.Ended.After(tasks[0].Ended) {
			later++
		}
	}
	return fmt.Sprintf("%d of 2 succeeded after the first had failed; with a parallelism of 1, %d ran at once; from a script, %s",
		later, most, usageOf(tasks[0])), err
}

func usageOf(s executor.Status) string {
	if s.CPUTime == 0 && s.PeakMemory == 0 {
		return "no usage came"
	}
	return fmt.Sprintf("usage arrived: %v and %v", s.CPUTime, s.PeakMemory)
}

func (p *prober) mount(ctx context.Context) (string, error) {
	job := shell("echo the command ran >&2")
	job.Mounts = []executor.Mount{{Source: "gs://muster-absent-" + uuid.NewString(), Target: "/mnt/absent", ReadOnly: true}}
	s, err := p.finish(ctx, job)
	if err != nil {
		return "", err
	}
	stderr, err := p.text(ctx, s.ID, true)
	return fmt.Sprintf("%s; standard error: %.2000q", outcomeOf(s), stderr), err
}

func (p *prober) lines(ctx context.Context) (string, error) {
	s, err := p.finish(ctx, executor.Job{Image: p.image, Script: "#!/bin/sh\n" + `printf 'first\n\nthird\n%0300000d\nlast' 0; ` + burn})
	if err != nil {
		return "", err
	}
	stdout, err := p.text(ctx, s.ID, false)
	var lengths []int
	for line := range strings.Lines(stdout) {
		lengths = append(lengths, len(line)-1)
	}
	return fmt.Sprintf("lines of 5, 0, 5, 300000 and 4 bytes came back as %v; after 1s of work, %s; %s", lengths, usageOf(s), outcomeOf(s)), err
}

// driver uses an image that does not name the driver's directories.
func (p *prober) driver(ctx context.Context, model string) (string, error) {
	job := executor.Job{Image: p.image, Command: []string{"nvidia-smi", "-L"}, Native: native("--provisioning-model=spot")}
	job.Resources = resources.Request{GPU: gpus(1, model), Walltime: 2 * time.Minute}
	if model == "h200" || model == "b200" || model == "h100-mega" {
		job.Resources.GPU.Count = 8 // they come in no smaller machine
	}
	s, err := p.finish(ctx, job)
	if err != nil {
		return "", err
	}
	stdout, err := p.text(ctx, s.ID, false)
	stderr, stderrErr := p.text(ctx, s.ID, true)
	return fmt.Sprintf("%s; it printed %.2000q", outcomeOf(s), stdout+stderr), errors.Join(err, stderrErr)
}
