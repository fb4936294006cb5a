package cluster

import (
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/internal/tally"
)

// job is an intent and the records that have been read of it so far. It belongs to whoever holds the store.
type job struct {
	intent
	dir string // the run's

	receipts []*record // by part
	units    []unit
	pack     *pack       // nil unless it is one
	tally    tally.Tally // of an array's or a pack's tasks

	cancel      *record
	taskCancels map[int]*record // by task number
	withdrawn   bool            // the scheduler has been told of the cancel
	dependents  []executor.ID   // may have ended, or be forgotten
	signals     int             // sent so far

	used      time.Time
	submitter bool      // this process has called the scheduler to submit it
	unwritten bool      // a verdict is in memory alone
	stranded  time.Time // when a view first had a part wait for nothing
	trouble   error     // keeps what has no verdict from being judged
}

// unit is one start of the job script by the scheduler.
type unit struct {
	claim, verdict, secondVerdict *record
	exit, stop, missing           *record

	counted executor.State // as the tally has it
	alive   time.Time      // when the last view began that had it alive
	killed  time.Time      // when this process last had the scheduler end it
}

func newJob(in intent, jobsDir string) *job {
	j := &job{
		intent: in, dir: runDir(jobsDir, in.ID, in.Nonce),
		receipts: make([]*record, len(in.Parts)), units: make([]unit, in.unitCount()),
		tally: tally.New(in.Tasks), taskCancels: map[int]*record{},
	}
	if in.Kind == jobscript.Pack {
		j.pack = newPack(j)
	}
	return j
}

// outcome returns how the unit ended, or nil. A second verdict has been reported, so it stands if the first mends.
func (u *unit) outcome() *record {
	for _, r := range [...]*record{u.secondVerdict, u.verdict, u.claim} {
		if r.final() {
			return r
		}
	}
	return nil
}

// begun reports whether the script has taken the claim to run the command.
func (u *unit) begun() bool { return u.claim != nil && !u.claim.final() }

func (j *job) path(name string) string { return j.dir + "/" + name }

func mail(name string) string { return mailDir + "/" + name }

func numbered(name string, n int) string { return name + "." + strconv.Itoa(n) }

// place returns where the record with that name in the run's directory is kept, or nil if it is none or of no use.
func (j *job) place(name string) **record {
	digits, suffix, _ := strings.Cut(name, ".")
	n, err := strconv.Atoi(digits)
	switch k := kind(suffix); {
	case err != nil || n < 0:
		return nil
	case k == receiptKind && n < len(j.receipts):
		return &j.receipts[n]
	case k == voidKind && j.pack != nil && n < j.Tasks:
		return &j.pack.tasks[n].void
	case n >= len(j.units):
		return nil
	case k == claimKind:
		return &j.units[n].claim
	case j.units[n].outcome() != nil:
		return nil
	case k == verdictKind:
		return &j.units[n].verdict
	case k == secondVerdictKind:
		return &j.units[n].secondVerdict
	case k == exitKind:
		return &j.units[n].exit
	case k == missingKind:
		return &j.units[n].missing
	}
	return nil
}

// turn returns the unit that speaks for a job without tasks: the first that did not run out of time, or the last.
func (j *job) turn() int {
	for n := range len(j.units) - 1 {
		if u := &j.units[n]; !u.begun() || u.outcome() == nil || u.outcome().cause != executor.TimedOut {
			return n
		}
	}
	return len(j.units) - 1
}

// done reports whether the job is final.
func (j *job) done() bool {
	if j.Tasks == 0 {
		return j.units[j.turn()].outcome() != nil
	}
	counts := j.tally.Counts()
	return counts.Pending+counts.Running == 0
}

// doneWith reports whether the job, or with a task's ID that task, is final. So is a task that does not exist.
func (j *job) doneWith(id executor.ID) bool {
	_, index := id.Split()
	if index < 0 {
		return j.done()
	}
	n, exists := j.number(index)
	switch {
	case !exists:
		return true
	case j.pack != nil:
		return j.pack.tasks[n].state.Done()
	}
	return j.units[n].outcome() != nil
}

// open yields the units on which the job's outcome waits. Spares are not among them.
func (j *job) open() iter.Seq2[int, *unit] {
	return func(yield func(int, *unit) bool) {
		if j.done() {
			return
		}
		if j.Tasks == 0 {
			yield(j.turn(), &j.units[j.turn()])
			return
		}
		// While an allocation runs, those that have not begun may yet prove spare.
		onlyBegun := j.pack != nil && j.pack.running()
		for n := range j.units {
			if u := &j.units[n]; u.outcome() == nil && (u.begun() || !onlyBegun) && !yield(n, u) {
				return
			}
		}
	}
}

func (j *job) unitsOf(p int) []unit {
	return j.units[j.Parts[p].First:][:j.Parts[p].Elements]
}

// live reports whether a part has a unit that has not ended.
func (j *job) live(p int) bool {
	for i := range j.unitsOf(p) {
		if j.unitsOf(p)[i].outcome() == nil {
			return true
		}
	}
	return false
}

// acceptance returns the record that shows that the scheduler took the part, or nil.
func (j *job) acceptance(p int) *record {
	if j.receipts[p] != nil {
		return j.receipts[p]
	}
	for i := range j.unitsOf(p) {
		if u := &j.unitsOf(p)[i]; u.begun() {
			return u.claim
		}
	}
	return nil
}

// unconfirmed returns the parts that may still have to be submitted.
func (j *job) unconfirmed() (parts []int) {
	if j.done() {
		return nil
	}
	for p := range j.Parts {
		if j.acceptance(p) == nil && j.live(p) {
			parts = append(parts, p)
		}
	}
	return parts
}

// refused reports whether the scheduler would not take the job, which then only has to be removed.
func (j *job) refused() bool {
	for i := range j.unitsOf(0) {
		if claim := j.units[i].claim; claim == nil || !claim.refused {
			return false
		}
	}
	return true
}

// cancelOf returns the cancel that applies to a unit, or nil.
func (j *job) cancelOf(n int) *record {
	if r := j.taskCancels[n]; r != nil && j.Kind == jobscript.Array {
		return r
	}
	return j.cancel
}

// count brings the tally up to date with the records.
func (j *job) count() {
	if j.pack != nil {
		j.pack.settle()
		return
	}
	for n := range j.Tasks {
		u := &j.units[n]
		if u.counted.Done() || (u.claim == nil && u.outcome() == nil) {
			continue
		}
		if s := j.recorded(n); s.State != u.counted {
			j.tally.Move(j.index(n), u.counted, s)
			u.counted = s.State
		}
	}
}
