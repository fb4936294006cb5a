package record

import (
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/resources"
)

// Pool is what a pooled job's intent says of its pool: enough for any process to ask for an allocation.
type Pool struct {
	Name        string // the same for all who share it
	Allocations int
	Idle        time.Duration
	Capacity    Share

	Resources           resources.Request // of an allocation, in the site's words
	Queue, Account, QOS string
	OnlyQueue           string // is named if the site's plugin chooses none
	Native              map[string][]string
	AvoidNodes          []string
}

// Share is a part of an allocation.
type Share struct {
	Cores, GPUs  int
	Memory, Disk resources.Bytes
}

// ShareOf returns what one node of the request has.
func ShareOf(r resources.Request) Share {
	return Share{Cores: r.PPN, GPUs: r.GPU.Count, Memory: r.Memory, Disk: r.Disk}
}

// Holds reports whether the other share fits in this one.
func (s Share) Holds(other Share) bool {
	return other.Cores <= s.Cores && other.GPUs <= s.GPUs && other.Memory <= s.Memory && other.Disk <= s.Disk
}

// Less returns what is left beside the other share.
func (s Share) Less(other Share) Share {
	return Share{max(s.Cores-other.Cores, 0), max(s.GPUs-other.GPUs, 0), max(s.Memory-other.Memory, 0), max(s.Disk-other.Disk, 0)}
}

// seatPrefix starts the ID of an allocation. No caller can give such an ID.
const seatPrefix = "p"

var lowerBase32 = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567")

// PoolName returns the name of the pool whose allocations are asked for in those words. The format is part of it, since
// an allocation runs the jobs of every client.
func PoolName(r resources.Request) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %d %d %d %d %q %q %d %q %d %q",
		Format, r.PPN, r.Memory, r.Disk, r.GPU.Count, r.GPU.Type, r.GPU.Mode, r.GPU.Memory, r.Mode, r.Walltime, r.Features))
	return lowerBase32.EncodeToString(sum[:10])
}

// Seat returns the ID under which one of a pool's allocations after another is stored. An ID can be taken only once, so
// no number of clients can have more allocations than there are seats.
func (p Pool) Seat(number int) executor.ID {
	return executor.ID(seatPrefix + p.Name + lowerBase32.EncodeToString(binary.BigEndian.AppendUint64(nil, uint64(number))[3:]))
}

// IsSeat reports whether the ID is that of a pool's allocation.
func IsSeat(id executor.ID) bool {
	return strings.HasPrefix(string(id), seatPrefix) && !strings.ContainsAny(string(id), "./")
}

// Pooled reports whether the job runs in a pool's allocations, so that the scheduler never hears of it.
func (in *Intent) Pooled() bool { return in.Pool.Name != "" }

// Holder is the stint that has begun a pooled unit.
type Holder struct {
	Seat  executor.ID
	Nonce string // of the allocation
	Stint int
}

// Unqueued reports whether some of the job is still to run that the scheduler does not have, and so cannot wait for.
func (j *Job) Unqueued() bool { return len(j.Unsent()) > 0 || (j.Pooled() && !j.Done()) }

// Known returns a job as it was last read, or nil if it is not in memory.
func (l *Loaded) Known(id executor.ID) *Job { return l.store.jobs[id] }

func (j *Job) prepareForPool() {
	if j.Pooled() {
		j.Receipts[0] = damagedRecord() // It needs no submission, and has no number.
	}
	if j.Kind == jobscript.Pool {
		j.Handouts = &Handouts{Broken: map[int]time.Time{}}
	}
}

// MayBegin reports whether the job's parents, as last read, have ended as it needs them to.
func (l *Loaded) MayBegin(j *Job) bool {
	for _, p := range j.Awaited() {
		parent := l.Known(p.ID)
		ended := parent != nil && parent.Nonce == p.Nonce && parent.Done()
		if p.AnyOutcome && (ended || slices.Contains(j.goneParents, p.ID)) {
			continue
		}
		if !ended || parent.Failed() {
			return false
		}
	}
	return true
}

// NoteGoneParents lets MayBegin know of the parents that this Loaded has looked for in vain.
func (l *Loaded) NoteGoneParents(j *Job) {
	for _, p := range j.Awaited() {
		if l.Gone(p) && !slices.Contains(j.goneParents, p.ID) {
			j.goneParents = append(j.goneParents, p.ID)
		}
	}
}

// PutNeed tells other clients that the job waits for this allocation.
func (j *Job) PutNeed(by executor.ID) Write {
	return Write{Job: j, Name: mail(neededByMail + "." + string(by))}
}
