package resources

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster/muster/internal/strictjson"
)

// Mode says whether others may use a node or GPU too. Empty leaves it to the site.
type Mode string

// The modes. Shared is a permission, so a dedicated device satisfies it; it never oversubscribes cores.
const (
	Shared    Mode = "shared"
	Exclusive Mode = "exclusive"
)

// Request is what one job, or one task, needs. In JSON, sizes and times are strings such as "4G" and "3h".
type Request struct {
	Nodes    int   // 0 means 1
	PPN      int   // cores per node; 0 means one for each rank
	Ranks    int   // processes per node, at most PPN; 0 means 1
	Memory   Bytes // per node; 0 leaves it to the site
	Disk     Bytes // scratch space per node
	GPU      GPU
	Mode     Mode
	Walltime time.Duration // 0 leaves it to the site
	Features []string      // labels that every node must have
}

// GPU is the part of a [Request] that asks for GPUs.
type GPU struct {
	Count int // per node
	// Type is a model: "t4", "nvidia-tesla-t4" and "Tesla_T4" name one. Empty means any. It may list models, as in
	// "a100|h100", where the order only breaks ties. All of a job's GPUs are then of one model.
	Type string
	Mode Mode // on Torque this is the compute mode: shared, or exclusive_process
	// Memory is the least nominal memory of each device, so an 80 GB card meets 80G. With a Type, both must hold.
	// A model whose memory is not known does not qualify.
	Memory Bytes
}

// MarshalJSON writes the fields that are not zero.
func (r Request) MarshalJSON() ([]byte, error) { return strictjson.Encode(r) }

// UnmarshalJSON reports every unknown key and unreadable value as an [*Error]. It does not validate.
func (r *Request) UnmarshalJSON(data []byte) error { return strictjson.Decode(data, r, invalid) }

// UnmarshalJSON reads the GPUs as they appear in a [Request].
func (g *GPU) UnmarshalJSON(data []byte) error { return strictjson.Decode(data, g, invalid) }

// Spec is a validated request with its defaults filled in, the only form that a backend is given. It cannot be
// changed. The zero Spec is that of the zero [Request].
type Spec struct{ request Request }

// Request returns a copy of the request, in which Nodes, PPN and Ranks are at least 1 and no feature is repeated.
func (s Spec) Request() Request {
	r := s.request
	r.Nodes = cmp.Or(r.Nodes, 1)
	r.Ranks = cmp.Or(r.Ranks, 1)
	r.PPN = cmp.Or(r.PPN, r.Ranks)
	r.Features = slices.Clone(r.Features)
	return r
}

// newSpec fills in the defaults of a valid request, so that requests that mean the same give equal specs.
func newSpec(r Request) Spec {
	r.Features = distinct(r.Features)
	return Spec{Spec{r}.Request()}
}

// distinct returns the first of each word, in order, or nil if there are none.
func distinct(words []string) []string {
	var out []string
	seen := map[string]bool{}
	for _, word := range words {
		if !seen[word] {
			seen[word] = true
			out = append(out, word)
		}
	}
	return out
}
