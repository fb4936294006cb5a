package executortest

import (
	"crypto/rand"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/leftover"
	"github.com/muster/muster/resources"
)

// environmentChecks cover what a process finds around it.
var environmentChecks = append([]check{
	{name: "MusterVariables", run: checkMusterVariables},
	{name: "Resume/Variables", run: checkResumeVariables, uses: []feature{useResume}},
	{name: "Isolation", run: checkIsolation},
	{name: "InheritEnv", run: checkInheritEnv, uses: []feature{useInheritEnv}},
	{name: "VariableNames", run: checkVariableNames},
	{name: "ShellVariables", run: checkShellVariables},
	{name: "Setup", run: checkSetup, uses: []feature{useSetup}},
	{name: "SetupFails", run: checkSetupFails, uses: []feature{useSetup}},
}, bothLayouts(
	taskCheck{name: "Variables", run: checkTaskVariables},
	taskCheck{name: "Secrets", run: checkSecrets},
	taskCheck{name: "Setup", run: checkTaskSetup, uses: []feature{useSetup}},
	taskCheck{name: "SetupFails", run: checkTaskSetupFails, uses: []feature{useSetup}},
)...)

// canaries are variables of the submitting process: one of the user's, and two that look like a scheduler's.
func (r *suiteRun) canaries() (user string, schedulers []string) {
	return "CANARY_" + r.token, []string{"SLURM_CANARY_" + r.token, "PBS_CANARY_" + r.token}
}

// setCanaries does without t.Setenv, which would keep the caller from t.Parallel. No other test knows these names.
func (r *suiteRun) setCanaries(t *testing.T) {
	user, schedulers := r.canaries()
	for _, name := range append(schedulers, user) {
		if err := os.Setenv(name, "it's inherited"); err != nil { //nolint:usetesting // see above
			t.Fatal(err)
		}
		t.Cleanup(func() { os.Unsetenv(name) })
	}
}

func parseVariables(output string) map[string]string {
	env := map[string]string{}
	for line := range strings.Lines(output) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		env[name] = value
	}
	return env
}

func (c *checkContext) hasVariables(env, want map[string]string) {
	c.Helper()
	for name, value := range want {
		equal(c, "the variable "+name, env[name], value)
	}
}

func (c *checkContext) lacksVariables(env map[string]string, names ...string) {
	c.Helper()
	for _, name := range names {
		if value, ok := env[name]; ok {
			c.Fatalf("the job sees %s=%q", name, value)
		}
	}
}

// hasDeadline checks, on the job's own clock, that its deadline is about a walltime away.
func (c *checkContext) hasDeadline(env map[string]string, walltime time.Duration) {
	c.Helper()
	deadline, err := strconv.ParseInt(env["MUSTER_DEADLINE"], 10, 64)
	c.ok(err, "reading MUSTER_DEADLINE")
	now, err := strconv.ParseInt(env["now"], 10, 64)
	c.ok(err, "reading the job's clock")
	if left := time.Duration(deadline-now) * time.Second; left < walltime/2 || left > walltime+clockSlack {
		c.Fatalf("MUSTER_DEADLINE is %v away at the start of a job of %v", left, walltime)
	}
}

func checkMusterVariables(c *checkContext) {
	job := c.scripted("variables", nil)
	id := c.submit(job)
	c.succeeds(id)
	env := parseVariables(c.stdout(id))
	c.hasVariables(env, map[string]string{"MUSTER_JOB_ID": string(id), "MUSTER_NODES": "1", "MUSTER_PPN": "1", "MUSTER_GPUS": "0"})
	c.lacksVariables(env, "MUSTER_TASK")
	c.hasDeadline(env, job.Resources.Walltime)
	if host, rest, ok := strings.Cut(env["hosts"], ","); !ok || rest != "" || len(strings.Fields(host)) != 1 {
		c.Fatalf("the lines of MUSTER_HOSTFILE are %q, want one host name", env["hosts"])
	}
}

func checkTaskVariables(c *checkContext, pack executor.Pack) {
	job := c.scripted("variables", nil)
	job.Tasks, job.Only, job.Pack = make([]executor.Task, 12), []int{0, 11}, pack
	id := c.submit(job)
	c.succeeds(id)
	for _, i := range job.Only {
		env := parseVariables(c.stdout(id.Task(i)))
		// What a task is told is its own share, not its allocation's.
		c.hasVariables(env, map[string]string{
			"MUSTER_JOB_ID": string(id), "MUSTER_TASK": strconv.Itoa(i), "MUSTER_NODES": "1", "MUSTER_PPN": "1", "MUSTER_GPUS": "0",
		})
		c.hasDeadline(env, job.Resources.Walltime)
		equal(c, "lines in a task's MUSTER_HOSTFILE", strings.Count(env["hosts"], ","), 1)
	}
}

func checkIsolation(c *checkContext) {
	env := parseVariables(c.output(c.shell(`env; echo "stdin=$(cat)."`)))
	user, schedulers := c.suite.canaries()
	c.lacksVariables(env, append(schedulers, user)...)
	equal(c, "standard input", env["stdin"], ".")
	if env["PATH"] == "" {
		c.Fatal("the job has no PATH")
	}
}

func checkInheritEnv(c *checkContext) {
	user, schedulers := c.suite.canaries()
	job := c.job(executor.Job{Command: []string{"env"}, InheritEnv: true})
	overridden := c.job(executor.Job{Command: []string{"env"}, InheritEnv: true, Env: map[string]string{user: "the job's"}})
	id := c.submit(overridden)

	env := parseVariables(c.output(job))
	c.hasVariables(env, map[string]string{user: "it's inherited"})
	c.lacksVariables(env, schedulers...)
	c.succeeds(id)
	c.hasVariables(parseVariables(c.stdout(id)), overridden.Env)
}

// checkVariableNames sets the variables that a job script is likely to use or to depend on.
func checkVariableNames(c *checkContext) {
	env := map[string]string{"PATH": "/no/such/directory", "HOME": "/no/such/home", "CDPATH": "/"}
	for name := range strings.FieldsSeq("i n id dir job pid rc code status task rank line name state nonce deadline _x") {
		env[name] = "the job's " + name
	}
	c.hasVariables(parseVariables(c.output(c.job(executor.Job{Command: []string{"/usr/bin/env"}, Env: env}))), env)
}

// checkShellVariables sets variables that a shell on the way would replace. Each must arrive, or be refused by name.
func checkShellVariables(c *checkContext) {
	for name, value := range map[string]string{"IFS": "/e", "OPTIND": "7", "PWD": "/no/such/directory"} {
		env := map[string]string{name: value}
		id, err := c.ex.Submit(c.ctx, c.job(executor.Job{Command: []string{"/usr/bin/env"}, Env: env}))
		if err != nil {
			c.fails("Submit with a value for "+name, err, resources.ErrUnsupported, name)
			continue
		}
		c.succeeds(id)
		c.hasVariables(parseVariables(c.stdout(id)), env)
	}
}

// checkSecrets looks for the values of Env where any user of the machine could.
func checkSecrets(c *checkContext, pack executor.Pack) {
	secret := rand.Text()
	job := c.actingTasks(holding)
	job.Pack, job.Env["TOKEN"], job.Tasks[0].Env["TASK_TOKEN"] = pack, secret, secret
	id := c.submit(job)
	c.ready(id.Task(0))
	equal(c, "command lines that show a value of Env", leftover.Processes("cmdline", secret), nil)
	if s := c.status(id.Task(0)); strings.Contains(fmt.Sprint(s), secret) {
		c.Fatalf("the status shows a value of Env: %+v", s)
	}
}

const exportingSetup = "greet() { echo \"it's set\"; }\nFROM_SETUP=$(greet)\nexport FROM_SETUP # no final newline"

func (c *checkContext) withSetup(setup string) *checkContext {
	c.Helper()
	return c.at(executor.Site{Namespace: c.site.Namespace + "-setup", Setup: setup})
}

func checkSetup(c *checkContext) {
	c = c.withSetup(exportingSetup)
	equal(c, "output", c.output(c.shell(`echo "$FROM_SETUP" "$@"`, "a  b")), "it's set a  b\n")
}

func checkTaskSetup(c *checkContext, pack executor.Pack) {
	c = c.withSetup(exportingSetup)
	job := c.shell(`echo "$FROM_SETUP"`)
	job.Tasks, job.Pack = make([]executor.Task, 2), pack
	id := c.submit(job)
	c.succeeds(id)
	for i := range job.Tasks {
		equal(c, "task output", c.stdout(id.Task(i)), "it's set\n")
	}
}

// failingSetup fails in a line that is not its last.
const failingSetup = "sh -c 'echo no such module >&2; exit 1'\ntrue"

func (c *checkContext) failsInSetup(id executor.ID) {
	c.Helper()
	s := c.ends(id, executor.Failed, executor.NotStarted)
	c.contains("Message and standard error", s.Message+c.logs(id, executor.LogOptions{Stderr: true}), "no such module")
	equal(c, "output", c.stdout(id), "")
}

func checkSetupFails(c *checkContext) {
	c = c.withSetup(failingSetup)
	c.failsInSetup(c.submit(c.acting(act{out: "ran"})))
}

func checkTaskSetupFails(c *checkContext, pack executor.Pack) {
	c = c.withSetup(failingSetup)
	job := c.actingTasks(act{out: "ran"}, act{out: "ran"})
	job.Pack = pack
	id := c.submit(job)
	c.tasksEnd(id, executor.Counts{Failed: 2})
	c.failsInSetup(id.Task(1))
}
