//go:build !linux

package pbslab

import (
	"errors"
	"os"
	"os/exec"
)

// Start skips the test before any of these is reached.

func mkfifo(string) error                   { return errors.ErrUnsupported }
func writeProgram(string, []byte) error     { return errors.ErrUnsupported }
func deliver(string, string, int)           {}
func startSession(*exec.Cmd) error          { return errors.ErrUnsupported }
func signalSessions([]int, string) int      { return 0 }
func outcome(*os.ProcessState) (int, int64) { return 0, 0 }
