package pbs

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
)

// nativeID matches the ID of a job, an array or an element. Only what comes before the server's name is kept, since
// qsub, qstat and the job itself may each spell that name differently.
var nativeID = regexp.MustCompile(`^((\d+)(?:\[(\d*)\])?)(?:[.@]\S*)?$`)

// splitID returns the ID without the server's name, that of its array if it has one, and its index or -1.
func splitID(text string) (id, batch string, element int, ok bool) {
	m := nativeID.FindStringSubmatch(text)
	if m == nil {
		return "", "", -1, false
	}
	element, err := strconv.Atoi(m[3])
	if err != nil {
		return m[1], m[1], -1, true
	}
	return m[1], m[2] + "[]", element, true
}

// phases leaves out the states of a job that waits, so that one that is not known waits too.
var phases = map[Dialect]map[string]cluster.Phase{
	Torque: {"R": cluster.Running, "S": cluster.Running, "E": cluster.Running, "C": cluster.Ended},
	Pro: {
		"R": cluster.Running, "S": cluster.Running, "U": cluster.Running, "E": cluster.Running, "B": cluster.Running,
		"F": cluster.Ended, "X": cluster.Ended,
	},
}

// imposed gives the cause for each exit status that the server sets in place of the script's.
var imposed = map[Dialect]map[int]executor.Cause{
	Torque: {
		-1: executor.NotStarted, -2: executor.NotStarted, -3: executor.NotStarted, -8: executor.NotStarted,
		-9: executor.NotStarted, -13: executor.NotStarted, -14: executor.NotStarted,
		-4: executor.NodeFailure, -5: executor.NodeFailure, -6: executor.NodeFailure, -7: executor.NodeFailure,
		-10: executor.OutOfMemory, -11: executor.TimedOut, -12: executor.TimedOut,
	},
	Pro: {
		-1: executor.NotStarted, -2: executor.NotStarted, -3: executor.NotStarted, -10: executor.NotStarted,
		-13: executor.NotStarted, -16: executor.NotStarted, -17: executor.NotStarted, -21: executor.NotStarted,
		-22: executor.NotStarted, -23: executor.NotStarted,
		-4: executor.NodeFailure, -5: executor.NodeFailure, -6: executor.NodeFailure, -7: executor.NodeFailure,
		-14: executor.NodeFailure, -20: executor.NodeFailure, -30: executor.NodeFailure,
		-11: executor.Preempted, -12: executor.Preempted, -15: executor.Preempted, -18: executor.Preempted,
		-26: executor.OutOfMemory, -27: executor.OutOfMemory, -28: executor.TimedOut, -29: executor.TimedOut,
	},
}

const (
	// shellSignaled plus n is the exit status when signal n kills the job's login shell.
	shellSignaled = 256
	shellTerm     = shellSignaled + 15
	shellKill     = shellSignaled + 9

	proHeld       = 20 // substates
	proTerminated = 91
	proFinished   = 92
)

func rowsOf(d Dialect, jobs []entry) []cluster.Row {
	rows := make([]cluster.Row, 0, len(jobs))
	expanded := map[string]bool{}
	for _, e := range jobs {
		if _, batch, element, _ := splitID(e.name); element >= 0 {
			expanded[batch] = true
		}
	}
	for _, e := range jobs {
		if row, ok := rowOf(d, e); ok && !expanded[row.ID] {
			rows = append(rows, row)
		}
	}
	return rows
}

func rowOf(d Dialect, e entry) (row cluster.Row, ok bool) {
	if row.ID, row.SubmissionID, row.Element, ok = splitID(e.name); !ok {
		return row, false
	}
	state := e.attrs["job_state"]
	row.Name, row.Queue, row.Message = e.attrs["Job_Name"], e.attrs["queue"], strings.TrimSpace(e.attrs["comment"])
	row.Phase, row.ExitCode, row.PeakMemory = phases[d][state], -1, e.size("resources_used.mem")
	row.CPUTime = e.duration("resources_used.cput")
	row.Origin = cmp.Or(e.attrs["Submit_arguments"], e.attrs["submit_args"])
	starts := e.number("run_count")
	if d == Torque {
		row.Name = strings.TrimSuffix(row.Name, "-"+strconv.Itoa(row.Element))
		starts = e.number("start_count")
	}
	if state == "M" && e.number("substate") == proFinished { // it ended on the server that it moved to
		row.Phase = cluster.Ended
	}
	switch row.Phase {
	case cluster.Waiting:
		row.Cause, row.Restarted = waitCause(d, e), starts > 0
		row.ExpectedStart, _ = time.Parse(time.ANSIC, e.attrs["estimated.start_time"])
		row.Blocked = row.Cause != executor.Held && row.Cause != executor.Upstream && strings.HasPrefix(row.Message, "Can Never Run")
	case cluster.Running:
		row.Restarted = starts > 1
	case cluster.Ended:
		row.Restarted = starts > 1
		describeEnd(&row, d, e)
	}
	return row, true
}

var limitComment = regexp.MustCompile(`(?i)\blimits?\b|reached max`)

func waitCause(d Dialect, e entry) executor.Cause {
	state, holds, comment := e.attrs["job_state"], e.attrs["Hold_Types"], e.attrs["comment"]
	switch {
	case strings.ContainsAny(holds, "uo"):
		return executor.Held
	case len(parentsOf(e, "after")) > 0 && (state == "H" || d == Pro): // the elements of a held array are Q on PBS Pro
		return executor.Upstream
	case strings.ContainsAny(holds, "la"): // Torque holds an element until it has a slot
		return executor.Queued
	case state == "H", state == "W", e.number("substate") == proHeld && d == Pro, strings.Contains(comment, "Queue not started"):
		return executor.Held
	case limitComment.MatchString(comment):
		return executor.Quota
	case strings.HasPrefix(comment, "Can Never Run"):
		return executor.Capacity
	}
	return executor.Queued
}

func describeEnd(row *cluster.Row, d Dialect, e entry) {
	statusKey, endKey := "exit_status", "comp_time"
	if d == Pro {
		statusKey, endKey = "Exit_status", "history_timestamp" // its other times are in an unnamed zone
	}
	row.Ended = e.epoch(endKey)
	status, err := strconv.Atoi(e.attrs[statusKey])
	hasStatus := err == nil
	deleted := d == Pro && e.number("substate") == proTerminated
	killed := status == shellTerm || status == shellKill
	over := func(used, limit int64) bool { return killed && limit > 0 && used >= limit }

	switch {
	case row.Message == "Subjob finished":
		// OpenPBS has dropped this element, and makes up a status if it ran.
		row.Canceled = deleted || !hasStatus
		return
	case strings.Contains(row.Message, "as result of dependency"), d == Pro && !hasStatus && !deleted && len(parentsOf(e, "after")) > 0:
		row.Cause, row.Message = executor.NotStarted, "the server deleted the job for its dependency "+e.attrs["depend"]
		return
	case strings.Contains(row.Message, "terminated by Scheduler"):
		row.Cause = executor.Preempted
	case deleted, d == Torque && !hasStatus:
		row.Canceled = true
	case status < 0:
		row.Cause = imposed[d][status]
	case d == Pro:
	// On Torque a limit that Moab or another node enforces looks like qdel, but for the figures.
	case over(int64(e.duration("resources_used.walltime")), int64(e.duration("Resource_List.walltime"))):
		row.Cause = executor.TimedOut
	case over(int64(row.PeakMemory), int64(e.size("Resource_List.mem"))):
		row.Cause = executor.OutOfMemory
	case status == shellTerm:
		row.Canceled = true
	}

	switch {
	case !hasStatus:
	case status < 0:
		row.Message = strings.TrimPrefix(fmt.Sprintf("%s; exit status %d", row.Message, status), "; ")
	case status > shellSignaled:
		row.ExitCode, row.Signaled = status-shellSignaled+128, true
	default:
		row.ExitCode, row.Signaled = status, status > 128 && status <= 128+64
	}
}

// parentsOf returns the jobs and arrays that a job still waits for, by the kinds of dependency with that prefix.
func parentsOf(e entry, kinds string) (ids []string) {
	for clause := range strings.SplitSeq(e.attrs["depend"], ",") {
		kind, list, _ := strings.Cut(clause, ":")
		if !strings.HasPrefix(kind, kinds) {
			continue
		}
		// A server's port follows an escaped colon.
		for text := range strings.SplitSeq(strings.ReplaceAll(list, `\:`, "_"), ":") {
			if id, _, _, ok := splitID(text); ok {
				ids = append(ids, id)
			}
		}
	}
	return ids
}
