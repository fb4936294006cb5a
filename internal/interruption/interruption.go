// Package interruption holds the messages of jobs that were ended by the end of the program that ran them, and not by
// anyone's decision. They are stored with jobs, so they never change.
package interruption

// The messages.
const (
	Abandoned = "the program that ran it was interrupted"
	Closed    = "the executor was closed"
	Crashed   = "the process that submitted the job ended before the job did"
)
