// Package release says what differs between Slurm's releases. No other package compares release numbers.
//
// The table was checked against the source of every release from 20.11 to 26.05. A later one counts as 26.05.
package release

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Release is a release of Slurm by its year and month, so 2205 is 22.05.
type Release int

const (
	// Unknown is the release of a site that has not said. It gets the newest one's commands, and nothing is refused
	// on its account.
	Unknown Release = 0

	newest Release = 2605
)

var number = regexp.MustCompile(`^(\d\d)\.(\d\d)(?:\.\d\S*)?$`)

// Parse reads "24.11" or "24.11.5". Any other text is Unknown.
func Parse(text string) Release {
	m := number.FindStringSubmatch(text)
	if m == nil {
		return Unknown
	}
	n, _ := strconv.Atoi(m[1] + m[2])
	return Release(n)
}

// A distribution may rename the program, as in "slurm-wlm 22.05.8", and a site's wrapper may print lines of its own.
var versionLine = regexp.MustCompile(`(?m)^slurm\S* (\d\S+)`)

// FromVersion finds the release in what a command printed for --version.
func FromVersion(output string) Release {
	if m := versionLine.FindStringSubmatch(output); m != nil {
		return Parse(m[1])
	}
	return Unknown
}

// String is empty for Unknown.
func (r Release) String() string {
	if r == Unknown {
		return ""
	}
	return fmt.Sprintf("%02d.%02d", int(r)/100, int(r)%100)
}

// Trait is something that holds from one release up to, but not in, another. A zero end is open.
type Trait struct {
	Since, Until Release
	Except       Release // lacks it all the same
}

// Has reports whether the trait holds in the release.
func (r Release) Has(t Trait) bool {
	r = cmp.Or(r, newest)
	return r >= t.Since && (t.Until == 0 || r < t.Until) && r != t.Except
}

// Enforces reports whether the release is known to have the rule.
func (r Release) Enforces(rule Trait) bool { return r != Unknown && r.Has(rule) }

// Lacks reports whether the release is known not to have the trait.
func (r Release) Lacks(t Trait) bool { return r != Unknown && !r.Has(t) }

// Option returns the releases in which a command has the long option. The command may be empty, for any of them.
func Option(command, name string) Trait {
	if t, ok := options[command+" "+name]; ok {
		return t
	}
	return options[name]
}

// Objection says why the release refuses an option, or its value, that another release takes. The problem is empty
// if it does not.
func (r Release) Objection(command, name, value string) (problem, hint string) {
	if t := Option(command, name); r.Lacks(t) {
		return fmt.Sprintf("is not an option of %s in Slurm %s", command, r), r.history(t)
	}
	for _, v := range values {
		if v.option == name && value != "" && r.Lacks(v.Trait) && (v.words == nil || hasWord(value, v.words)) {
			return fmt.Sprintf("does not take %q in Slurm %s", value, r), r.history(v.Trait)
		}
	}
	return "", ""
}

func hasWord(value string, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(strings.ToLower(value), word) })
}

// history explains a trait that the release lacks.
func (r Release) history(t Trait) string {
	switch {
	case r == t.Except:
		return "remove it; only that release lacks it"
	case r < t.Since:
		return "remove it; it came with Slurm " + t.Since.String()
	}
	return "remove it; Slurm " + t.Until.String() + " dropped it"
}
