package pbs

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/internal/host"
)

const (
	jobHeading = "Job Id:"
	// maxOperands keeps a command line far below any system's limit.
	maxOperands = 1000
)

// Queue asks by user, never by ID: after nine unknown IDs, Torque's qstat calls every other one unknown too.
func (s *server) Queue(ctx context.Context) ([]cluster.Row, error) {
	d, err := s.dialect(ctx)
	if err != nil {
		return nil, err
	}
	user, err := s.userName(ctx)
	if err != nil {
		return nil, err
	}
	list := s.torqueJobs
	if d == Pro {
		list = s.proJobs
	}
	jobs, err := list(ctx, user)
	if err != nil {
		return nil, err
	}
	jobs = slices.DeleteFunc(jobs, func(e entry) bool {
		owner, _, _ := strings.Cut(e.attrs["Job_Owner"], "@")
		return owner != user
	})
	s.waiters.set(waitersAmong(d, jobs))
	return s.inZone(ctx, rowsOf(d, jobs)), nil
}

// inZone corrects the estimates, which qstat prints in its machine's time without naming the zone. That machine reads
// each one, since the clocks may change before a job starts. An estimate that it cannot read is dropped.
func (s *server) inZone(ctx context.Context, rows []cluster.Row) []cluster.Row {
	var estimates []*time.Time
	var texts strings.Builder
	for i := range rows {
		if at := &rows[i].ExpectedStart; !at.IsZero() {
			estimates = append(estimates, at)
			texts.WriteString(at.Format(time.DateTime) + "\n")
			*at = time.Time{}
		}
	}
	if estimates == nil {
		return rows
	}
	out, err := s.session.Run(ctx, texts.String(), "date", "-f", "-", "+%s")
	if epochs := strings.Fields(out.Stdout); err == nil && len(epochs) == len(estimates) {
		for i, text := range epochs {
			if seconds, err := strconv.ParseInt(text, 10, 64); err == nil {
				*estimates[i] = time.Unix(seconds, 0)
			}
		}
	}
	return rows
}

func (s *server) torqueJobs(ctx context.Context, user string) ([]entry, error) {
	text, err := s.query(ctx, "qstat", "-f", "-x", "-t", "-u", user)
	if err != nil {
		return nil, err
	}
	jobs, err := readXML(text, "Job_Id")
	if err == nil && !strings.Contains(text, "<Data") && strings.TrimSpace(text) != "" {
		err = fmt.Errorf("the listing is not XML: %s", said(host.Output{Stdout: text}))
	}
	if err != nil {
		return nil, fmt.Errorf("%w: qstat: %w", executor.ErrUnavailable, err)
	}
	return jobs, nil
}

// proJobs leaves out the history, which may hold weeks of jobs. Older clients answer -u with a table whatever else is
// asked, so there everyone's jobs are listed.
func (s *server) proJobs(ctx context.Context, user string) ([]entry, error) {
	if !s.noUserView.get() {
		text, err := s.query(ctx, "qstat", "-f", "-w", "-t", "-u", user)
		if err != nil {
			return nil, err
		}
		if strings.Contains(text, jobHeading) || !strings.Contains(text, "Job ID ") {
			return completeJobs(text)
		}
		s.noUserView.set(true)
	}
	text, err := s.query(ctx, "qstat", "-f", "-t")
	if err != nil {
		return nil, err
	}
	return completeJobs(text)
}

// completeJobs relies on the empty line that ends each job.
func completeJobs(text string) ([]entry, error) {
	jobs := readText(text, jobHeading)
	switch {
	case jobs == nil && strings.TrimSpace(text) != "":
		return nil, fmt.Errorf("%w: qstat printed no listing: %s", executor.ErrUnavailable, said(host.Output{Stdout: text}))
	case jobs != nil && !strings.Contains(text[strings.LastIndex(text, jobHeading):], "\n\n"):
		return nil, fmt.Errorf("%w: qstat: %w", executor.ErrUnavailable, errCutShort)
	}
	return jobs, nil
}

// History matters on PBS Pro alone: Torque lists its finished jobs with the rest. It does without -w, which makes
// clients before version 18 print a table.
func (s *server) History(ctx context.Context, batches []string) ([]cluster.Row, error) {
	d, err := s.dialect(ctx)
	if err != nil || d == Torque {
		return nil, err
	}
	var rows []cluster.Row
	for some := range slices.Chunk(batches, maxOperands) {
		out, err := s.session.Run(ctx, "", append([]string{"env", bypassCache, "qstat", "-x", "-f", "-t"}, some...)...)
		if err != nil {
			return nil, err
		}
		if strings.Contains(out.Stderr, "not configured to maintain job history") {
			return nil, nil
		}
		if !onlyGone(out) {
			return nil, unavailable("qstat", out)
		}
		jobs, err := completeJobs(out.Stdout)
		if err != nil {
			return nil, err
		}
		rows = append(rows, rowsOf(Pro, jobs)...)
	}
	return rows, nil
}

// bypassCache has NCAR's qstat-cache, which some sites put in front of qstat, ask the server.
const bypassCache = "QSCACHE_BYPASS=true"

// Probe asks by ID, and past any cache.
func (s *server) Probe(ctx context.Context, id string) ([]cluster.Row, error) {
	d, err := s.dialect(ctx)
	if err != nil {
		return nil, err
	}
	out, err := s.session.Run(ctx, "", "env", bypassCache, "qstat", "-f", id)
	if err != nil {
		return nil, err
	}
	if !onlyGone(out) {
		return nil, unavailable("qstat", out)
	}
	return rowsOf(d, readText(out.Stdout, jobHeading)), nil
}

// NodeFault is never needed: PBS gives a job whose prologue has failed an exit status of its own.
func (*server) NodeFault(context.Context, string, time.Time) (string, error) { return "", nil }

// Walltimes has none to add: PBS refuses a job that exceeds a limit of its queue or its server, and the inventory has both.
func (*server) Walltimes(context.Context) ([]time.Duration, error) { return nil, nil }

var gonePattern = regexp.MustCompile(`(?i)unknown job id|nonexistent job id|job has finished|invalid for state of job`)

// onlyGone says that a command did its work, except for jobs that have ended.
func onlyGone(out host.Output) bool {
	if out.ExitCode == 0 {
		return true
	}
	if out.Stderr == "" {
		return gonePattern.MatchString(out.Stdout) // as a cache says it
	}
	for line := range strings.Lines(out.Stderr) {
		if strings.TrimSpace(line) != "" && !gonePattern.MatchString(line) {
			return false
		}
	}
	return gonePattern.MatchString(out.Stderr)
}
