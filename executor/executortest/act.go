package executortest

import (
	"embed"
	"strconv"

	"github.com/muster/muster/executor"
)

//go:embed scripts/*.sh
var scripts embed.FS

func script(name string) string {
	text, err := scripts.ReadFile("scripts/" + name + ".sh")
	if err != nil {
		panic(err)
	}
	return string(text)
}

// act is all that a job or task of the LifeCycle tier does. It travels as variables, which act.sh reads on a real
// backend and an Outcome function can read on the fake.
type act struct {
	out, err string // printed first, each with a newline, unless empty
	turns    int    // how often it then asks to be resumed
	hold     bool   // whether it then runs until it is stopped
	exit     int
}

func (a act) env() map[string]string {
	return map[string]string{
		"ACT_OUT":   a.out,
		"ACT_ERR":   a.err,
		"ACT_TURNS": strconv.Itoa(a.turns),
		"ACT_HOLD":  strconv.FormatBool(a.hold),
		"ACT_EXIT":  strconv.Itoa(a.exit),
	}
}

// holding is the act of a job that the check stops once checkContext.ready has returned.
var holding = act{out: "ready", hold: true}

func (c *checkContext) acting(a act) executor.Job {
	return c.job(executor.Job{Script: script("act"), Env: a.env()})
}

func (c *checkContext) actingTasks(acts ...act) executor.Job {
	job := c.job(executor.Job{Script: script("act")})
	for _, a := range acts {
		job.Tasks = append(job.Tasks, executor.Task{Env: a.env()})
	}
	return job
}

// scripted is a job that runs one of the files in scripts.
func (c *checkContext) scripted(name string, env map[string]string) executor.Job {
	return c.job(executor.Job{Script: script(name), Env: env})
}

// shell is a job that runs one line of shell.
func (c *checkContext) shell(line string, args ...string) executor.Job {
	return c.job(executor.Job{Command: append([]string{"sh", "-c", line, "sh"}, args...)})
}
