package googlebatch

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"cloud.google.com/go/batch/apiv1/batchpb"

	"github.com/muster/muster/internal/jobenv"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/internal/shell"
)

// The variables through which a job is told what the service's own fields might not carry unchanged. The last two
// hold one line of shell each, which start.sh runs.
const (
	internalPrefix = "MUSTER_BATCH_"
	envVariable    = internalPrefix + "ENV"
	taskVariable   = internalPrefix + "TASK"
)

// maxWordBytes is a little under the most that Linux passes to a program as one argument or variable.
const maxWordBytes = 127 << 10

func batchOwns(name string) bool {
	return strings.HasPrefix(name, "BATCH_") || strings.HasPrefix(name, internalPrefix)
}

// passesAsIs reports whether a variable is safe in the service's own field: its value needs no quoting, and its name
// means nothing to what runs before the command.
func passesAsIs(name, value string) bool {
	special := func(r rune) bool {
		return unicode.IsControl(r) || r == utf8.RuneError || strings.ContainsRune("'\"\\$`", r)
	}
	steers := name == "PATH" || name == "TMPDIR" || name == "BASH_ENV" || strings.HasPrefix(name, "LD_") ||
		strings.HasPrefix(name, "DOCKER_")
	return value != "" && !strings.ContainsFunc(value, special) && !steers && !batchOwns(name)
}

// splitEnv divides the job's variables into those for the service's field and those for envVariable.
func (d *draft) splitEnv() (direct, quoted map[string]string) {
	direct, quoted = map[string]string{}, map[string]string{}
	for name, value := range d.job.Env {
		if !d.supervised() || passesAsIs(name, value) {
			direct[name] = value
		} else {
			quoted[name] = value
		}
	}
	return direct, quoted
}

func (d *draft) environment() *batchpb.Environment {
	variables, quoted := d.splitEnv()
	if len(quoted) > 0 {
		variables[envVariable] = d.word("Env", oneLine(launch.Export(launch.Entries(quoted))))
	}
	for _, entry := range jobenv.Fixed(string(d.id), d.request) {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	if d.machine.name != "" {
		variables[jobenv.MachineType] = d.machine.name
	}
	if !d.supervised() {
		variables[jobenv.Hostfile] = "/etc/hostname" // which Docker fills with the one name
	}
	encoded, err := d.record().encode()
	d.refuse(err)
	if len(encoded) > maxWordBytes {
		d.refuse(unsupported("Labels", "with Key and Name they come to more than the 64 KiB or so that a job of Google Batch can carry",
			"shorten them"))
	}
	variables[recordVariable] = encoded
	if d.supervised() {
		variables[summaryVariable] = d.summary()
	}
	return &batchpb.Environment{Variables: variables, SecretVariables: d.settings.secrets}
}

// taskEnvironments is nil if the tasks differ only in their index.
func (d *draft) taskEnvironments() []*batchpb.Environment {
	// Where Only leaves gaps, the service's index of a task is not muster's.
	renumbered := d.hasTasks() && (!d.supervised() || d.job.Only[len(d.job.Only)-1] != len(d.job.Only)-1)
	needed := renumbered
	environments := make([]*batchpb.Environment, len(d.job.Only))
	for position, index := range d.job.Only {
		variables := d.taskVariables(index)
		needed = needed || len(variables) > 0
		if renumbered {
			variables[jobenv.Task] = strconv.Itoa(index)
		}
		environments[position] = &batchpb.Environment{Variables: variables}
	}
	if !needed {
		return nil
	}
	return environments
}

// taskVariables leaves the task's variables to start.sh, since the service does not say that they win over the job's.
func (d *draft) taskVariables(index int) map[string]string {
	task, variables := d.job.Tasks[index], map[string]string{}
	if !d.supervised() {
		maps.Copy(variables, task.Env)
		return variables
	}
	var commands []string
	if len(task.Args) > 0 {
		commands = append(commands, `set -- "$@" `+shell.Join(task.Args))
	}
	if len(task.Env) > 0 {
		commands = append(commands, launch.Export(launch.Entries(task.Env)))
	}
	if len(commands) > 0 {
		variables[taskVariable] = d.word(fmt.Sprintf("Tasks[%d]", index), oneLine(strings.Join(commands, ";")))
	}
	return variables
}

// word refuses text that is too long to be one argument or variable. Once is enough.
func (d *draft) word(field, text string) string {
	if len(text) > maxWordBytes && len(d.problems) == 0 {
		d.refuse(unsupported(field, fmt.Sprintf("comes to %d bytes once quoted, and Google Batch can pass %d", len(text), maxWordBytes),
			"put the data in a bucket, and mount it"))
	}
	return text
}

// keepDirect returns shell that saves the values of the variables that came in the service's field, for start.sh to
// restore after Site.Setup. They hold no quotes.
func (d *draft) keepDirect() string {
	direct, _ := d.splitEnv()
	var commands strings.Builder
	for i, name := range slices.Sorted(maps.Keys(direct)) {
		if i == 0 {
			commands.WriteString("export")
		}
		fmt.Fprintf(&commands, " %s='$%[1]s'", name)
	}
	return `_m_start_env="` + commands.String() + "\"\n"
}

// validText rewrites shell so that it is UTF-8, which is all that the API carries. The bytes in question must stand
// between single quotes, as package shell leaves them.
func validText(code string) string { return escaping(code, func(byte) bool { return false }) }

// oneLine is validText, and also does without newlines and other control characters.
func oneLine(code string) string {
	return escaping(code, func(b byte) bool { return b < ' ' || b == 0x7f })
}

func escaping(code string, escape func(byte) bool) string {
	var out strings.Builder
	for len(code) > 0 {
		r, size := utf8.DecodeRuneInString(code)
		switch {
		case r == '\n' && escape('\n'):
			out.WriteString(`'"$_m_start_nl"'`) // a command substitution would drop it
		case size == 1 && (r == utf8.RuneError || escape(code[0])):
			fmt.Fprintf(&out, `'"$(printf '\%03o')"'`, code[0])
		default:
			out.WriteString(code[:size])
		}
		code = code[size:]
	}
	return out.String()
}
