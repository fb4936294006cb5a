package transfer

import (
	"io/fs"
	"syscall"
	"time"
)

// changeTime moves with every write, also where the writer sets the time of modification back.
func changeTime(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}
