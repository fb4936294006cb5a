package record

import (
	"crypto/rand"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/muster/muster/executor"
)

// The directories beside the jobs. A listing leaves out names that start with a dot.
const (
	sharedDir = ".shared"
	depotDir  = ".files"
	inboxDir  = ".inbox"
)

// The files of a job that have no number. The intent lies beside the run's directory, and the others in it.
const (
	intentFile    = "intent"
	launchFile    = "launch.sh"
	scriptFile    = "script"
	argumentsFile = "arguments"
	inputsFile    = "inputs"
	outputsFile   = "outputs"
	workDir       = "work"
	removingFile  = "removing"
	imageDir      = "image"
	tasksDir      = "tasks"
	mailDir       = "mail"
	claimsDir     = "claims"
	alertMail     = "alert"
	cancelMail    = "cancel"
	withdrawnMail = "withdrawn"
	deferredMail  = "deferred"
	turnMail      = "turn"
	stopMail      = "stop"
	missingMail   = "missing"
	signalMail    = "signal"
	neededByMail  = "needed-by"

	environFile   = "environ" // in sharedDir, and in format 1 in the run's directory
	format1Launch = "run.sh"  // both the library and the job's own values
)

// kind is what follows the number in a file's name.
type kind string

const (
	jobKind           kind = "job"            // what the scheduler is given for a submission
	receiptKind       kind = "receipt"        // a submission has been accepted
	claimKind         kind = "claim"          // a unit has begun or, with a state, never will
	verdictKind       kind = "verdict"        // how a unit ended
	secondVerdictKind kind = "second-verdict" // a client's, where the first cannot be read
	exitKind          kind = "exit"           // a unit's command has ended, and only the scheduler knows why
	voidKind          kind = "void"           // a packed task was canceled before it began
	usageKind         kind = "usage"          // what a running unit has used; unlike other records, it is written again and again
	format1Missing    kind = "missing"        // as missingMail
)

func (k kind) name(number int) string { return strconv.Itoa(number) + "." + string(k) }

func mail(name string) string { return mailDir + "/" + name }

func numbered(name string, n int) string { return name + "." + strconv.Itoa(n) }

func alertName(task int) string { return mail(numbered(alertMail, task)) }

// NewNonce returns the name of a new run's directory.
func NewNonce() string { return strings.ToLower(rand.Text()[:10]) }

// Run is the directory of one Submit of a job. Its name is never used again, so nothing of a forgotten job can touch
// a later one with the same key.
type Run string

// RunOf returns a job's run among the jobs of a namespace.
func RunOf(jobsDir string, id executor.ID, nonce string) Run {
	return Run(jobsDir + "/" + string(id) + "/" + nonce)
}

func (r Run) path(name string) string { return string(r) + "/" + name }

func (r Run) jobsDir() string { return path.Dir(path.Dir(string(r))) }

func (r Run) shared(name string) string { return r.jobsDir() + "/" + sharedDir + "/" + name }

// UserScript returns where Job.Script is kept.
func (r Run) UserScript() string { return r.path(scriptFile) }

// Work returns where the outputs of a job with files are kept.
func (r Run) Work() string { return r.path(workDir) }

// ImageScratch returns a directory that a container runtime may make.
func (r Run) ImageScratch() string { return r.path(imageDir) }

func (j *Job) launchName() string {
	if j.Format == 1 {
		return format1Launch
	}
	return launchFile
}

func (j *Job) missingName(unit int) string {
	if j.Format == 1 {
		return format1Missing.name(unit)
	}
	return mail(numbered(missingMail, unit))
}

// logOfSubmission returns where the scheduler writes about a submission. The scheduler opens that before any script
// runs, so in format 2 it lies in a directory that a node's cache cannot mistake for an earlier one.
func (j *Job) logOfSubmission(number int) string {
	name := fmt.Sprintf("%d.log", j.Submissions[number].First)
	if j.Format == 1 {
		return j.Run.path(name)
	}
	return j.Run.shared(j.Nonce + "." + name)
}

func (j *Job) logOfUnit(unit int) string {
	number := j.SubmissionOf(unit)
	if j.IsArray(number) {
		return numbered(j.logOfSubmission(number), j.ElementOf(unit))
	}
	return j.logOfSubmission(number)
}

// Mark says which submission one of the scheduler's jobs is, whatever its number and its present name.
type Mark struct {
	ID         executor.ID
	Nonce      string
	Submission int
}

var markPatterns = []*regexp.Regexp{
	regexp.MustCompile(`/([krp][a-z2-7]{24})/([a-z2-7]{10})/(\d{1,9})\.` + string(jobKind) + `\b`),
	regexp.MustCompile(`\b([krp][a-z2-7]{24})-([a-z2-7]{10})-(\d{1,9})\b`),
}

// FindMark looks in the scheduler's texts about a job, in order, for the path of a submitted script or for a Tag.
func FindMark(texts ...string) (Mark, bool) {
	for _, text := range texts {
		for _, pattern := range markPatterns {
			if m := pattern.FindStringSubmatch(text); m != nil {
				number, _ := strconv.Atoi(m[3])
				return Mark{ID: executor.ID(m[1]), Nonce: m[2], Submission: number}, true
			}
		}
	}
	return Mark{}, false
}

// SameNative reports whether a scheduler's ID is that of the job which its node knows as onNode. A node does not know
// what follows a semicolon, which says where to ask about the job.
func SameNative(id, onNode string) bool { return OnNode(id) == onNode }

// OnNode returns a scheduler's ID as the job's own node knows it.
func OnNode(id string) string {
	id, _, _ = strings.Cut(id, ";")
	return id
}
