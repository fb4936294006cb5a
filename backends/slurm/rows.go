package slurm

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/backends/slurm/internal/release"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/resources"
)

// textEnd follows each of squeue's columns of free text but the last. Slurm escapes nothing, not even a line's end.
const textEnd = "|=|"

var queueCommand = []string{"squeue", "--me", "--all", "--array", "--states=all",
	"--Format=JobArrayID:|,State:|,exit_code:|,RestartCnt:|,EndTime:|,Partition:|,SubmitTime:|,NodeList:|,StartTime:|,Reason:" + textEnd + ",Command:" + textEnd + ",Name:|"}

// historyCommand asks for duplicates, since a job's number may have been given out again.
func historyCommand(site release.Release) []string {
	format := "--format=JobID,State,ExitCode,End,MaxRSS,Partition,Submit,NodeList,JobName"
	if site.Has(release.SubmitLine) {
		format += ",SubmitLine"
	}
	return []string{"sacct", "--noheader", "--parsable2", "--duplicates", "--noconvert", format}
}

const queueHeader = "JOBID|STATE|EXIT_CODE|"

var (
	// A job, an array's element or its range of waiting elements; in the accounts, also a step of one.
	jobID       = regexp.MustCompile(`^((\d+)(?:_(\d+)|_\[[^\]]*\])?)(?:\.(\w+))?$`)
	queueFaults = regexp.MustCompile(`(?m)^(squeue: error: Invalid job format|slurm_load_jobs)`)
)

// readQueue wants to see the header: no output at all is not an empty queue.
func readQueue(out host.Output, clusterName string) ([]cluster.Row, error) {
	if out.ExitCode != 0 || queueFaults.MatchString(out.Stderr) || !strings.Contains(out.Stdout, queueHeader) {
		return nil, unavailable("squeue: %s", lastWords(out))
	}
	var rows []cluster.Row
	for _, entry := range entries(out.Stdout, 10) {
		f := strings.SplitN(entry, "|", 10)
		row, step, ok := identify(f[0], clusterName)
		texts := strings.SplitN(f[9], textEnd, 3)
		if !ok || step != "" || len(texts) < 3 {
			continue
		}
		name, _, _ := strings.Cut(texts[2], "\n")
		row.Restarted, row.Queue, row.Submitted = f[3] != "0", f[5], readTime(f[6])
		row.Nodes, row.Origin, row.Name = readNodeList(f[7], clusterName), texts[1], strings.TrimSuffix(strings.TrimSpace(name), "|")
		if describe(&row, f[1], texts[0], f[2], f[4]); f[1] == "PENDING" {
			row.ExpectedStart = readTime(f[8])
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// entries cuts a listing before each line that starts with a number and has that many columns. Any other line belongs to
// the free text of the entry before it.
func entries(listing string, columns int) (list []string) {
	for line := range strings.Lines(listing) {
		if line[0] >= '0' && line[0] <= '9' && strings.Count(line, "|") >= columns-1 {
			list = append(list, line)
		} else if len(list) > 0 {
			list[len(list)-1] += line
		}
	}
	return list
}

func readNodeList(list, clusterName string) string {
	if list == "" || list == "None assigned" {
		return ""
	}
	return joinID(list, clusterName)
}

func readTime(text string) time.Time {
	if seconds, err := strconv.ParseInt(text, 10, 64); err == nil {
		return time.Unix(seconds, 0)
	}
	return time.Time{}
}

var probedField = regexp.MustCompile(`(?:^| )(JobState|SubmitTime)=(\S+)`)

// readProbe returns a row for each line of "scontrol show job". The whole line stands in for the script's path.
func readProbe(output, id string) (rows []cluster.Row) {
	for line := range strings.Lines(output) {
		fields := map[string]string{}
		for _, m := range probedField.FindAllStringSubmatch(line, -1) {
			fields[m[1]] = m[2]
		}
		if state := fields["JobState"]; state != "" {
			row := cluster.Row{ID: id, SubmissionID: id, Element: -1, ExitCode: -1, Origin: line, Submitted: readTime(fields["SubmitTime"])}
			describe(&row, state, "", "", "")
			rows = append(rows, row)
		}
	}
	return rows
}

// readHistory returns the last run of each job, with what its steps add.
func readHistory(output, clusterName string) []cluster.Row {
	var rows []cluster.Row
	runs := map[[2]string]int{}
	current := -1
	for _, entry := range entries(output, 9) {
		f := strings.SplitN(strings.TrimSpace(entry), "|", 9)
		row, step, ok := identify(f[0], clusterName)
		switch {
		case !ok:
		case step == "":
			row.Queue, row.Submitted, row.Nodes = f[5], readTime(f[6]), readNodeList(f[7], clusterName)
			row.Name, row.Origin, _ = strings.Cut(f[8], "|")
			describe(&row, f[1], "", f[2], f[3])
			// A controller that starts without its state has all its jobs marked so, by nobody. So has a range that scancel ended.
			if f[1] == "CANCELLED" && !strings.Contains(row.ID, "[") {
				row.Canceled = false
			}
			job := [2]string{row.ID, cmp.Or(row.Origin, row.Name)}
			if current, row.Restarted = runs[job]; row.Restarted {
				rows[current] = row
			} else {
				current, runs[job], rows = len(rows), len(rows), append(rows, row)
			}
		case current >= 0 && rows[current].ID == row.ID:
			addStep(&rows[current], step, f[2], f[4])
		}
	}
	return rows
}

func addStep(row *cluster.Row, step, exit, peak string) {
	bytes, err := resources.ParseBytes(peak)
	if n, plainErr := strconv.ParseInt(peak, 10, 64); plainErr == nil {
		bytes, err = resources.Bytes(n), nil
	}
	if err == nil {
		row.PeakMemory = max(row.PeakMemory, bytes)
	}
	// The job's own line shows no signal if it was canceled.
	if _, signal, _ := readExit(exit); step == "batch" && row.Phase == cluster.Ended && signal > 0 && signal < firstSlurmError &&
		(signal != controllersMark || row.Cause == "") {
		row.ExitCode, row.Signaled = 128+signal, true
	}
}

func identify(id, clusterName string) (row cluster.Row, step string, ok bool) {
	m := jobID.FindStringSubmatch(id)
	if m == nil {
		return row, "", false
	}
	row = cluster.Row{ID: joinID(m[1], clusterName), SubmissionID: joinID(m[2], clusterName), Element: -1, ExitCode: -1}
	if element, err := strconv.Atoi(m[3]); err == nil {
		row.Element = element
	}
	return row, m[4], true
}

// endings are the final states, with the cause if it was Slurm that ended the job.
var endings = map[string]executor.Cause{
	"COMPLETED":     "",
	"FAILED":        "",
	"CANCELLED":     "",
	"TIMEOUT":       executor.TimedOut,
	"DEADLINE":      executor.TimedOut,
	"OUT_OF_MEMORY": executor.OutOfMemory,
	"PREEMPTED":     executor.Preempted,
	"NODE_FAIL":     executor.NodeFailure,
	"BOOT_FAIL":     executor.NodeFailure,
}

// describe fills in what a state and its reason mean. The state may go on, as in "CANCELLED by 1234".
func describe(row *cluster.Row, state, reason, exit, end string) {
	word, _, _ := strings.Cut(state, " ")
	cause, ended := endings[word]
	switch {
	case ended:
		row.Phase, row.Cause, row.Message, row.Ended = cluster.Ended, cause, state, readTime(end)
		describeEnd(row, word, reason, exit)
	case word == "RUNNING" || word == "COMPLETING" || word == "SIGNALING" || word == "STAGE_OUT" || word == "RESIZING":
		row.Phase = cluster.Running
	case word == "SUSPENDED" || word == "STOPPED":
		row.Phase, row.Message = cluster.Running, state
	case word == "REQUEUE_HOLD" || word == "RESV_DEL_HOLD" || word == "SPECIAL_EXIT":
		row.Cause, row.Message = executor.Held, state
	case word != "PENDING":
		row.Cause, row.Message = executor.Queued, state
	case reason == "None":
		row.Cause = executor.Queued
	default:
		row.Cause, row.Message, row.Blocked = waitingCause(reason), reason, neverClears.MatchString(reason)
	}
}

// Slurm reports a failed launch as its own error number, from 4000 on, in place of a wait status. That reads as a
// signal of at least this.
const firstSlurmError = 32

// controllersMark is the status that the controller gives a job that it ends for a failed node, a deadline or a
// request that cannot be met. It reads as SIGHUP, so that signal is believed only from the reason or the batch step.
const controllersMark = 1

var scriptWasSignaled = regexp.MustCompile(`^(JobLaunchFailure|RaisedSignal)`)

func describeEnd(row *cluster.Row, state, reason, exit string) {
	code, signal, known := readExit(exit)
	byItself := state == "COMPLETED" || state == "FAILED"
	switch {
	case signal == controllersMark && (state != "FAILED" || !scriptWasSignaled.MatchString(reason)):
		if state == "FAILED" && reason != "" {
			row.Cause, row.Message = executor.NotStarted, "FAILED: "+reason
		}
	case state == "FAILED" && signal >= firstSlurmError:
		row.Cause = executor.NotStarted
		row.Message = "FAILED: the node could not start the job script; can it write to StateDir, and to the directory of the job's output file?"
	case signal > 0 && signal < firstSlurmError:
		row.ExitCode, row.Signaled = 128+signal, true
	// Slurm shows 0 for a script that it never heard the end of, which is no success.
	case known && signal == 0 && (code != 0 && byItself || state == "COMPLETED"):
		row.ExitCode = code
	}
	if byItself || row.Cause != "" {
		return
	}
	if reason == "DependencyNeverSatisfied" {
		row.Message += ": " + reason
	}
	row.Canceled = true
}

// readExit reads "code:signal", or the raw wait status that squeue prints up to 22.05.
func readExit(exit string) (code, signal int, ok bool) {
	first, second, paired := strings.Cut(exit, ":")
	code, err := strconv.Atoi(first)
	if err != nil || code < 0 {
		return 0, 0, false
	}
	if !paired {
		return code >> 8 & 0xff, code & 0x7f, code <= 0xffff
	}
	signal, err = strconv.Atoi(second)
	return code, signal, err == nil
}

// waitingCauses sorts Slurm's two hundred reasons. The first match counts, and any other is Queued.
var waitingCauses = []struct {
	reasons *regexp.Regexp
	cause   executor.Cause
}{
	{regexp.MustCompile(`(?i)^Job(Held|Hold)|[ _]held|^Reservation(Deleted|Invalid|.*was.deleted|.*is.invalid)`), executor.Held},
	{regexp.MustCompile(`^Dependency`), executor.Upstream},
	{regexp.MustCompile(`^(ReqNodeNotAvail|NodeDown|Nodes.required|Partition(Down|Inactive|Config)|(Bad)?Constraints|FrontEndDown|MaxPoweredUpNodes)`), executor.Capacity},
	{regexp.MustCompile(`^(Assoc|QOS|Max|Account|Invalid(Account|QOS)|Partition(Node|Time)Limit)|permitted.to.use`), executor.Quota},
}

// neverClears matches the reasons that the end of no other job will cure.
var neverClears = regexp.MustCompile(`^(Assoc|QOS)Max\w*Per(Job|Node)|^QOSMin|^Partition(Node|Time)Limit|^(Account|QOS)NotAllowed|^Invalid(Account|QOS)|permitted.to.use`)

func waitingCause(reason string) executor.Cause {
	for _, w := range waitingCauses {
		if w.reasons.MatchString(reason) {
			return w.cause
		}
	}
	return executor.Queued
}

// farewells are what slurmstepd writes to a job's output as it ends the job, the most telling first.
var farewells = []struct {
	words *regexp.Regexp
	cause executor.Cause
}{
	{regexp.MustCompile(`Detected \d+ oom.kill event.*|.*[eE]xceeded (job|virtual )?\s?memory limit.*`), executor.OutOfMemory},
	{regexp.MustCompile(`\*\*\* JOB .* DUE TO TIME LIMIT.*`), executor.TimedOut},
	{regexp.MustCompile(`\*\*\* JOB .* DUE TO (PREEMPTION|JOB REQUEUE).*`), executor.Preempted},
	{regexp.MustCompile(`\*\*\* JOB .* DUE TO NODE FAILURE.*`), executor.NodeFailure},
	{regexp.MustCompile(`\*\*\* JOB .* CANCELLED AT .*`), ""},
}

func (*dialect) Explain(log string) (cluster.Row, bool) {
	for _, f := range farewells {
		if words := f.words.FindString(log); words != "" {
			return cluster.Row{
				Phase: cluster.Ended, Cause: f.cause, Canceled: f.cause == "", Message: strings.Trim(words, "* "),
				Element: -1, ExitCode: -1,
			}, true
		}
	}
	return cluster.Row{}, false
}
