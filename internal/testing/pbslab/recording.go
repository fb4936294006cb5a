package pbslab

import (
	"embed"
	"strconv"
	"strings"
	"testing"
)

// Each file is a session with a real server. "$ " starts a command; "0|", "1|" and "2|" start a line of its input,
// output and errors, with ":" for "|" if no newline ends it; "? " gives its exit status, and "# " a note.
//
//go:embed testdata
var recordings embed.FS

// Step is one command of a recording, and the real server's answer.
type Step struct {
	Note    string // what the recording says just before it
	Command string // a line of shell
	Stdin   string
	Reply
}

// Recording returns the named session with Torque 6.1.3 or OpenPBS 23.06, in which the user is pbsuser.
func Recording(t testing.TB, dialect, name string) (steps []Step) {
	t.Helper()
	text, err := recordings.ReadFile("testdata/" + dialect + "/" + name + ".txt")
	if err != nil {
		t.Fatal(err)
	}
	var s Step
	streams := map[byte]*string{'0': &s.Stdin, '1': &s.Stdout, '2': &s.Stderr}
	for line := range strings.Lines(string(text)) {
		if len(line) < 3 {
			continue
		}
		switch rest := strings.TrimSuffix(line[2:], "\n"); {
		case line[0] == '#':
			s.Note = rest
		case line[0] == '$':
			s.Command = rest
		case line[0] == '?':
			if s.Code, err = strconv.Atoi(rest); err != nil {
				t.Fatal(err)
			}
			steps, s = append(steps, s), Step{}
		case line[1] == ':':
			*streams[line[0]] += rest
		default:
			*streams[line[0]] += rest + "\n"
		}
	}
	return steps
}
