package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/internal/strictjson"
	"github.com/muster/muster/resources"
)

// format is the version of the intent, and of every record beside it.
const format = 1

var (
	errDamaged = errors.New("its record in StateDir is damaged")
	errNewer   = errors.New("a later release of muster submitted it: upgrade")
)

// intent is what Submit stores before it calls the scheduler: enough for any process to finish the submit and to
// follow the job. The command and its variables are in the script's files beside it.
type intent struct {
	Format      int
	ID          executor.ID
	Nonce       string // names the run's directory, so nothing of a forgotten job can touch a later one
	Fingerprint string
	Cluster     string // empty if it could not be found out
	Submitted   int64  // Unix milliseconds

	Key, Name string
	Labels    map[string]string
	Queue     string
	Resources resources.Request
	Tasks     int   // how many are to run
	Only      []int // their indices, unless those are 0 to Tasks-1

	Kind    jobscript.Kind
	Slots   int
	Tag     string   // starts the name of each part
	Shell   string   // the job script's
	Options []string // the scheduler's
	Parts   []part
	Parents []parent
	Grace   time.Duration
	// Redirects says that output goes to files of the user's.
	Redirects bool
	// StopsItself says that a running unit is canceled through its mail, since the scheduler would not keep to Grace.
	StopsItself bool
}

// part is one call of the submit command. It starts the units from First on.
type part struct {
	First, Elements int
	Throttle        int
	Behind          int // it waits for the part that many places before it, if not 0
}

// parent is a job that this one depends on.
type parent struct {
	ID         executor.ID
	Nonce      string
	Tag        string
	AnyOutcome bool
	Ended      bool // before this job was submitted, so there is nothing to wait for
}

func decodeIntent(data []byte, id executor.ID) (intent, error) {
	var in intent
	var version struct{ Format int }
	if json.Unmarshal(data, &version) == nil && version.Format > format {
		return in, errNewer
	}
	err := strictjson.Decode(data, &in, func(field, problem, _ string) error { return fmt.Errorf("%s: %s", field, problem) })
	if err != nil {
		return in, fmt.Errorf("%w: %v", errDamaged, err) //nolint:errorlint // the cause is no refusal of the caller's
	}
	if in.Format != format || in.ID != id || !in.consistent() {
		return in, errDamaged
	}
	return in, nil
}

// consistent checks all that is later used as a path or an index.
func (in *intent) consistent() bool {
	next := 0
	for i, p := range in.Parts {
		if p.First != next || p.Elements < 1 || p.Behind < 0 || p.Behind > i {
			return false
		}
		next += p.Elements
	}
	switch {
	case next == 0, in.Nonce == "", strings.ContainsAny(in.Nonce, "./"), in.Only != nil && len(in.Only) != in.Tasks:
		return false
	case in.Kind == jobscript.Array:
		return in.Tasks == next
	case in.Kind == jobscript.Pack:
		return in.Tasks > 0 && in.Slots > 0
	}
	return in.Tasks == 0 && (in.Kind == jobscript.Plain || in.Kind == jobscript.Resume)
}

func runDir(jobsDir string, id executor.ID, nonce string) string {
	return jobsDir + "/" + string(id) + "/" + nonce
}

func (in *intent) unitCount() int {
	last := in.Parts[len(in.Parts)-1]
	return last.First + last.Elements
}

// partOf returns the number of the part that starts the unit.
func (in *intent) partOf(unit int) int {
	p, found := slices.BinarySearchFunc(in.Parts, unit, func(p part, unit int) int { return p.First - unit })
	if !found {
		p--
	}
	return p
}

func (in *intent) partName(p int) string { return in.Tag + strconv.Itoa(p) }

// index returns a task's index in Job.Tasks. The records know a task by its number among those that are to run.
func (in *intent) index(number int) int {
	if in.Only == nil {
		return number
	}
	return in.Only[number]
}

// number undoes index.
func (in *intent) number(index int) (int, bool) {
	if in.Only == nil {
		return index, index < in.Tasks
	}
	return slices.BinarySearch(in.Only, index)
}

// batch returns a part as the dialect takes it, less its dependencies. dir is the run's directory.
func (in *intent) batch(dir string, number int) Batch {
	p := in.Parts[number]
	return Batch{
		Name: in.partName(number), Options: in.Options, Elements: p.Elements, Throttle: p.Throttle,
		Script:  jobscript.Submitted(dir, in.Shell, p.First, p.Elements > 1),
		Log:     fmt.Sprintf("%s/%d.log", dir, p.First),
		EnvFile: dir + "/" + environFile,
	}
}

// schedulerLog returns the name of the file in which the scheduler writes about a unit.
func (in *intent) schedulerLog(unit int) string {
	p := in.Parts[in.partOf(unit)]
	if p.Elements == 1 {
		return fmt.Sprintf("%d.log", p.First)
	}
	return fmt.Sprintf("%d.log.%d", p.First, unit-p.First)
}
