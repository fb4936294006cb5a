// Package leftover lets tests find what should have ended and has not.
package leftover

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

// Process is a process of this machine.
type Process struct {
	PID     int
	Command string
}

func (p Process) String() string { return fmt.Sprintf("%d %.80q", p.PID, p.Command) }

// Processes returns those that have the text in that file of theirs under /proc, and none where there is no /proc.
func Processes(file, text string) []Process {
	dirs, _ := filepath.Glob("/proc/[0-9]*") // the pattern is valid
	var found []Process
	for _, dir := range dirs {
		// A process that has just ended, or is another user's, reads as empty.
		content, _ := os.ReadFile(filepath.Join(dir, file))
		if bytes.Contains(content, []byte(text)) {
			pid, _ := strconv.Atoi(filepath.Base(dir))
			command, _ := os.ReadFile(filepath.Join(dir, "cmdline"))
			found = append(found, Process{PID: pid, Command: string(bytes.ReplaceAll(command, []byte{0}, []byte{' '}))})
		}
	}
	return found
}

// After returns what find still finds once patience has run out. On a loaded machine one search can take longer than
// that, so only one that began afterwards counts against anything.
func After[T any](patience time.Duration, find func() []T) []T {
	deadline := time.Now().Add(patience)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second/2) {
		last := !time.Now().Before(deadline)
		if left := find(); len(left) == 0 || last {
			return left
		}
		<-time.After(pause)
	}
}
