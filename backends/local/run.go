package local

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/backends/local/internal/proc"
	"github.com/muster/muster/backends/local/internal/record"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/backoff"
	"github.com/muster/muster/internal/launch"
)

// run is one turn of one unit, from when it is granted its resources until its processes are gone.
type run struct {
	job    *job
	recipe *recipe
	unit   int
	turn   int
	grant  pool
	warned atomic.Bool
	// scratch is the directory of the shell that starts the command, if one does.
	scratch string

	// The backend's mu guards these.
	tree          *proc.Tree // nil until it has started
	clock         *clock     // likewise
	canceled      bool
	cancelMessage string
}

// admit starts what can start. The caller holds mu.
func (b *backend) admit() {
	if b.closing {
		return
	}
	b.queue.admit(func(j *job, unit int, grant pool) {
		r := &run{job: j, recipe: j.recipe, unit: unit, grant: grant}
		if p := j.Progress(unit); !p.Started.IsZero() {
			r.turn = p.Resumes + 1
		}
		if j.runs == nil {
			j.runs = map[int]*run{}
		}
		j.runs[unit] = r
		b.runs.Go(func() { b.finish(r, b.execute(r)) })
	})
}

// ending is how a run ended.
type ending struct {
	proc.Result
	fault   string // why the command could not be started
	missing string // what is wrong with an output
}

func (b *backend) execute(r *run) ending {
	if journal := r.job.journal; journal != nil {
		if err := journal.AwaitDisk(); err != nil {
			return ending{fault: "its record cannot be written to StateDir: " + err.Error()}
		}
	}
	started := time.Now()
	defer r.removeScratch()
	if fault := r.stage("_m_files_link"); fault != "" {
		return ending{fault: fault}
	}
	tree, err := r.start(b.workspace, started)
	if r.job.Tasks != nil {
		defer r.dropEmptyOutput()
	}
	if err != nil {
		return ending{fault: err.Error()}
	}

	b.mu.Lock()
	r.tree, r.clock = tree, r.newClock(tree)
	p := r.job.Progress(r.unit)
	p.State, p.Cause, p.Message, p.Resumes, p.PID, p.Printed = executor.Running, "", "", r.turn, tree.PID(), [2]int64{}
	if p.GPUType = r.grant.model(r.recipe.hardware.gpus); p.Started.IsZero() {
		p.Started = started
	}
	b.record(r.job, record.Event{Unit: r.unit, Progress: &p})
	if r.canceled {
		b.stopCanceled(r)
	}
	b.mu.Unlock()

	endSetup := r.followSetup(tree)
	e := ending{Result: tree.Wait()}
	r.clock.hold(ended)
	endSetup()
	// Site.Setup can end its shell with any code, 0 too.
	for rank := 0; rank < r.recipe.copies() && e.fault == ""; rank++ {
		if e.ExitCode == 0 || rank == e.Copy {
			e.fault = r.readFault(rank)
		}
	}
	e.missing = r.stage("_m_files_keep")
	return e
}

func (r *run) newClock(tree *proc.Tree) *clock {
	walltime, warn := r.recipe.walltime, r.recipe.job.Resume.Warn
	var alarms []*alarm
	if walltime > 0 {
		alarms = append(alarms, &alarm{after: walltime, ring: func() { tree.Stop(proc.ByDeadline, r.recipe.grace) }})
	}
	if walltime > 0 && warn > 0 {
		alarms = append(alarms, &alarm{after: walltime - warn, ring: func() { r.warned.Store(true); tree.Signal("USR1") }})
	}
	return newClock(alarms...)
}

// setupPace is how often a run looks whether Site.Setup has ended.
var setupPace = backoff.Pace{Min: 10 * time.Millisecond, Max: time.Second}

// followSetup starts the clock once every copy is past Site.Setup, which it shows by removing its fault file. A Setup
// that takes too long is stopped. The caller ends the following with the function that is returned.
func (r *run) followSetup(tree *proc.Tree) (end func()) {
	if r.recipe.setup == "" || r.recipe.walltime == 0 {
		r.clock.lift(inSetup)
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var following sync.WaitGroup
	following.Go(func() {
		began := time.Now()
		for rank := 0; rank < r.recipe.copies(); {
			switch _, err := os.Stat(r.faultFile(rank)); {
			case err != nil:
				rank++
			case time.Since(began) > launch.SetupLimit(r.recipe.walltime):
				tree.Stop(proc.ByItself, r.recipe.grace)
				return
			case backoff.Sleep(ctx, setupPace.After(time.Since(began))) != nil:
				return
			}
		}
		r.clock.lift(inSetup)
	})
	return func() {
		cancel()
		following.Wait()
	}
}

func (r *run) start(w *workspace, now time.Time) (*proc.Tree, error) {
	spec, err := r.command(w, now)
	if err != nil {
		return nil, err
	}
	if spec.Stdout, err = r.openOutput(false); err != nil {
		return nil, fmt.Errorf("cannot open Stdout: %w", err)
	}
	defer spec.Stdout.Close()
	if spec.Stderr, err = r.openOutput(true); err != nil {
		return nil, fmt.Errorf("cannot open Stderr: %w", err)
	}
	defer spec.Stderr.Close()
	tree, err := w.supervisor.Start(spec)
	if err != nil {
		return nil, r.recipe.explain(err)
	}
	return tree, nil
}

func (r *run) openOutput(stderr bool) (*os.File, error) {
	path, named := r.job.files.output(&r.job.Header, r.unit, stderr)
	if !named {
		return proc.OpenOutput(path, false, 0o600)
	}
	// Through /dev/stdout, the caller's own output would be truncated.
	file, err := proc.OpenOutput(path, r.turn == 0 && !strings.HasPrefix(path, "/dev/"), 0o666)
	return file, r.recipe.explain(err)
}

func (r *run) outputSize(stderr bool) int64 {
	path, _ := r.job.files.output(&r.job.Header, r.unit, stderr)
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// dropEmptyOutput spares the file system two files for each silent task.
func (r *run) dropEmptyOutput() {
	for _, stderr := range []bool{false, true} {
		if path, named := r.job.files.output(&r.job.Header, r.unit, stderr); !named {
			if info, err := os.Stat(path); err == nil && info.Size() == 0 {
				_ = os.Remove(path)
			}
		}
	}
}

func (b *backend) finish(r *run, e ending) {
	b.mu.Lock()
	defer b.mu.Unlock()
	j := r.job
	delete(j.runs, r.unit)
	b.queue.free.put(r.grant)
	p := r.conclude(j.Progress(r.unit), e)
	if p.State == executor.Pending {
		p.Printed = [2]int64{r.outputSize(false), r.outputSize(true)}
		j.next = r.unit
		b.queue.remove(j)
		b.queue.add(j)
	}
	b.record(j, record.Event{Unit: r.unit, Progress: &p})
	b.admit()
}

// conclude returns where a unit stands after the run.
func (r *run) conclude(p record.Progress, e ending) record.Progress {
	p.State, p.ExitCode, p.Ended, p.PeakMemory = executor.Failed, e.ExitCode, time.Now(), max(p.PeakMemory, e.PeakMemory)
	p.CPUTime += e.CPUTime
	spec := r.recipe.job
	resumes := spec.Resume != executor.Resume{}
	asksForMore := e.Ending == proc.ByItself && e.fault == "" &&
		(e.ExitCode == executor.ExitResume || (r.warned.Load() && e.ExitCode == 128+proc.SignalNumber("USR1")))
	wantsTurn := resumes && (asksForMore || e.Ending == proc.ByDeadline)
	switch {
	case e.Ending == proc.ByCancel, r.canceled && wantsTurn:
		p.State, p.Cause, p.Message = executor.Canceled, "", r.cancelMessage
	case wantsTurn && r.turn < spec.Resume.Times:
		p.State, p.Cause, p.ExitCode, p.Ended, p.PID = executor.Pending, executor.Queued, -1, time.Time{}, 0
	case wantsTurn:
		p.Cause, p.Message = executor.TimedOut, fmt.Sprintf("not finished after %d turns of %v", r.turn+1, r.recipe.walltime)
	case e.Ending == proc.ByDeadline:
		p.Cause, p.Message = executor.TimedOut, fmt.Sprintf("stopped at its walltime of %v", r.recipe.walltime)
	case e.Ending == proc.ByMemory:
		p.Cause, p.Message = executor.OutOfMemory, fmt.Sprintf("killed for using more than its %v of memory", spec.Resources.Memory)
	case e.fault != "":
		p.Cause, p.Message, p.ExitCode = executor.NotStarted, strings.ToValidUTF8(e.fault, "?"), -1
	case e.ExitCode < 0:
		p.Cause, p.Message = executor.Lost, "something else in this process collected the command's exit status"
	case e.ExitCode == 0 && e.missing != "":
		p.Cause, p.Message = executor.MissingOutput, e.missing
	case e.ExitCode == 0:
		p.State, p.Cause = executor.Succeeded, ""
	default:
		p.Cause, p.Message = executor.Exited, e.describe(spec.EachRank)
	}
	return p
}

func (e ending) describe(eachRank bool) string {
	switch {
	case eachRank && e.Signal != "":
		return fmt.Sprintf("rank %d was ended by signal %s", e.Copy, e.Signal)
	case eachRank:
		return fmt.Sprintf("rank %d failed", e.Copy)
	case e.Signal != "":
		return "ended by signal " + e.Signal
	}
	return ""
}
