package executor

import (
	"reflect"
	"regexp"
	"strings"
)

// script refuses what would silently run under the wrong interpreter, or with a CR at the end of every command.
func (p *problems) script(text string) {
	p.word("Script", text, maxScriptBytes)
	first, _, _ := strings.Cut(text, "\n")
	displaced, _, _ := strings.Cut(strings.TrimLeft(text, " \t\r\n"), "\n")
	switch {
	case strings.HasPrefix(first, "\ufeff"):
		p.invalid("Script", "starts with a byte-order mark, which hides its first line", "save it as UTF-8 without one")
	case strings.HasPrefix(first, "#!"):
		if strings.HasSuffix(first, "\r") {
			p.invalid("Script", "its #! line ends in CR LF, so the interpreter would not be found", "use LF line ends")
		}
	case strings.HasPrefix(strings.Replace(displaced, "! ", "!", 1), "#!/") && displaced != "#!/bin/sh":
		p.invalid("Script", "has white space before its #! line, so sh would run it", `start the text with "#!"`)
	case strings.HasSuffix(first, "\r") && strings.Count(text, "\r\n") == strings.Count(text, "\n"):
		p.invalid("Script", "its lines end in CR LF, and sh would take each CR for part of a word", "use LF line ends")
	}
}

var resourceDirective = regexp.MustCompile(`^(#SBATCH)\s(?:[^#]*\s)?(?:-[CGNcnt]|--(?:nodes|ntasks|cpus|mem|gres|gpus|time|exclusive))|^(#PBS)\s(?:[^#]*\s)?-l`)

// directiveNotes warns of a script whose header asks for resources that the job does not.
func directiveNotes(job Job) []string {
	if !isUnset(reflect.ValueOf(job.Resources)) || len(job.Native) > 0 || job.Written.Scheduler != "" {
		return nil
	}
	for line := range strings.Lines(job.Script) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			break
		}
		if m := resourceDirective.FindStringSubmatch(line); m != nil {
			return []string{"the " + m[1] + m[2] + " lines in Script are comments here: set Resources, or read the script with ParseScript"}
		}
	}
	return nil
}
