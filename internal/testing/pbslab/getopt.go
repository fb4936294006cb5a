package pbslab

import (
	"fmt"
	"strings"
)

type option struct {
	letter byte
	value  string
}

type options []option

// getopt reads args as its namesake in C does. For a mistake it returns the C library's words. It shares
// nothing with the backend's own reading of options, which it is there to check.
func getopt(args []string, spec string) (opts options, operands []string, mistake string) {
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if arg == "--" {
			return opts, args[i+1:], ""
		}
		if len(arg) < 2 || arg[0] != '-' {
			return opts, args[i:], ""
		}
		for rest := arg[1:]; rest != ""; {
			o := option{letter: rest[0]}
			rest = rest[1:]
			at := strings.IndexByte(spec, o.letter)
			switch {
			case at < 0 || o.letter == ':':
				return opts, nil, fmt.Sprintf("invalid option -- '%c'", o.letter)
			case !strings.HasPrefix(spec[at+1:], ":"):
			case rest != "":
				o.value, rest = rest, ""
			case i+1 == len(args):
				return opts, nil, fmt.Sprintf("option requires an argument -- '%c'", o.letter)
			default:
				i++
				o.value = args[i]
			}
			opts = append(opts, o)
		}
	}
	return opts, nil, ""
}

func (opts options) all(letter byte) (values []string) {
	for _, o := range opts {
		if o.letter == letter {
			values = append(values, o.value)
		}
	}
	return values
}

func (opts options) has(letter byte) bool { return opts.all(letter) != nil }

// last returns the value that counts, or "".
func (opts options) last(letter byte) string {
	if values := opts.all(letter); values != nil {
		return values[len(values)-1]
	}
	return ""
}
