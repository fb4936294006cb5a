package slurm

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/resources"
)

// passingTrouble is what Slurm says when asking again may work.
var passingTrouble = regexp.MustCompile(`(?i)` + strings.Join([]string{
	// The controller or the database does not answer.
	`timed out`, `unable to contact slurm controller`, `connection (refused|reset|failure)`, `zero bytes were transmitted`,
	`message (send|receive) failure`, `communication shutdown`, `unexpected (message|missing socket)`, `broken pipe`,
	`insane message length`, `header lengths are longer`, `transport endpoint`, `no route to host`, `network is unreachable`,
	`standby mode`, `can't be reached now`, `problem talking to the database`, `unable to connect to database`,
	`could not establish a configuration source`, `unable to process (incoming|outgoing)`, `interrupted system call`,
	`connection rejected by handler`, `quiesce timeout`,
	// Credentials cannot be made just now, or have waited too long.
	`protocol authentication error`, `authentication credential`,
	// There is no room for now.
	`rate limit exceeded`, `temporarily (unavailable|unable|disabled)`, `try again`, `i/o error writing script`,
	`maxjobcount limit reached`, `system submissions disabled`, `requested nodes are busy`, `required ports are in use`,
}, "|"))

// submitLimit names the limits on queued jobs, which pass as jobs end.
var submitLimit = regexp.MustCompile(`(Assoc|QOS)(Max|Grp)Submit|MaxSubmitJobs?Per(Account|User)`)

// brokenClient is what sbatch says when it can submit no job at all.
var brokenClient = regexp.MustCompile(`(?i)unable to process configuration file|incompatible versions|failed to initialize|error while loading shared`)

// commandError is the error of a command that exited badly.
func commandError(program string, out host.Output) error {
	said := lastWords(out)
	if killed(out) || passingTrouble.MatchString(said) {
		return unavailable("%s: %s", program, said)
	}
	return fmt.Errorf("%s: %s", program, said)
}

// killed reports a death by signal. scancel's exit codes are arbitrary, but it never fails in silence.
func killed(out host.Output) bool {
	return out.ExitCode > 128 && out.ExitCode <= 128+64 && !strings.Contains(out.Stderr, ": error: ")
}

var errorPrefix = regexp.MustCompile(`(?m)^s[a-z]+: (error: |fatal: )?`)

// lastWords is the end of what a command printed, on one line.
func lastWords(out host.Output) string {
	const most = 1500
	text := strings.TrimSpace(out.Stderr)
	if text == "" {
		text = strings.TrimSpace(out.Stdout)
	}
	if text == "" {
		return fmt.Sprintf("exit code %d, and no output", out.ExitCode)
	}
	text = strings.ToValidUTF8(text[max(0, len(text)-most):], "")
	return strings.ReplaceAll(errorPrefix.ReplaceAllString(text, ""), "\n", "; ")
}

var (
	// A site's wrapper may print either form, among lines of its own.
	submittedLine = regexp.MustCompile(`(?m)Submitted batch job ([1-9]\d*)(?: on cluster ([\w.-]+))?\s*$`)
	parsableLine  = regexp.MustCompile(`(?m)^([1-9]\d*)(?:;([\w.-]+))?\r?$`)
)

// readSubmission returns the ID that sbatch printed. Where there is doubt it says so, since the job's name then
// settles the matter.
func readSubmission(out host.Output) (string, error) {
	ids := findIDs(submittedLine, out.Stdout)
	if len(ids) == 0 && out.ExitCode == 0 {
		ids = findIDs(parsableLine, out.Stdout)
	}
	switch {
	case len(ids) == 1:
		return ids[0], nil
	case len(ids) > 1 || out.ExitCode == 0:
		return "", unavailable("sbatch did not print exactly one job ID: %s", lastWords(host.Output{Stdout: out.Stdout + out.Stderr}))
	}
	return "", submitError(out)
}

func findIDs(pattern *regexp.Regexp, output string) []string {
	var ids []string
	for _, match := range pattern.FindAllStringSubmatch(output, -1) {
		ids = append(ids, joinID(match[1], match[2]))
	}
	return slices.Compact(ids)
}

var unrecognizedOption = regexp.MustCompile("unrecognized option ['`](--[\\w-]+)")

// ownOptionRefused returns an option that sbatch does not know and that is not among the job's, so is no fault of it.
func ownOptionRefused(out host.Output, options []string) string {
	m := unrecognizedOption.FindStringSubmatch(out.Stderr)
	if m == nil || slices.ContainsFunc(options, func(o string) bool { return strings.HasPrefix(o, m[1]) }) {
		return ""
	}
	return m[1]
}

// refusals gives the field that each of Slurm's complaints is about. The first match counts.
var refusals = []struct {
	words, field, hint string
	kind               error
}{
	{words: "unrecognized option", field: nativeField, hint: "see man sbatch", kind: resources.ErrInvalid},
	{words: "doesn't allow an argument", field: nativeField, hint: "see man sbatch", kind: resources.ErrInvalid},
	{words: "Invalid --", field: nativeField, hint: "see man sbatch", kind: resources.ErrInvalid},
	{words: "CPU count", field: "PPN", hint: "ask for fewer cores"},
	{words: "More processors requested", field: "PPN", hint: "ask for fewer cores"},
	{words: "Memory specification", field: "Memory", hint: "ask for less, or set Options.WholeNodes if the site takes no --mem; left 0, it is the site's default"},
	{words: "Memory required by task", field: "Memory", hint: "ask for less"},
	{words: "Temporary disk", field: "Disk", hint: "ask for less, or leave it 0"},
	{words: "Node count specification", field: "Nodes", hint: "see the queue's limits in Inventory"},
	{words: "time limit is invalid", field: "Walltime", hint: "set it, within the queue's limit"},
	{words: "Time limit specification required", field: "Walltime", hint: "set it"},
	{words: "MaxWallDuration", field: "Walltime", hint: "ask for less, or for another QOS"},
	{words: "Invalid feature", field: "Features", hint: "see the nodes' features in Inventory"},
	{words: "generic resource", field: "GPU", hint: "see the nodes' GPUs in Inventory"},
	{words: "Invalid account", field: "Account", hint: "see yours in Inventory"},
	{words: "Invalid partition", field: "Queue", hint: "see the queues in Inventory"},
	{words: "No partition specified", field: "Queue", hint: "the site has no default, so name one"},
	{words: "partition not available", field: "Queue", hint: "it takes no jobs at present"},
	{words: "not permitted to use this partition", field: "Queue", hint: "choose another"},
	{words: "Invalid job array", field: "Tasks", hint: "use Pack"},
	{words: "Invalid qos", field: "QOS", hint: "see yours in Inventory"},
	{words: "reservation", field: nativeField, hint: "check --reservation"},
	{words: "Job dependency problem", field: nativeField, hint: "check --dependency, or use After"},
	{words: "Invalid node name", field: nativeField, hint: "check --nodelist and --exclude"},
	{words: "Invalid license", field: nativeField, hint: "check --licenses"},
	{words: "topology configuration is not available", field: nativeField, hint: "check --segment and --switches"},
	{words: "node configuration is not available", field: "Resources", hint: "no node of the queue has all of it; see Inventory"},
}

func submitError(out host.Output) error {
	said := lastWords(out)
	// The controller's own answer outweighs whatever was printed before it.
	_, verdict, answered := strings.Cut(said, "submission failed: ")
	if !answered {
		verdict = said
	}
	switch {
	case submitLimit.MatchString(said):
		return fmt.Errorf("%w: sbatch: %s", executor.ErrQueueFull, said)
	case killed(out) || passingTrouble.MatchString(verdict):
		return unavailable("sbatch: %s", said)
	case out.ExitCode == 126 || out.ExitCode == 127 || brokenClient.MatchString(verdict): // the former from a wrapper
		return errors.New("sbatch: " + said)
	}
	refusal := &resources.Error{Kind: resources.ErrUnsatisfiable, Problem: "sbatch refused the job: " + said}
	for _, r := range refusals {
		if strings.Contains(said, r.words) {
			refusal.Field, refusal.Hint = r.field, r.hint
			if r.kind != nil {
				refusal.Kind = r.kind
			}
			break
		}
	}
	return refusal
}
