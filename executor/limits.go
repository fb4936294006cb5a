package executor

import "time"

// The largest job that the core takes. A backend may take less, and says so.
const (
	maxTasks       = 1_000_000
	maxWordBytes   = 128<<10 - 1 // one argument or NAME=value: the most that Linux passes to a program
	maxExecBytes   = 1 << 20     // all that one process is given: half of what Linux allows by default
	maxTasksBytes  = 256 << 20   // the arguments and variables of all tasks together
	maxScriptBytes = 4 << 20
	maxTextBytes   = 64 << 10 // Key, Name, a label, a native option
	maxReasonBytes = 1024     // WithCancelReason
	maxPathBytes   = 4095
	maxListLength  = 10_000    // Labels, Mounts, After, one backend's Native
	maxFiles       = 1_000_000 // the Inputs and Outputs of a job and its tasks together
	maxResumes     = 1000
	maxPackSide    = 100_000 // Pack.Allocations and Pack.Slots
	maxGrace       = 24 * time.Hour
	maxProblems    = 100 // reported at once; a million bad tasks need not all be named
)

// wordOverhead is what each argument or variable costs beyond its text: a pointer and a NUL.
const wordOverhead = 9
