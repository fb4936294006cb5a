package pbs

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/suggest"
)

// outputFiles turns the native -o, -e and -j into files that the job's script writes. Left to the server, they would
// appear only when the job has ended, and not hold the command's output.
func (r *renderer) outputFiles() {
	n := r.native
	if n.stdout != "" && r.job.Stdout != "" {
		r.contradicts("-o "+n.stdout, "Job.Stdout")
	}
	if n.stderr != "" && r.job.Stderr != "" {
		r.contradicts("-e "+n.stderr, "Job.Stderr")
	}
	r.out.Stdout, r.out.Stderr = r.outputWord(n.stdout, "o"), r.outputWord(n.stderr, "e")
	if r.out.Script != nil {
		r.out.Stdout, r.out.Stderr = r.scriptsFile(n.stdout, r.job.Stdout, "o"), r.scriptsFile(n.stderr, r.job.Stderr, "e")
	}

	var joined string
	switch n.join {
	case "", "n":
		return
	case "oe":
		if joined = cmp.Or(r.out.Stdout, quoteIfSet(r.job.Stdout)); r.job.Stderr != "" && r.job.Stderr != r.job.Stdout {
			r.contradicts("-j oe", "Job.Stderr")
		}
	case "eo":
		if joined = cmp.Or(r.out.Stderr, quoteIfSet(r.job.Stderr)); r.job.Stdout != "" && r.job.Stdout != r.job.Stderr {
			r.contradicts("-j eo", "Job.Stdout")
		}
	default:
		r.refusals.invalid(r.nativeField(), "-j has no "+suggest.Quote(n.join), `use "oe", "eo" or "n"`)
		return
	}
	if joined == "" {
		r.note("-j %s names no file, so Logs keeps the two streams apart", n.join)
		return
	}
	r.out.Stdout, r.out.Stderr = joined, joined
}

// scriptsFile is where the server would put a parsed script's output: by default NAME.oID, where it was submitted.
func (r *renderer) scriptsFile(native, field, stream string) string {
	path := hostPrefix.ReplaceAllString(native, "") + field
	word, suffix := r.pathWord(cmp.Or(native, "./"))
	if field != "" {
		word, suffix = shell.Quote(field), ""
	}
	if r.job.Dir == "" && !strings.HasPrefix(path, "/") &&
		(!strings.HasPrefix(path, "$") || strings.Contains(path, "PBS_O_WORKDIR") || !strings.Contains(path, "PBS_O_")) {
		word = `"${PBS_O_WORKDIR:-.}"/` + word
		if r.movesWorkDir && path != "" && !strings.Contains(path, "PBS_O_WORKDIR") {
			r.refusals.unsupported(r.nativeField(), "beside -w, the job cannot tell where the file "+suggest.Quote(path)+" is", "give its absolute path")
		}
	}
	// In a directory that the script names, PBS Pro keeps the name of its own spool file.
	name := r.defaultName(stream) + suffix
	if r.dialect == Pro && path != "" {
		name = `"$PBS_JOBID"` + map[string]string{"o": ".OU", "e": ".ER"}[stream]
	}
	switch {
	case path == nullDevice:
		return path
	case path == "" || strings.HasSuffix(path, "/"):
		return word + name
	}
	// Only the node can tell whether the path is a directory's.
	return word + `"$(if [ -d ` + word + ` ]; then printf /%s ` + name + `; else printf %s ''` + suffix + `; fi)"`
}

func quoteIfSet(path string) string {
	if path == "" {
		return ""
	}
	return shell.Quote(path)
}

var (
	hostPrefix  = regexp.MustCompile(`^[\w.-]+:`)
	placeholder = regexp.MustCompile(`\^array_index\^|\$\{PBS_[A-Z_]+\}|\$PBS_[A-Z_]+`)
	unsafeName  = regexp.MustCompile(`[^\w.+-]`)
)

// outputWord is the shell word for the file that the server would have made of a path.
func (r *renderer) outputWord(path, stream string) string {
	if path == "" {
		return ""
	}
	if hostPrefix.ReplaceAllString(path, "") == nullDevice {
		return nullDevice
	}
	word, suffix := r.pathWord(path)
	if strings.HasSuffix(path, "/") {
		word += r.defaultName(stream)
	}
	return word + suffix
}

func (r *renderer) nameWord() string {
	return shell.Quote(unsafeName.ReplaceAllString(cmp.Or(r.job.Name, "STDIN"), "_"))
}

func (r *renderer) defaultName(stream string) string {
	return r.nameWord() + "." + stream + `"${PBS_JOBID%%[!0-9]*}"`
}

// pathWord returns the shell words for a path, and for what keeps the files of an array's tasks apart.
func (r *renderer) pathWord(path string) (expanded, suffix string) {
	path = hostPrefix.ReplaceAllString(path, "")
	index := `"${PBS_ARRAYID:-$MUSTER_TASK}"`
	if r.dialect == Pro {
		index = `"${PBS_ARRAY_INDEX:-$MUSTER_TASK}"`
	}
	if r.job.Tasks != nil && !setsIndex(r.job.Tasks[0]) {
		index = `"$MUSTER_TASK"` // the server's index is that within an array of muster's choosing
	}

	var word strings.Builder
	literal, perTask := 0, false
	for _, at := range placeholder.FindAllStringIndex(path, -1) {
		word.WriteString(quoteIfSet(path[literal:at[0]]))
		literal = at[1]
		switch variable := strings.Trim(path[at[0]:at[1]], "${}^"); variable {
		case "array_index", "PBS_ARRAYID", "PBS_ARRAY_INDEX":
			word.WriteString(index)
			perTask = r.dialect == Pro
		case "PBS_JOBNAME":
			word.WriteString(r.nameWord())
		case "PBS_O_WORKDIR":
			word.WriteString(".")
		default:
			word.WriteString(`"${` + variable + `-}"`)
		}
	}
	word.WriteString(quoteIfSet(path[literal:]))
	// Torque always gives each task its own file. PBS Pro would let them overwrite one another.
	if r.job.Tasks != nil && !perTask {
		suffix = map[Dialect]string{Torque: "-", Pro: "."}[r.dialect] + index
	}
	return word.String(), suffix
}

// setsIndex says that a task comes from a parsed array, whose indices need not start at 0.
func setsIndex(t executor.Task) bool {
	return t.Env["PBS_ARRAYID"] != "" || t.Env["PBS_ARRAY_INDEX"] != ""
}
