// Package release says what differs between Slurm's releases. No other package compares release numbers.
package release

import (
	"fmt"
	"regexp"
	"strconv"
)

// Release is a release of Slurm by its year and month, so 2205 is 22.05.
type Release int

// The ends of the range whose source the table was checked against.
const (
	Oldest Release = 2011
	Newest Release = 2605
)

// A distribution may rename the program, as in "slurm-wlm 22.05.8", and a site's wrapper may print lines of its own.
var versionLine = regexp.MustCompile(`(?m)^slurm\S* (\d\d)\.(\d\d)\.\d`)

// Read finds the release in what a command printed for --version. One outside the known range counts as the
// nearer end of it.
func Read(output string) (Release, bool) {
	m := versionLine.FindStringSubmatch(output)
	if m == nil {
		return 0, false
	}
	number, _ := strconv.Atoi(m[1] + m[2])
	return min(max(Release(number), Oldest), Newest), true
}

func (r Release) String() string { return fmt.Sprintf("%02d.%02d", int(r)/100, int(r)%100) }

// Trait is something that holds from one release up to, but not in, another. A zero end is open.
type Trait struct{ Since, Until Release }

// Has reports whether the trait holds in the release.
func (r Release) Has(t Trait) bool { return r >= t.Since && (t.Until == 0 || r < t.Until) }
