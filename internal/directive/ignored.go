package directive

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/muster/muster/internal/suggest"
)

// resemblance matches a marker, a keyword and options: anything that has the outline of a directive.
var resemblance = regexp.MustCompile(`^([\s\x{a0}]*)([#!$%]?[#!]?)([\s\x{a0}]*)([A-Za-z]{2,8})[\s\x{a0}]+([-` + dashes + `]+\w.*)`)

// reportNearMisses reports the comments of the header that look meant as directives. "##SBATCH" is the accepted way
// to switch one off. So is "# SBATCH", which is what an editor makes of it, in a header that shows that its author
// knows the right form. Any other marker passes only beside a directive that gives the same option.
func (s Syntax) reportNearMisses(h Header, p *Problems) {
	prefix := s.Prefixes[0]
	keyword := prefix[1:]
	given := map[string]bool{}
	for _, words := range h.Directives {
		for i, w := range words {
			given[optionKey(w.Text, words[min(i+1, len(words)-1)].Text)] = true
		}
	}
	for _, line := range h.Comments {
		m := resemblance.FindStringSubmatch(line.Text[:min(len(line.Text), 256)])
		if m == nil || m[2] == "##" {
			continue
		}
		indent, marker, gap, word, options := m[1], m[2], m[3], m[4], strings.Fields(m[5])
		ignores := s.Command + " ignores this line, "
		switch _, slip := suggest.Slip(word, []string{keyword}); {
		case word == keyword && marker == "#" && gap != "" && strings.Trim(gap, space) == "" && len(h.Directives) > 0:
		case word == keyword && marker+gap != "#":
			if !given[optionKey(options[0], options[min(1, len(options)-1)])] && !hasOperand(options) {
				p.Invalid(At(line.Number), ignores+fmt.Sprintf("which starts with %q", marker+gap+word),
					fmt.Sprintf("write %s, or #%[1]s to switch it off", prefix))
			}
		case word == keyword && indent != "":
			p.Invalid(At(line.Number), ignores+"as it is indented", "start it in the first column")
		case slip && marker+gap == "#" && (word == strings.ToUpper(word) || strings.EqualFold(word, keyword)) && !hasOperand(options):
			p.Invalid(At(line.Number), ignores+fmt.Sprintf("which starts with %q", marker+word), "did you mean "+prefix+"?")
		}
		if p.Full() {
			return
		}
	}
}

// optionKey names what an option sets: "--mem" for "--mem=4G", "-lmem" for "-l" followed by "mem=4gb".
func optionKey(word, next string) string {
	if word == "-l" || word == "-W" {
		word += next
	}
	key, _, _ := strings.Cut(word, "=")
	return key
}

// hasOperand tells prose, or a note on usage such as "#sbatch -p gpu job.sh", from a directive.
func hasOperand(words []string) bool {
	for i := 1; i < len(words) && words[i][0] != '#'; i++ {
		if before := words[i-1]; words[i][0] != '-' && (before[0] != '-' || strings.Contains(before, "=")) {
			return true
		}
	}
	return false
}

// reportStrayed reports a first command that is really a piece of a directive.
func (s Syntax) reportStrayed(first Line, p *Problems) {
	prefix := s.Prefixes[0]
	m := resemblance.FindStringSubmatch(first.Text[:min(len(first.Text), 256)])
	switch {
	case m != nil && m[4] == prefix[1:]:
		p.Invalid(At(first.Number), s.Command+" takes this line for a command", "start it with "+prefix+", in the first column")
	case strings.HasPrefix(strings.TrimLeft(first.Text, space), "-"):
		p.Invalid(At(first.Number), s.Command+" takes this option for a command", "put "+prefix+" before it")
	}
}

// reportLate reports directives that come after the first command. It lets two kinds pass: those in a here-document
// or a string, which are for another job, and spare ones kept below the script's last command, set off by an empty
// line, in a script that has a header.
func (s Syntax) reportLate(h Header, first Line, lines *lineReader, p *Problems) {
	var (
		shell        shellState
		late         []int
		setOff       bool // an empty line has come since the last command
		interspersed = len(h.Directives) == 0
	)
	for line, ok := first, true; ok; line, ok = lines.next() {
		inText := shell.inText()
		shell.read(line.Text)
		switch trimmed := strings.TrimLeft(line.Text, space); {
		case inText:
		case trimmed == "":
			setOff = true
		case trimmed[0] != '#':
			setOff, interspersed = false, interspersed || len(late) > 0
		default:
			if rest, ok := s.cutPrefix(trimmed); ok && strings.HasPrefix(strings.TrimLeft(rest, space), "-") {
				late, interspersed = append(late, line.Number), interspersed || !setOff
			}
		}
	}
	if len(late) == 0 || !interspersed {
		return
	}
	subject := "this directive"
	if len(late) > 1 {
		subject = fmt.Sprintf("this directive and %d more", len(late)-1)
	}
	problem := fmt.Sprintf("%s ignores %s, since the commands start on line %d", s.Command, subject, first.Number)
	if strings.TrimSpace(first.Text) == "" || first.Text[0] > '~' {
		problem += fmt.Sprintf(", with the character %U", []rune(strings.TrimLeft(first.Text, space))[0])
	}
	p.Invalid(At(late[0]), problem, fmt.Sprintf("move every directive above that line, or switch it off with #%s", s.Prefixes[0]))
}
