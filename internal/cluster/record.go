package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// The files of a job that have no number. The intent lies beside the run's directory, and the others in it.
const (
	intentFile    = "intent"
	environFile   = "environ"
	scriptFile    = "script"
	runFile       = "run.sh"
	removingFile  = "removing"
	mailDir       = "mail"
	claimsDir     = "claims"
	cancelMail    = "cancel"
	withdrawnMail = "withdrawn"
	stopMail      = "stop"
	signalMail    = "signal"
	neededByMail  = "needed-by"
)

// kind is what follows the number in a record's name.
type kind string

const (
	receiptKind       kind = "receipt"        // a part has been accepted
	claimKind         kind = "claim"          // a unit has begun or, with a state, never will
	verdictKind       kind = "verdict"        // how a unit ended
	secondVerdictKind kind = "second-verdict" // a client's, where the first cannot be read
	exitKind          kind = "exit"           // a unit's command has ended, and only the scheduler knows why
	missingKind       kind = "missing"        // since when a unit has been gone without a verdict
	voidKind          kind = "void"           // a packed task was canceled before it began
)

func (k kind) name(number int) string { return strconv.Itoa(number) + "." + string(k) }

// record is a small file that is written once: lines of "key value", and then "end". Of two lines with one key the
// later counts, and unknown keys are passed over.
type record struct {
	time     time.Time
	native   string
	nodes    []string
	state    executor.State
	cause    executor.Cause
	exitCode int // -1 if there is none
	message  string
	verbatim bool // the message keeps the white space around it
	peak     resources.Bytes
	outside  bool          // the script was signalled by someone else
	refused  bool          // the scheduler would not take the job
	cuts     map[int]int64 // how much of each slot's journal counts, where a client ended the allocation

	damaged bool      // it was cut short, and says nothing
	seen    time.Time // when this process first knew of it
}

// stamp returns a record of this moment, as it will read back.
func stamp() *record {
	now := time.Now()
	return &record{time: time.UnixMilli(now.UnixMilli()), exitCode: -1, seen: now}
}

// ending returns a verdict of this moment.
func ending(state executor.State, cause executor.Cause, message string) *record {
	r := stamp()
	r.state, r.cause, r.message = state, cause, message
	return r
}

// whole reports whether the record is there and can be read.
func (r *record) whole() bool { return r != nil && !r.damaged }

// final reports whether the record says how something ended.
func (r *record) final() bool { return r.whole() && r.state.Done() }

func parseRecord(text string) *record {
	r := &record{exitCode: -1, seen: time.Now()}
	var message []string
	for line := range strings.Lines(text) {
		if line == "end\n" {
			if r.message = strings.Join(message, "\n"); !r.verbatim {
				r.message = strings.TrimSpace(r.message)
			}
			return r
		}
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if key == "message" {
			message = append(message, value)
		} else if !r.set(key, value) {
			break
		}
	}
	return &record{exitCode: -1, seen: r.seen, damaged: true}
}

func (r *record) set(key, value string) bool {
	number, err := strconv.ParseInt(value, 10, 64)
	switch key {
	case "time":
		r.time = time.UnixMilli(number)
		return err == nil
	case "exit":
		r.exitCode = int(number)
		return err == nil
	case "peak":
		r.peak = resources.Bytes(number)
		return err == nil
	case "state":
		r.state = executor.State(value)
		return r.state.Done()
	case "cut":
		var slot int
		_, err = fmt.Sscanf(value, "%d %d", &slot, &number)
		if r.cuts == nil {
			r.cuts = map[int]int64{}
		}
		r.cuts[slot] = number
		return err == nil
	case "cause":
		r.cause = executor.Cause(value)
	case "native":
		r.native = value
	case "nodes":
		r.nodes = strings.Fields(value)
	case "outside":
		r.outside = true
	case "verbatim":
		r.verbatim = true
	case "refused":
		r.refused = true
	}
	return true
}

func (r *record) bytes() []byte {
	text := fmt.Appendf(nil, "time %d\n", r.time.UnixMilli())
	add := func(set bool, format string, values ...any) {
		if set {
			text = fmt.Appendf(text, format+"\n", values...)
		}
	}
	add(r.native != "", "native %s", r.native)
	add(r.state != "", "state %s", r.state)
	add(r.cause != "", "cause %s", r.cause)
	add(r.exitCode >= 0, "exit %d", r.exitCode)
	add(r.peak > 0, "peak %d", int64(r.peak))
	add(r.refused, "refused")
	for _, slot := range slices.Sorted(maps.Keys(r.cuts)) {
		add(true, "cut %d %d", slot, r.cuts[slot])
	}
	add(r.verbatim, "verbatim")
	for line := range strings.SplitSeq(r.message, "\n") {
		add(r.message != "", "message %s", line)
	}
	return append(text, "end\n"...)
}
