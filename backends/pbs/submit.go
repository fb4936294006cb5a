package pbs

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/resources"
)

// foreground keeps PBS Pro's qsub from leaving a daemon behind.
const foreground = "-f"

// renderedFor tells the dialect from rendered options. The shape of the nodes comes first, unless it is a script's own.
func renderedFor(options []string) Dialect {
	if slices.Index(options, foreground) == 0 || len(options) > 1 && (strings.HasPrefix(options[1], "select=") || strings.HasPrefix(options[1], "ncpus=")) {
		return Pro
	}
	return Torque
}

// Command passes no variable of the job's: -v and -V mangle them, and show them to other users.
func (*server) Command(b cluster.Submission) []string {
	d := renderedFor(b.Options)
	args, arrayFlag, rerun := []string{"qsub"}, "-t", "n"
	if d == Pro {
		args, arrayFlag = append(args, foreground), "-J"
		if b.Options[0] == foreground {
			b.Options = b.Options[1:]
		}
	}
	if slices.Contains(b.Options, "-N") {
		args = append(args, "-v", "MUSTER_MARK="+b.Tag)
	} else {
		args = append(args, "-N", b.Tag)
	}
	if b.Indices != nil {
		indices := indexList(d, b.Indices)
		if b.Throttle > 0 && b.Throttle < b.Elements {
			indices += "%" + strconv.Itoa(b.Throttle)
		}
		args = append(args, arrayFlag, indices)
		if d == Pro {
			rerun = "y" // it takes no other array
		}
	}
	args = append(args, "-r", rerun, "-j", "oe", "-o", nullDevice)
	if len(b.After) > 0 {
		args = append(args, "-W", dependOption(d, b.After))
	}
	return append(args, b.Options...)
}

// nullDevice is the cluster's, whatever this system calls its own.
const nullDevice = "/dev/null"

func dependOption(d Dialect, parents []cluster.Parent) string {
	var jobs, arrays string
	for _, p := range parents {
		if p.Array && d == Torque {
			arrays += ":" + p.SubmissionID
		} else {
			jobs += ":" + p.SubmissionID
		}
	}
	var clauses []string
	if jobs != "" {
		clauses = append(clauses, "afterany"+jobs)
	}
	if arrays != "" {
		clauses = append(clauses, "afteranyarray"+arrays)
	}
	return "depend=" + strings.Join(clauses, ",")
}

func (s *server) Submit(ctx context.Context, b cluster.Submission) (string, error) {
	d, err := s.dialect(ctx)
	if err != nil {
		return "", err
	}
	if guessed := renderedFor(b.Options); guessed != d {
		return "", &resources.Error{Kind: resources.ErrInvalid, Field: "Options.Dialect",
			Problem: fmt.Sprintf("the job was rendered for %q while the client did not answer, but it is %q", guessed, d),
			Hint:    "submit it again"}
	}
	id, err := s.qsub(ctx, b.Script, s.Command(b))
	if err != nil || d == Torque || len(b.After) == 0 {
		return id, err
	}
	// OpenPBS accepts the child of a job that it has just forgotten, and then deletes it. If the child has instead
	// run already, a second copy finds nothing to do.
	out, err := s.session.Run(ctx, "", "env", bypassCache, "qstat", "-f", id)
	if err == nil && out.ExitCode != 0 && onlyGone(out) {
		rows, _ := s.History(ctx, []string{id})
		if !slices.ContainsFunc(rows, func(r cluster.Row) bool { return r.Cause != executor.NotStarted }) {
			return "", fmt.Errorf("%w, and the server has dropped job %s", cluster.ErrParentGone, id)
		}
	}
	return id, nil
}

// printedID matches, best first, the line with the new job's ID. A site's filter may print others, numbers among them.
var printedID = []*regexp.Regexp{regexp.MustCompile(`^\d+(\[\])?\.[A-Za-z][\w.@-]*$`), regexp.MustCompile(`^\d+(\[\])?$`), nativeID}

func (s *server) qsub(ctx context.Context, script string, args []string) (string, error) {
	out, err := s.session.Run(ctx, script, args...)
	if err != nil {
		return "", err
	}
	if out.ExitCode != 0 {
		return "", submitError(out)
	}
	lines := strings.Split(out.Stdout, "\n")
	for _, pattern := range printedID {
		for _, line := range slices.Backward(lines) {
			if line = strings.TrimSpace(line); pattern.MatchString(line) {
				_, batch, _, _ := splitID(line)
				return batch, nil
			}
		}
	}
	return "", fmt.Errorf("%w: qsub printed no job ID: %s", executor.ErrUnavailable, said(out))
}

var (
	// parentGonePattern matches, on Torque, the refusal of a job whose parent has just ended.
	parentGonePattern = regexp.MustCompile(`(?i)invalid job dependency`)
	fullPattern       = regexp.MustCompile(`(?i)maximum number of jobs|would exceed .*limit`)
)

// refusalKinds names the field that a server's refusal is about. The first match counts.
var refusalKinds = []struct {
	pattern     *regexp.Regexp
	kind        error
	field, hint string
}{
	{regexp.MustCompile(`(?i)unknown queue|no default queue`), resources.ErrUnsatisfiable, "Queue", "qstat -Q lists the queues"},
	{regexp.MustCompile(`(?i)queue is not enabled|access to queue is denied|unauthorized request|rejected by all`),
		resources.ErrUnsatisfiable, "Queue", "use another queue"},
	{regexp.MustCompile(`(?i)array.*(size|limit)`), resources.ErrUnsatisfiable, "Tasks", "submit fewer at once, or Pack them"},
	{regexp.MustCompile(`(?i)feasible nodes`), resources.ErrUnsatisfiable, "Resources", "pbsnodes -a lists the nodes"},
	{regexp.MustCompile(`(?i)resource limits`), resources.ErrUnsatisfiable, "Resources", "qstat -Q -f lists the limits"},
	{regexp.MustCompile(`(?i)unknown resource`), resources.ErrUnsatisfiable, "Resources", "the site does not define it"},
	{regexp.MustCompile(`(?i)account`), resources.ErrInvalid, "Account", ""},
}

func submitError(out host.Output) error {
	killed := out.ExitCode > 128 && out.ExitCode <= 128+15 // the servers' own codes start at 153
	if killed || strings.TrimSpace(out.Stderr) == "" || outagePattern.MatchString(out.Stderr) {
		return unavailable("qsub", out)
	}
	problem := said(out)
	if parentGonePattern.MatchString(problem) {
		return fmt.Errorf("%w: qsub: %s", cluster.ErrParentGone, problem)
	}
	if fullPattern.MatchString(problem) {
		return fmt.Errorf("%w: qsub: %s", executor.ErrQueueFull, problem)
	}
	for _, r := range refusalKinds {
		if r.pattern.MatchString(problem) {
			return &resources.Error{Kind: r.kind, Field: r.field, Problem: problem, Hint: r.hint}
		}
	}
	return &resources.Error{Kind: resources.ErrInvalid, Problem: problem}
}
