package pbslab

import (
	"errors"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/testing/testtool"
)

// sessions are replayed on a lab each. The recordings of one session refer to each other's jobs.
var sessions = [][]string{
	{"version", "queues", "unknown-id", "many-unknown-ids"},
	{"lifecycle-done-0", "done-3", "mixed-ids"},
	{"dependency", "dependency-on-finished"},
	{"queued-busy", "nodes"},
	{"submit-rejected", "submit-ok", "submit-queue-limit"},
	{"array"}, {"array-delete"}, {"deleted"}, {"dependency-on-array"}, {"dependency-parent-deleted"}, {"find-by-name"},
	{"gpu-request"}, {"history-off"}, {"job-environment"}, {"list-by-user"}, {"list-without-history"}, {"nodes-offline"},
	{"queued"}, {"release"}, {"server-down"}, {"sever"}, {"signalled"}, {"status-awkward-values"}, {"user-signal"}, {"walltime-kill"},
}

// notReplayed show what the stand-in leaves to Kill and Intercept. The backend's tests read them.
var notReplayed = []string{"memory-kill", "rerun", "server-paused", "status-awkward-text"}

// outside does what a recording's note says that an operator, or time, did.
var outside = map[string]func(*Lab){
	"keep_completed = 0":         forgetHistory,
	"job_history_enable = False": forgetHistory,
	"gpu2 was taken offline":     func(l *Lab) { l.SetOffline("gpu2", true) },
	"after the restart":          func(l *Lab) { l.SetDown(false) },
	"idle":                       func(l *Lab) { l.serve("qdel", call{args: l.Live()}) },
}

func forgetHistory(l *Lab) { l.change(func() { l.opts.NoHistory = true }) }

// skipped matches the commands that are not replayed: summaries that nothing calls, and those whose answers hold
// what only the recording's machine had: jobs from outside the recording, or one caught between qdel and its end.
var skipped = regexp.MustCompile(`^qstat -Q$|^pbsnodes (-l|-aSj|.*nosuch)|^cat (wall|usr1|gpu|env|ok)|` +
	`^qstat (-f -x )?'218\[\]|^qstat .*-x .*'169\[\]`)

func TestEveryRecordingIsAccountedFor(t *testing.T) {
	for _, dialect := range []string{Torque, Pro} {
		files, err := recordings.ReadDir("testdata/" + dialect)
		require.NoError(t, err)
		for _, f := range files {
			assert.Contains(t, append(slices.Concat(sessions...), notReplayed...), strings.TrimSuffix(f.Name(), ".txt"))
		}
	}
}

func TestGivesTheRecordedAnswers(t *testing.T) {
	t.Parallel()
	testtool.Require(t, "bash")
	for _, dialect := range []string{Torque, Pro} {
		for _, names := range sessions {
			if _, err := recordings.Open("testdata/" + dialect + "/" + names[0] + ".txt"); err != nil {
				continue // it was made on the other server only
			}
			t.Run(dialect+"/"+names[0], func(t *testing.T) {
				t.Parallel()
				p := newPlayer(t, dialect)
				for _, name := range names {
					for _, step := range Recording(t, dialect, name) {
						p.play(step)
					}
				}
			})
		}
	}
}

const patience = 9 * time.Second

type player struct {
	*testing.T
	lab  *Lab
	work string
}

// slowSleep stands for sleep in the recorded scripts. A short sleep lasts until the player lets time pass, so what is
// running at each step does not depend on this machine's speed.
const slowSleep = `#!/bin/sh
[ "$1" -lt 100 ] || exec /bin/sleep "$1"
until [ -e "$HOME/later" ]; do /bin/sleep 0.05; done
`

func newPlayer(t *testing.T, dialect string) *player {
	p := &player{T: t, lab: Start(t, Options{Dialect: dialect}), work: t.TempDir()}
	require.NoError(t, writeProgram(p.lab.path("bin", "sleep"), []byte(slowSleep)))
	return p
}

var (
	newID     = regexp.MustCompile(`^(\d+)(\[\])?\.head`)
	isQuery   = regexp.MustCompile(`^(qstat|qselect|pbsnodes|tail)`)
	isRunning = regexp.MustCompile(`job_state\W+[RB]\b| [RB] (batch|workq)`)
)

func (p *player) play(step Step) {
	for note, act := range outside {
		if strings.HasPrefix(step.Note, note) {
			act(p.lab)
		}
	}
	if skipped.MatchString(step.Command) {
		return
	}
	if strings.Contains(step.Stderr, "Connection refused") {
		p.lab.SetDown(true)
	}
	if m := newID.FindStringSubmatch(step.Stdout); m != nil && strings.Contains(step.Command, "qsub") {
		p.lab.change(func() { p.lab.next, _ = strconv.Atoi(m[1]) })
	}
	if strings.HasPrefix(step.Note, "parent already finished") {
		defer p.awaitIdle()
	}
	if strings.HasPrefix(step.Command, "qdel") || strings.HasPrefix(step.Command, "qsig") {
		p.awaitSleeping()
	}
	want := essence(step.Reply)
	got := p.run(step)
	if slices.Equal(want, got) || !isQuery.MatchString(step.Command) {
		require.Equal(p, want, got, "$ %s", step.Command)
		return
	}
	if !isRunning.MatchString(step.Stdout) {
		require.NoError(p, os.WriteFile(p.lab.path("home", "later"), nil, 0o600))
		defer os.Remove(p.lab.path("home", "later"))
	}
	require.EventuallyWithT(p, func(c *assert.CollectT) {
		assert.Equal(c, want, p.run(step), "$ %s", step.Command)
	}, patience, 50*time.Millisecond)
}

func (p *player) awaitIdle() {
	require.Eventually(p, func() bool { return len(p.lab.Live()) == 0 }, patience, 10*time.Millisecond)
}

// awaitSleeping lets running scripts set their traps, as they had in the recording: a job then has three processes.
func (p *player) awaitSleeping() {
	require.Eventually(p, func() (ready bool) {
		p.lab.change(func() {
			ready = !slices.ContainsFunc(p.lab.jobs, func(j *job) bool { return j.sessions != nil && signalSessions(j.sessions, "CONT") < 3 })
		})
		return ready
	}, patience, 10*time.Millisecond)
}

func (p *player) run(step Step) []string {
	cmd := exec.Command("bash", "-c", strings.NewReplacer("/home/user/work", p.work, "pbsuser", p.lab.user).Replace(step.Command))
	cmd.Dir, cmd.Env = p.work, append(p.lab.Env(), "HOME=/home/user")
	var stdout, stderr strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(step.Stdin), &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		assert.NoError(p, err)
	}
	user := regexp.MustCompile(`\b` + regexp.QuoteMeta(p.lab.user) + `\b`)
	recorded := func(s string) string {
		return user.ReplaceAllString(strings.ReplaceAll(s, p.work, "/home/user/work"), "pbsuser")
	}
	return essence(Reply{recorded(stdout.String()), recorded(stderr.String()), cmd.ProcessState.ExitCode()})
}

var (
	// unmodelled are the attributes that the stand-in does not have.
	unmodelled = strings.Fields(`
		Checkpoint Error_Path Execution_Time Join_Path Keep_Files Mail_Points Output_Path Priority Stageout_status
		Submit_Host Walltime array_indices_remaining array_state_count egroup etime euser exec_gpus exec_vnode
		fault_tolerant gpu_flags init_work_dir job_radix jobdir max_run_subjobs mtime project qtime queue_type
		request_version session_id submit_host total_runtime resources_used eligible_time obittime
		total_jobs state_count resources_assigned jobs status mom_service_port mom_manager_port Port license
		last_state_change_time last_used_time pbs_version note`)
	// volatile are those of which only the presence is compared. Which of several fit nodes a job gets is among them.
	volatile = strings.Fields(`ctime stime start_time comp_time history_timestamp timestamp exec_host
		Variable_List submit_args Submit_arguments`)
	// ofServer are the few of a server's attributes that the stand-in has.
	ofServer = regexp.MustCompile(`^(Server|server_state|default_queue|max_array_size|keep_completed|job_history_enable)\b`)

	xmlAttribute  = regexp.MustCompile(`<([\w.]+)>([^<]*)|</([\w.]+)>`)
	jsonAttribute = regexp.MustCompile(`^\s*"([^"]+)":(.*?),?$`)
	masks         = []struct {
		pattern *regexp.Regexp
		with    string
	}{
		{regexp.MustCompile(`\w{3} \w{3} \d\d at \d\d:\d\d`), "TIME"},
		{regexp.MustCompile(`\(gpu\d:`), "(NODE:"},
		{regexp.MustCompile(`^substate = 4[12]$`), "substate = running"},
		{regexp.MustCompile(`pbsuser +(0|00:00:00) `), "pbsuser USED "},
	}
)

// essence reduces a reply to lines, the attributes of each entry sorted and one to a line.
func essence(r Reply) []string {
	lines := []string{"exit status " + strconv.Itoa(r.Code)}
	complaint, _, usage := strings.Cut(r.Stderr, "usage:")
	if strings.Contains(complaint, "Too many open connections") {
		complaint = "too many open connections"
	}
	lines = append(lines, complaint, "usage: "+strconv.FormatBool(usage))
	start := len(lines)
	for _, line := range flatten(r.Stdout) {
		name, _, isAttribute := strings.Cut(line, " = ")
		name, _, _ = strings.Cut(name, ".")
		switch {
		case isAttribute && slices.Contains(unmodelled, name):
			continue
		case isAttribute && strings.Contains(r.Stdout, "server_state") && !ofServer.MatchString(line):
			continue
		// The real exit status of an array with a failed element is 0 in one recording and 1 in another.
		case isAttribute && slices.Contains(volatile, name), name == "Exit_status" && strings.Contains(lines[start-1], "[]"):
			line = name + " = ..."
		}
		for _, m := range masks {
			line = m.pattern.ReplaceAllString(line, m.with)
		}
		if !isAttribute || name == "Job_Id" || name == "name" {
			lines = append(lines, line)
			start = len(lines)
		} else if at, found := slices.BinarySearch(lines[start:], line); !found {
			lines = slices.Insert(lines, start+at, line)
		}
	}
	if strings.HasPrefix(r.Stdout, "Queue: ") {
		slices.Sort(lines) // Torque lists its queues in no order
	}
	return lines
}

// flatten writes the attributes of any of the three formats as "name = value".
func flatten(stdout string) (lines []string) {
	var path []string
	switch {
	case strings.Contains(stdout, "<Data>"):
		for _, m := range xmlAttribute.FindAllStringSubmatch(stdout, -1) {
			if m[3] != "" {
				path = path[:len(path)-1]
			} else if path = append(path, m[1]); m[2] != "" {
				lines = append(lines, strings.Join(path[2:], ".")+" = "+m[2])
			} else if len(path) == 1 {
				lines = append(lines, "<Data>")
			}
		}
	case strings.HasPrefix(stdout, "{"):
		for line := range strings.SplitSeq(stdout, "\n") {
			switch m := jsonAttribute.FindStringSubmatch(line); {
			case m == nil && !strings.Contains(line, "}"):
			case m == nil:
				path = path[:max(len(path)-1, 0)]
			case m[2] == "{":
				if path = append(path, m[1]); len(path) <= 2 {
					lines = append(lines, m[1])
				}
			default:
				lines = append(lines, strings.Join(slices.Concat(path[min(2, len(path)):], m[1:2]), ".")+" = "+m[2])
			}
		}
	default:
		for line := range strings.Lines(strings.ReplaceAll(stdout, "\n\t", "")) {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines
}

func TestWrapsLinesAsRecorded(t *testing.T) {
	attributeText := regexp.MustCompile(`(?m)^    (\S+) = (.*(?:\n\t.*)*)`)
	for dialect, width := range map[string]int{Torque: torqueWidth, Pro: proWidth} {
		wrapped := 0
		for _, name := range []string{"lifecycle-done-0", "queues", "version"} {
			for _, step := range Recording(t, dialect, name) {
				for _, m := range attributeText.FindAllStringSubmatch(step.Stdout, -1) {
					assert.Equal(t, m[0], wrap(attribute{m[1], strings.ReplaceAll(m[2], "\n\t", "")}, width))
					wrapped += strings.Count(m[2], "\n\t")
				}
			}
		}
		assert.Greater(t, wrapped, 10)
	}
}
