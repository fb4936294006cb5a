// Package record is StateDir: the only Go code that knows the name or the contents of a file there. A [Store] reads
// the files of jobs into [Job] values, and carries out each [Write]. It never asks the scheduler, and decides nothing
// that the files themselves do not say. docs/protocol.md describes the formats.
package record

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

// Record is a small file that is written once: lines of "key value", and then "end". Of two lines with one key the
// later counts, and unknown keys are passed over.
type Record struct {
	Time       time.Time
	Native     string // the scheduler's ID
	Holder     Holder // zero but in the claim of a pooled unit
	Nodes      []string
	queue      string
	State      executor.State
	Cause      executor.Cause
	ExitCode   int // -1 if there is none
	Message    string
	CPU        time.Duration
	Peak       resources.Bytes
	gpuWords   []string // among which is the model of the node's GPUs
	Outside    bool     // the script was signalled by someone else
	Refused    bool     // the scheduler would not take the job
	deaf       bool     // the unit's commands cannot be sent INT or QUIT
	unwritable bool     // the node could not write a claim
	verbatim   bool     // the message keeps the white space around it
	hasOutput  [2]bool
	cuts       map[int]int64 // how much of each slot's journal counts

	Damaged bool      // it was cut short, and says nothing
	Seen    time.Time // when this process first knew of it
}

// Stamp returns a record of that moment, as it will read back.
func Stamp(now time.Time) *Record {
	return &Record{Time: time.UnixMilli(now.UnixMilli()), ExitCode: -1, Seen: now}
}

// Verdict returns a record of how something ended at that moment.
func Verdict(now time.Time, state executor.State, cause executor.Cause, message string) *Record {
	r := Stamp(now)
	r.State, r.Cause, r.Message = state, cause, message
	return r
}

func damagedRecord() *Record { return &Record{ExitCode: -1, Seen: time.Now(), Damaged: true} }

// Whole reports whether the record is there and can be read.
func (r *Record) Whole() bool { return r != nil && !r.Damaged }

// Final reports whether the record says how something ended.
func (r *Record) Final() bool { return r.Whole() && r.State.Done() }

func parse(text string) *Record {
	r := &Record{ExitCode: -1, Seen: time.Now()}
	var message []string
	for line := range strings.Lines(text) {
		if line == "end\n" {
			if r.Message = strings.Join(message, "\n"); !r.verbatim {
				r.Message = strings.TrimSpace(r.Message)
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
	return damagedRecord()
}

func (r *Record) set(key, value string) bool {
	number, err := strconv.ParseInt(value, 10, 64)
	switch key {
	case "time":
		r.Time = time.UnixMilli(number)
		return err == nil
	case "exit":
		r.ExitCode = int(number)
		return err == nil
	case "peak":
		r.Peak = resources.Bytes(max(number, 0))
		return err == nil
	case "cpu":
		r.CPU = time.Duration(max(number, 0)) * time.Millisecond
		return err == nil
	case "gpu":
		r.gpuWords = strings.Fields(value)
	case "state":
		r.State = executor.State(value)
		return r.State.Done()
	case "cut":
		var slot int
		_, err = fmt.Sscanf(value, "%d %d", &slot, &number)
		if r.cuts == nil {
			r.cuts = map[int]int64{}
		}
		r.cuts[slot] = number
		return err == nil
	case "output":
		if s, known := streamNamed(value); known {
			r.hasOutput[s] = true
		}
	case "cause":
		r.Cause = executor.Cause(value)
	case "native":
		r.Native = value
	case "holder":
		_, err = fmt.Sscanf(value, "%s %s %d", &r.Holder.Seat, &r.Holder.Nonce, &r.Holder.Stint)
		return err == nil && IsSeat(r.Holder.Seat)
	case "queue":
		r.queue = value
	case "nodes":
		r.Nodes = strings.Fields(value)
	case "outside":
		r.Outside = true
	case "verbatim":
		r.verbatim = true
	case "refused":
		r.Refused = true
	case "deaf":
		r.deaf = true
	case "unwritable":
		r.unwritable = true
	}
	return true
}

// shortLines returns the lines that a client writes, less those that could not be part of a file's name.
func (r *Record) shortLines() []string {
	lines := []string{fmt.Sprint("time ", r.Time.UnixMilli())}
	add := func(set bool, line string) {
		if set {
			lines = append(lines, line)
		}
	}
	add(r.Native != "", "native "+r.Native)
	add(r.State != "", "state "+string(r.State))
	add(r.Cause != "", "cause "+string(r.Cause))
	add(r.ExitCode >= 0, fmt.Sprint("exit ", r.ExitCode))
	add(r.CPU > 0, fmt.Sprint("cpu ", r.CPU.Milliseconds()))
	add(r.Peak > 0, fmt.Sprint("peak ", int64(r.Peak)))
	add(r.Refused, "refused")
	return lines
}

func (r *Record) bytes() []byte {
	lines := r.shortLines()
	for _, slot := range slices.Sorted(maps.Keys(r.cuts)) {
		lines = append(lines, fmt.Sprintf("cut %d %d", slot, r.cuts[slot]))
	}
	if r.verbatim {
		lines = append(lines, "verbatim")
	}
	if r.Message != "" {
		for line := range strings.SplitSeq(r.Message, "\n") {
			lines = append(lines, "message "+line)
		}
	}
	return []byte(strings.Join(lines, "\n") + "\nend\n")
}

// A full disk still takes empty files. There a record is empty, and its short lines are in the name of a companion:
// the record's own name, and then each line after this character.
const companionSeparator = "~"

func (r *Record) companionSuffix() string {
	return companionSeparator + strings.Join(append(r.shortLines(), "end"), companionSeparator)
}

// companions returns the text of each record that has a companion among those names.
func companions(names []string) (texts map[string]string) {
	for _, name := range names {
		if owner, lines, found := strings.Cut(name, companionSeparator); found {
			if texts == nil {
				texts = map[string]string{}
			}
			texts[owner] = strings.ReplaceAll(lines, companionSeparator, "\n") + "\n"
		}
	}
	return texts
}
