package host

import (
	"crypto/rand"
	"strconv"
	"strings"
	"time"
)

// scratchDir holds what Publish is still writing and what Remove is still deleting. It lies beside the directory
// concerned, so a rename reaches it, and finding leftovers never means listing that directory's siblings.
const scratchDir = ".tmp"

// hiddenPrefix starts the name of a directory that Remove is deleting where scratchDir could not be had.
const hiddenPrefix = scratchDir + "-"

// abandonedAfter dwarfs both the longest Publish and the difference between two hosts' clocks.
const abandonedAfter = 24 * time.Hour

// scratchName is unique, and tells its age without a stat.
func scratchName() string {
	return strconv.FormatInt(time.Now().Unix(), 10) + "-" + rand.Text()
}

// abandonedBefore is the Unix time before which a scratchName has no owner any more.
func abandonedBefore() int64 { return time.Now().Add(-abandonedAfter).Unix() }

func abandoned(name string) bool {
	stamp, _, _ := strings.Cut(name, "-")
	made, err := strconv.ParseInt(stamp, 10, 64)
	return err == nil && made < abandonedBefore()
}
