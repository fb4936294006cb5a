package main

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
)

var (
	slurmWords = regexp.MustCompile(`\bSLURM_\w+|\b(srun|sbcast|scontrol)\b`)
	pbsWords   = regexp.MustCompile(`\bPBS_\w+|\b(pbsdsh|pbs_tmrsh)\b`)
)

// foreignWords notes the scheduler's variables and commands that the script uses and another backend lacks.
func (src source) foreignWords(backend string) []string {
	if !src.isForeign(backend) {
		return src.differences()
	}
	words, used := slurmWords, map[string]bool{}
	if isPBS(src.syntax) {
		words = pbsWords
	}
	for line := range strings.Lines(src.job.Script) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			for _, word := range words.FindAllString(line, -1) {
				used[word] = true
			}
		}
	}
	for name := range src.job.Env {
		delete(used, name)
	}
	if len(src.job.Tasks) > 0 {
		for name := range src.job.Tasks[0].Env {
			delete(used, name)
		}
	}
	if len(used) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("the script uses %s, which the %s backend does not provide",
		strings.Join(slices.Sorted(maps.Keys(used)), ", "), backend)}
}

// unlike is what cannot be the same through muster, on a script's own scheduler.
var unlike = []struct {
	use  *regexp.Regexp
	note string
}{
	{regexp.MustCompile(`scontrol\s+show\s+job.*Command|scontrol\s+write\s+batch_script`), "Slurm shows muster's own script as the job's Command: use $0 for this one"},
	{regexp.MustCompile(`\bSLURM_TASK_PID\b`), "SLURM_TASK_PID is the process of muster's own script: use $$ for this one"},
}

// differences notes those that the script relies on.
func (src source) differences() (notes []string) {
	for _, u := range unlike {
		if src.syntax == slurmSyntax && u.use.MatchString(src.job.Script) {
			notes = append(notes, u.note)
		}
	}
	return notes
}

var spacedDirective = regexp.MustCompile(`^#[ \t]+(SBATCH|PBS)[ \t]+-`)

// switchedOff notes the lines of the header that a space has made comments. Most are meant so, but some are slips.
func (src source) switchedOff() (found problems) {
	for i, line := range strings.Split(src.job.Script, "\n") {
		if line = strings.TrimSpace(line); src.syntax == "" || line != "" && line[0] != '#' {
			break
		}
		if m := spacedDirective.FindStringSubmatch(line); m != nil {
			found = append(found, problem{
				File: src.file, Line: i + 1, Kind: noteKind, Problem: "the space after # makes this line a comment", Hint: "write #" + m[1] + " if it should count",
			})
		}
	}
	return found
}

// foreignOptions notes the options that only another scheduler understands. A Plan has such notes of its own.
func (src source) foreignOptions(backend string) []string {
	var notes []string
	for _, owner := range slices.Sorted(maps.Keys(src.job.Native)) {
		if options := src.job.Native[owner]; owner != backend && len(options) > 0 {
			notes = append(notes, fmt.Sprintf("these %s options do not apply to the %s backend: %s", owner, backend, strings.Join(options, " ")))
		}
	}
	return notes
}

// isForeign reports whether the source was written for another kind of scheduler.
func (src source) isForeign(backend string) bool {
	return src.syntax != "" && src.syntax != backend && (!isPBS(src.syntax) || !isPBS(backend))
}

// supplySubmitDir sets the variable of the "cd $PBS_O_WORKDIR" with which most scripts begin. Without it, that is a
// bare cd, and the job silently runs in the home directory.
func (src *source) supplySubmitDir(s site, backend string) error {
	name := "SLURM_SUBMIT_DIR"
	if isPBS(src.syntax) {
		name = "PBS_O_WORKDIR"
	}
	if _, set := src.job.Env[name]; set || !src.isForeign(backend) || !strings.Contains(src.job.Script, name) {
		return nil
	}
	dir, err := ".", error(nil) // elsewhere, all that is known is that the job starts there
	if !s.remote {
		dir, err = os.Getwd()
	}
	src.job.Env = pair{name, dir}.into(src.job.Env)
	return err
}
