package transfer

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
)

// Output is a file or directory to bring from a job. Where a job keeps them, each task has a directory that is named by
// its index, or 0 for a job without tasks, and beside that a file of sums for each output.
type Output struct {
	Task     int
	Path     string // clean, and with slashes
	Location string
	Optional bool
	// Certain says that the job has kept it whole, unless it is Optional. Otherwise it is taken as far as it exists.
	Certain bool

	sums    map[string]int // how many files have each digest or size; nil until they have come
	entries int            // received
}

// Name is the output's among a job's kept files.
func (o *Output) Name() string { return strconv.Itoa(o.Task) + "/" + o.Path }

// SumsName is that of its sums.
func (o *Output) SumsName() string { return strconv.Itoa(o.Task) + "." + Tag(o.Path) }

// Entries returns how many files, links and directories have come.
func (o *Output) Entries() int { return o.entries }

// Tag returns a plain word for an output's path.
func Tag(path string) string {
	sum := sha256.Sum256([]byte(path))
	return fmt.Sprintf("%x", sum[:8])
}

// Source is a backend that keeps outputs.
type Source interface {
	// Fetch gives the kept outputs of a job to [Receive].
	Fetch(ctx context.Context, job string, outputs []*Output) error
}

// A line of sums is one of sha256sum or, for a file too large to be worth reading, of wc -c. The names do not count,
// since each program escapes them in its own way.
var sumLine = regexp.MustCompile(`^\\?([0-9a-f]{64}) |^ *(\d+) /`)

func (o *Output) readSums(r io.Reader) error {
	text, err := io.ReadAll(io.LimitReader(r, MostEntries*1024))
	o.sums = map[string]int{}
	for line := range strings.Lines(string(text)) {
		if m := sumLine.FindStringSubmatch(line); m != nil {
			o.sums[m[1]+m[2]]++
		}
	}
	return err
}

// take uses up one line of the sums, and reports whether there was one.
func (o *Output) take(sum string) bool {
	if o.sums[sum] == 0 {
		return false
	}
	o.sums[sum]--
	return true
}

// complete says what is wrong once all has come.
func (o *Output) complete() error {
	if !o.Certain || (o.Optional && o.sums == nil && o.entries == 0) {
		return nil
	}
	missing := o.entries == 0
	for _, left := range o.sums {
		missing = missing || left > 0
	}
	if missing {
		return fmt.Errorf("%q is not all there any more: has it been purged?", o.Path)
	}
	return nil
}
