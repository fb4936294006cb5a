package record

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/internal/host"
)

// Write is a change to a job's files. The methods that return one change nothing; [Loaded.Write] does.
type Write struct {
	Job    *Job
	Name   string  // within the run's directory
	Record *Record // nil for an empty file
	Remove bool
	Err    error // set by Loaded.Write, unless the file was made by it or by someone else

	alert string      // an empty file that must be there first, since a slot looks no further without it
	frees *allocation // its tasks are given back by this
	ends  *allocation // must be fenced before its verdict is written
	unit  int
	// keep notes the change in memory, where it cannot be written and any other process would come to the same one.
	keep func()
}

func (j *Job) writeRecord(k kind, n int, r *Record) Write {
	w := Write{Job: j, Name: k.name(n), Record: r}
	if r.Cause != executor.Lost {
		w.keep = func() {
			if place := j.place(k, n); place != nil {
				into(place)(r)
			}
		}
	}
	return w
}

// PutReceipt records the scheduler's ID for a submission.
func (j *Job) PutReceipt(now time.Time, submission int, native string) Write {
	r := Stamp(now)
	r.Native = native
	return j.writeRecord(receiptKind, submission, r)
}

// PutVerdict records how a unit ended whose script did not. For one with no claim it takes the claim, which fails if
// the unit did begin after all.
func (j *Job) PutVerdict(n int, verdict *Record) Write {
	u, k := &j.Units[n], verdictKind
	switch {
	case u.Claim == nil:
		return j.writeRecord(claimKind, n, verdict)
	case u.Verdict != nil:
		k = secondVerdictKind
	}
	w := j.writeRecord(k, n, verdict)
	if j.Pack != nil {
		w.ends, w.unit = j.Pack.allocations[n], n
	}
	return w
}

// BlockingClaims keep the job's units from ever beginning, and stand as their verdict.
func (j *Job) BlockingClaims(verdict *Record) (claims []Write) {
	for n := range j.Units {
		if j.Units[n].Claim == nil {
			claims = append(claims, j.PutVerdict(n, verdict))
		}
	}
	return claims
}

// UnsentClaims is BlockingClaims for the units that the scheduler has not been given.
func (j *Job) UnsentClaims(verdict *Record) (claims []Write) {
	for _, submission := range j.Unsent() {
		for i, u := range j.UnitsOf(submission) {
			if u.Claim == nil {
				claims = append(claims, j.PutVerdict(j.Submissions[submission].First+i, verdict))
			}
		}
	}
	return claims
}

// PutMissing notes since when a unit has been gone from the queue.
func (j *Job) PutMissing(n int, now time.Time) Write {
	return Write{Job: j, Name: j.missingName(n), Record: Stamp(now)}
}

// RemoveMissing takes that back.
func (j *Job) RemoveMissing(n int) Write { return Write{Job: j, Name: j.missingName(n), Remove: true} }

// RequestCancel asks the script to stop a task or, with -1, the job. A request that could not be written is kept as a
// damaged one, of which no script will hear.
func (j *Job) RequestCancel(now time.Time, task int, reason string) Write {
	r := Stamp(now)
	r.Message, r.verbatim = reason, reason != strings.TrimSpace(reason)
	switch {
	case task < 0:
		return Write{Job: j, Name: mail(cancelMail), Record: r, keep: func() { into(&j.Cancel)(damagedRecord()) }}
	case j.Pack != nil:
		return Write{Job: j, Name: mail(numbered(cancelMail, task)), Record: r, alert: alertName(task)}
	}
	return Write{Job: j, Name: mail(numbered(cancelMail, task)), Record: r, keep: func() { j.taskCancels[task] = damagedRecord() }}
}

// PutCancelSent notes that the scheduler has been told of the cancel.
func (j *Job) PutCancelSent() Write {
	return Write{Job: j, Name: mail(withdrawnMail), keep: func() { j.CancelSent = true }}
}

// PutDeferred leaves the job's unsent submissions to whoever asks about it.
func (j *Job) PutDeferred() Write { return Write{Job: j, Name: mail(deferredMail)} }

// Signal returns the letters that bring a signal to a running task or, with -1, to all that runs of the job.
func (j *Job) Signal(task int, name string) []Write {
	var addressees []int
	switch {
	case task >= 0:
		addressees = []int{task}
	case j.Kind == jobscript.Pack:
		for n := range j.Tasks {
			if j.Pack.state(n) == executor.Running {
				addressees = append(addressees, n)
			}
		}
	default:
		for n, u := range j.Open() {
			if u.Begun() {
				addressees = append(addressees, n)
			}
		}
	}
	// The script delivers letters in the order of their names.
	serial := fmt.Sprintf("%06d-%s", j.signals+1, NewNonce())
	return convert(addressees, func(n int) Write {
		return Write{Job: j, Name: mail(fmt.Sprintf("%s.%d.%s.%s", signalMail, n, serial, name))}
	})
}

// PendingWrites returns what a client owes a pack: the outcome of canceled tasks that have not begun, and the tasks
// that ended allocations still held. A slot writes its journal before it looks for a cancel, and the journals are read
// after the mail, so a task that has not begun here never will.
func (p *Pack) PendingWrites(now time.Time) (writes []Write) {
	j := p.job
	for _, n := range slices.Sorted(maps.Keys(j.taskCancels)) {
		if p.state(n) == executor.Pending && p.voids[n] == nil {
			r := Stamp(now)
			writes = append(writes, Write{Job: j, Name: voidKind.name(n), Record: r, keep: func() { p.voids[n] = r }})
		}
	}
	for _, n := range slices.Sorted(maps.Keys(p.allocations)) {
		if a := p.allocations[n]; a.drained && !a.freed && !j.Done() {
			writes = append(writes, p.giveBack(a)...)
		}
	}
	return writes
}

func (p *Pack) giveBack(a *allocation) (writes []Write) {
	for _, s := range a.slots {
		if s.next < s.limit {
			writes = append(writes, Write{Job: p.job, Name: fmt.Sprintf("%s/free.%d.%d", claimsDir, s.next, s.limit), frees: a})
		}
	}
	return writes
}

// Write makes the changes, each whole or not at all, and reads again the jobs that they belong to.
func (l *Loaded) Write(ctx context.Context, writes []Write) error {
	if len(writes) == 0 {
		return nil
	}
	for _, w := range writes {
		if w.ends != nil {
			var err error
			if w.Record.cuts, err = l.fence(ctx, w.Job, w.unit, w.ends); err != nil {
				return err
			}
		}
	}
	if err := l.store.change(ctx, writes); err != nil {
		return err
	}
	var jobs []*Job
	touched := map[*Job]bool{}
	for _, w := range writes {
		if !touched[w.Job] {
			touched[w.Job], jobs = true, append(jobs, w.Job)
		}
		if w.Err == nil {
			if w.frees != nil {
				w.frees.freed = true
			}
			continue
		}
		if w.Job.WriteErr, w.Job.WriteErrAt = w.Err, time.Now(); w.keep != nil {
			w.Job.unwritten = true
			w.keep()
		}
	}
	if err := l.announce(ctx, jobs); err != nil {
		return err
	}
	return l.Reread(ctx, jobs)
}

// change touches the files, and sets each write's Err.
func (s *Store) change(ctx context.Context, writes []Write) error {
	var alerts, creations, removals []*Write
	for i := range writes {
		switch w := &writes[i]; {
		case w.Remove:
			removals = append(removals, w)
		case w.alert != "":
			alerts = append(alerts, w)
		default:
			creations = append(creations, w)
		}
	}
	if _, _, err := s.create(ctx, alerts, func(w *Write) host.File { return host.File{Path: w.Job.Run.path(w.alert)} }); err != nil {
		return err
	}
	creations = append(creations, slices.DeleteFunc(alerts, func(w *Write) bool { return w.Err != nil })...)
	if len(removals) > 0 {
		errs, err := s.host.Delete(ctx, convert(removals, (*Write).path))
		if err != nil {
			return err
		}
		for i, w := range removals {
			w.setErr(errs[i])
		}
	}
	_, refused, err := s.create(ctx, creations, (*Write).file)
	if err != nil {
		return err
	}
	// A disk that is too full for a record may take an empty file, whose maker alone then adds the companion.
	refused = slices.DeleteFunc(refused, func(w *Write) bool { return w.Record == nil })
	made, _, err := s.create(ctx, refused, func(w *Write) host.File { return host.File{Path: w.path()} })
	if err != nil {
		return err
	}
	_, _, err = s.create(ctx, made, func(w *Write) host.File { return host.File{Path: w.path() + w.Record.companionSuffix()} })
	return err
}

// create returns the writes whose files it has made, and those whose files are not there.
func (s *Store) create(ctx context.Context, writes []*Write, file func(*Write) host.File) (made, refused []*Write, err error) {
	if len(writes) == 0 {
		return nil, nil, nil
	}
	errs, err := s.host.Create(ctx, convert(writes, file))
	if err != nil {
		return nil, nil, err
	}
	for i, w := range writes {
		if w.setErr(errs[i]); errs[i] == nil {
			made = append(made, w)
		} else if w.Err != nil {
			refused = append(refused, w)
		}
	}
	return made, refused, nil
}

func (w *Write) path() string { return w.Job.Run.path(w.Name) }

func (w *Write) file() host.File {
	if w.Record == nil {
		return host.File{Path: w.path()}
	}
	return host.File{Path: w.path(), Data: w.Record.bytes()}
}

func (w *Write) setErr(err error) {
	if w.Err = nil; err != nil && !errors.Is(err, fs.ErrExist) {
		w.Err = stateDirError(err)
	}
}

// fence stops an allocation that the scheduler has given up, and gives back the tasks that it held. Its node may only
// be cut off, so each slot is barred from its next task before that is given to others. It returns how much of each
// journal counts.
func (l *Loaded) fence(ctx context.Context, j *Job, unit int, a *allocation) (map[int]int64, error) {
	for barred := map[int]bool{}; ; {
		var fences []Write
		for _, s := range a.slots {
			if s.next < s.limit && !barred[s.next] {
				barred[s.next] = true
				fences = append(fences, Write{Job: j, Name: fmt.Sprintf("%s/fence.%d.%d", claimsDir, unit, s.next), alert: alertName(s.next)})
			}
		}
		if len(fences) == 0 {
			break
		}
		if err := l.Write(ctx, fences); err != nil {
			return nil, err
		}
	}
	cuts := map[int]int64{}
	for _, s := range a.slots {
		cuts[s.slot] = s.offset
	}
	// This comes before the verdict, on which idle slots stop waiting for these tasks.
	return cuts, l.store.change(ctx, j.Pack.giveBack(a))
}
