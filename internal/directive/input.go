// Package directive is what the readers of #SBATCH and #PBS scripts share: it finds a script's directives, splits
// them into words, and notices the ones that a scheduler would pass over in silence.
package directive

import (
	"fmt"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/muster/muster/internal/getopt"
)

// The largest input that is read.
const (
	MaxScriptBytes = 4 << 20 // Slurm's own default limit
	maxOptionBytes = 1 << 20 // all directives, or all arguments, together
	maxWords       = 10_000
)

// Clean returns the script as UTF-8 with LF line ends and no byte-order mark, or false if it is no script at all.
func Clean(script string, p *Problems) (string, bool) {
	if len(script) > MaxScriptBytes {
		p.Invalid(At(0), fmt.Sprintf("the script has %d bytes, over the limit of %d", len(script), MaxScriptBytes),
			"move its data to a file of its own")
		return "", false
	}
	script = strings.TrimLeft(fromUTF16(script), "\ufeff")
	if !strings.Contains(script, "\n") {
		script = strings.ReplaceAll(script, "\r", "\n")
	}
	if strings.Contains(script, "\r\n") {
		lines := strings.Split(script, "\n")
		for i, line := range lines {
			lines[i] = strings.TrimRight(line, "\r")
		}
		script = strings.Join(lines, "\n")
	}
	if at := strings.IndexByte(script, 0); at >= 0 {
		p.Invalid(At(1+strings.Count(script[:at], "\n")), "the script holds a NUL byte", "save it as UTF-8 text")
		return "", false
	}
	if strings.TrimSpace(script) == "" {
		p.Invalid(At(1), "the script is empty", "check the file's name")
		return "", false
	}
	return script, true
}

// fromUTF16 decodes what Windows tools save as "Unicode", which its byte-order mark gives away.
func fromUTF16(script string) string {
	if len(script)%2 != 0 { // it is cut short, and is then refused for its NUL bytes
		return script
	}
	decoded, _, _ := transform.String(unicode.BOMOverride(transform.Nop), script) // what is malformed becomes U+FFFD
	return decoded
}

// Arguments returns a command line's words, or false if there are too many or one cannot be an argument.
func Arguments(args []string, p *Problems) ([]getopt.Word, bool) {
	size := 0
	for _, arg := range args[:min(len(args), maxWords+1)] {
		size += len(arg)
	}
	if !withinLimits(len(args), size, 0, p) {
		return nil, false
	}
	for i, arg := range args {
		if strings.Contains(arg, "\x00") {
			p.Invalid(At(0), fmt.Sprintf("argument %d holds a NUL byte", i+1), "remove it")
			return nil, false
		}
	}
	return getopt.Words(args), true
}

func withinLimits(words, size, line int, p *Problems) bool {
	if words <= maxWords && size <= maxOptionBytes {
		return true
	}
	p.Invalid(At(line), fmt.Sprintf("the options are over the limit of %d words or %d bytes", maxWords, maxOptionBytes),
		"put long lists in a file that the job reads")
	return false
}
