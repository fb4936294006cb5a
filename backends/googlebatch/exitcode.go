package googlebatch

import (
	"fmt"

	"github.com/muster/muster/executor"
)

// The codes with which supervise.sh speaks. A command would give them only by dying of a real-time signal.
const (
	exitNotStarted    = 170
	exitTimedOut      = 171
	exitOutOfMemory   = 172
	exitEscaped       = 173 // and the next two: a contained command's own exitDocker to exitNotFound
	exitReserved      = 176 // the command itself gave one of these codes
	exitMissingOutput = 177 // only from a job with files
)

// Docker's codes for a container that it could not start.
const (
	exitDocker   = 125
	exitNotFound = 127
)

const exitKilled = 128 + 9

// The service's codes.
const (
	exitUnexplained    = 50000
	exitPreempted      = 50001
	exitVMSilent       = 50002
	exitVMRebooted     = 50003
	exitUnresponsive   = 50004
	exitMaxRunDuration = 50005
	exitVMRecreated    = 50006
)

// failure is how a job or a task failed.
type failure struct {
	cause    executor.Cause
	message  string
	exitCode int
}

func (f failure) apply(s *executor.Status) {
	s.State, s.Cause, s.Message, s.ExitCode = executor.Failed, f.cause, f.message, f.exitCode
}

// failure reads a task's exit code, and the text of the event that gave it.
func (r record) failure(code int, event string) failure {
	because := func(cause executor.Cause, exitCode int, reason string) failure {
		return failure{cause, reason + ": " + event, exitCode}
	}
	switch code {
	case exitPreempted:
		return failure{executor.Preempted, event, -1}
	case exitVMSilent, exitVMRebooted, exitUnresponsive, exitVMRecreated:
		return failure{executor.NodeFailure, event, -1}
	case exitMaxRunDuration:
		return failure{executor.TimedOut, event, -1}
	}
	switch {
	case code <= 0 || code >= exitUnexplained:
		return failure{executor.Lost, event, -1}
	case r.Container && code == exitDocker:
		return because(executor.NotStarted, -1, "Docker could not pull or start the image; standard error says why, and if there is no space left, raise BootDiskSize")
	case r.Container && code > exitDocker && code <= exitNotFound && r.Supervised:
		return because(executor.NotStarted, -1, "the image has no /bin/sh; set the native option --no-shell")
	case r.Container && code > exitDocker && code <= exitNotFound:
		return because(executor.NotStarted, -1, "Docker could not run the command; standard error says why")
	case r.Files && code == exitMissingOutput:
		return because(executor.MissingOutput, 0, "an output is missing or could not be kept")
	case r.Resumable && (code == executor.ExitResume || code == exitTimedOut):
		return because(executor.TimedOut, -1, "out of turns")
	case !r.Supervised && code == exitKilled:
		return because(executor.Exited, code, "killed, perhaps for lack of memory")
	case !r.Supervised || code < exitNotStarted || code > exitReserved:
		return failure{executor.Exited, event, code}
	}
	switch code {
	case exitNotStarted:
		return because(executor.NotStarted, -1, "the command, Dir, a mount or Site.Setup failed at the start; standard error says which")
	case exitTimedOut:
		return because(executor.TimedOut, -1, "the Walltime ran out")
	case exitOutOfMemory:
		return because(executor.OutOfMemory, exitKilled, "the kernel killed one of its processes for lack of memory")
	case exitReserved:
		return because(executor.Exited, code, fmt.Sprintf("the command exited with a code from %d to %d; standard error says which",
			exitNotStarted, exitReserved+oneIf(r.Files)))
	}
	own := code - exitEscaped + exitDocker
	return because(executor.Exited, own, fmt.Sprintf("the command exited with %d", own))
}
