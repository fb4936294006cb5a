// Package launch writes the shell that prepares a job's process and then becomes its command: variables, directory,
// Site.Setup, exec. If the command cannot be started, the reason is left in the file named by $MUSTER_FAULT_FILE,
// which is otherwise empty or absent.
package launch

import (
	_ "embed"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/internal/shell"
)

//go:embed launch.sh
var library string

// DefaultGrace is the time between SIGTERM and SIGKILL for a job that sets no Grace, wherever muster sends them.
const DefaultGrace = 30 * time.Second

// SetupLimit returns how long Site.Setup may take before a command with that walltime, where no scheduler's limit does.
func SetupLimit(walltime time.Duration) time.Duration { return max(walltime, 10*time.Minute) }

// Process is the state that a command starts in.
type Process struct {
	Passed   []string // NAME=value from the submitter, which Setup may change
	Defaults []string // likewise, unless the scheduler has set them
	Modules  bool     // the command expects the function module
	Own      []string // NAME=value of the job's and muster's, which Setup sees and cannot change
	Dir      string   // absolute; empty stays where the shell is
	Setup    string
}

// exportedFunction matches a function as bash passes it on. Red Hat's older releases end its name with brackets.
var exportedFunction = regexp.MustCompile(`(?s)^BASH_FUNC_([A-Za-z_][\w:.-]*)(?:%%|\(\))=(\(\) \{.*)$`)

// ownWords are what the shell between here and the command relies on, so no function may take their place.
var ownWords = strings.Fields("command eval exec exit export kill printf read return set shift shopt trap true umask unset wait")

// Library returns the shell functions that every job shares: _m_enter, which puts the shell in the state that
// [Process.Definitions] describes, and _m_exec, which replaces it with a command. The head of launch.sh has the details.
func Library() string { return library }

// Definitions returns the shell that describes this process to the [Library], before or after which it may come. It
// holds the variables' values, so it belongs in a private file, and it first turns off any tracing that was inherited.
func (p Process) Definitions() string {
	passed := []string{Export(p.Passed)}
	for _, entry := range p.Defaults {
		if name, _, _ := strings.Cut(entry, "="); Holds(name) {
			passed = append(passed, fmt.Sprintf(`[ -n "${%s+set}" ] || %s`, name, Export([]string{entry})))
		}
	}
	for _, entry := range p.Passed {
		if m := exportedFunction.FindStringSubmatch(entry); m != nil && !slices.Contains(ownWords, m[1]) {
			passed = append(passed, "_m_launch_define "+m[1]+" "+shell.Quote(m[2]))
		}
	}
	if p.Modules {
		passed = append(passed, "_m_launch_find_module >/dev/null 2>&1")
	}
	return fmt.Sprintf("set +vx\n_m_dir=%s\n_m_setup=%s\n_m_export_passed() {\n%s\n}\n_m_export_own() {\n%s\n}\n",
		shell.Quote(p.Dir), shell.Quote(p.Setup), strings.Join(passed, "\n"), Export(p.Own))
}

// Functions returns the definitions and the library together. They are best run by bash, in which sites write Setup.
func (p Process) Functions() string { return p.Definitions() + library }

// Script returns a script that runs its arguments in that state.
func (p Process) Script(walltime time.Duration) string {
	deadline := ""
	if walltime > 0 {
		// The walltime starts after Setup.
		deadline = fmt.Sprintf("export MUSTER_DEADLINE=$(($(_m_launch_utility date +%%s) + %d))\n", int64(walltime/time.Second))
	}
	return p.Functions() + "_m_enter\n" + deadline + "_m_exec \"$@\"\n"
}

// Export returns one command that exports NAME=value entries. It leaves out those that a shell cannot hold, which
// Check has refused unless they are inherited.
func Export(entries []string) string {
	var b strings.Builder
	for _, entry := range entries {
		if name, value, _ := strings.Cut(entry, "="); Holds(name) {
			b.WriteString(" " + name + "=" + shell.Quote(value))
		}
	}
	if b.Len() == 0 {
		return ":"
	}
	return "export" + b.String()
}

// Entries returns variables as NAME=value, in order of name.
func Entries(env map[string]string) []string {
	entries := make([]string, 0, len(env))
	for _, name := range slices.Sorted(maps.Keys(env)) {
		entries = append(entries, name+"="+env[name])
	}
	return entries
}

// Interpreter returns the command that runs a script's file, which is to be appended: that of its #! line, as Linux
// splits it, or else sh. The file then need not be executable, as on some shared file systems it cannot be.
func Interpreter(script string) []string {
	first, _, _ := strings.Cut(script, "\n")
	line, found := strings.CutPrefix(first, "#!")
	if line = strings.Trim(line, " \t"); !found || line == "" {
		return []string{"/bin/sh"}
	}
	if end := strings.IndexAny(line, " \t"); end >= 0 {
		return []string{line[:end], strings.TrimLeft(line[end:], " \t")}
	}
	return []string{line}
}

// Check refuses the variables that would not arrive unchanged through a shell.
func Check(job executor.Job) error {
	var refused refusal.List
	seen := map[string]bool{}
	check := func(env map[string]string, field func() string) {
		for name := range env {
			if shellOwns(name) && !seen[name] {
				seen[name] = true
				refused.Unsupported(fmt.Sprintf("%s[%q]", field(), name), "the shell that starts the job keeps this name for itself",
					"use another name, or start the command with env")
			}
		}
	}
	check(job.Env, func() string { return "Env" })
	for i, task := range job.Tasks {
		check(task.Env, func() string { return fmt.Sprintf("Tasks[%d].Env", i) })
	}
	return refused.Err()
}

// Holds reports whether a variable of that name passes through a shell unchanged.
func Holds(name string) bool { return shell.IsName(name) && !shellOwns(name) }

// shellOwns reports whether bash or dash computes the variable, refuses it, or changes its own behaviour by it.
func shellOwns(name string) bool {
	switch name {
	case "_", "IFS", "OPTIND", "OPTERR", "PPID", "UID", "EUID", "GROUPS", "LINENO", "RANDOM", "SRANDOM", "SECONDS",
		"EPOCHSECONDS", "EPOCHREALTIME", "SHELLOPTS", "BASHOPTS", "BASHPID", "SHLVL", "PWD", "OLDPWD", "FUNCNAME",
		"FUNCNEST", "PIPESTATUS", "DIRSTACK", "HISTCMD", "GLOBIGNORE", "EXECIGNORE":
		return true
	}
	return strings.HasPrefix(name, "_m_") || (strings.HasPrefix(name, "BASH_") && name != "BASH_ENV")
}
