package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/internal/strictjson"
	"github.com/muster/muster/resources"
)

var (
	// ErrDamaged says that a job's intent cannot be read, or has gone from its directory.
	ErrDamaged = errors.New("its record in StateDir is damaged")
	// ErrNewer says that a job must be left to a later release.
	ErrNewer = errors.New("a later release of muster submitted it: upgrade")
)

// storedVersion is read first, since nothing else can be assumed of a later release's intent.
type storedVersion struct {
	Format int
	// Needs names what a reader must understand, beyond its Format. A later field that may be ignored is not in it.
	// This release understands no such name.
	Needs []string
}

// storedIntent is an intent as formats 1 and 2 hold it. No field may change its name or meaning.
type storedIntent struct {
	Format      int
	ID          string
	Nonce       string
	Fingerprint string
	Cluster     string
	Submitted   int64 // Unix milliseconds

	Key, Name  string
	Labels     map[string]string
	Queue      string
	Resources  storedRequest
	GPUModels  []string
	Command    string
	Allocation storedRequest
	Tasks      int
	Only       []int

	Kind                       string
	Slots                      int
	Tag                        string
	Shell                      string
	Library                    string
	Options                    []string
	Parts                      []storedSubmission
	Window                     int
	Parents                    []storedParent
	Grace                      time.Duration
	Dirs                       []string
	Indices                    []int
	OwnFiles, Login, Requeues  bool
	Redirects, Files, FreshDir bool
	StopsItself                bool
	WarnsWithTerm              bool

	Pool     storedPool
	Share    storedShare
	Span     time.Duration
	Failures int
}

type storedPool struct {
	Name                           string
	Allocations                    int
	Idle                           time.Duration
	Capacity                       storedShare
	Resources                      storedRequest
	Queue, Account, QOS, OnlyQueue string
	Native                         map[string][]string
	AvoidNodes                     []string
}

type storedShare struct {
	Cores, GPUs  int
	Memory, Disk resources.Bytes
}

func storePool(p Pool) storedPool {
	return storedPool{
		Name: p.Name, Allocations: p.Allocations, Idle: p.Idle, Capacity: storedShare(p.Capacity), Resources: storeRequest(p.Resources),
		Queue: p.Queue, Account: p.Account, QOS: p.QOS, OnlyQueue: p.OnlyQueue, Native: p.Native, AvoidNodes: p.AvoidNodes,
	}
}

func (p storedPool) pool() Pool {
	return Pool{
		Name: p.Name, Allocations: p.Allocations, Idle: p.Idle, Capacity: Share(p.Capacity), Resources: p.Resources.request(),
		Queue: p.Queue, Account: p.Account, QOS: p.QOS, OnlyQueue: p.OnlyQueue, Native: p.Native, AvoidNodes: p.AvoidNodes,
	}
}

type storedRequest struct {
	Nodes, PPN, Ranks int
	Memory, Disk      resources.Bytes
	GPU               storedGPU
	Mode              resources.Mode
	Walltime          time.Duration
	Features          []string
}

type storedGPU struct {
	Count  int
	Type   string
	Mode   resources.Mode
	Memory resources.Bytes
}

func storeRequest(r resources.Request) storedRequest {
	return storedRequest{
		Nodes: r.Nodes, PPN: r.PPN, Ranks: r.Ranks, Memory: r.Memory, Disk: r.Disk, Mode: r.Mode, Walltime: r.Walltime,
		GPU: storedGPU(r.GPU), Features: r.Features,
	}
}

func (r storedRequest) request() resources.Request {
	return resources.Request{
		Nodes: r.Nodes, PPN: r.PPN, Ranks: r.Ranks, Memory: r.Memory, Disk: r.Disk, Mode: r.Mode, Walltime: r.Walltime,
		GPU: resources.GPU(r.GPU), Features: r.Features,
	}
}

type storedSubmission struct{ First, Elements, Throttle, Behind int }

type storedParent struct {
	ID                executor.ID
	Nonce             string
	AnyOutcome, Ended bool
}

func convert[From, To any](values []From, one func(From) To) (converted []To) {
	for _, v := range values {
		converted = append(converted, one(v))
	}
	return converted
}

func (in *Intent) encode() ([]byte, error) {
	data, err := strictjson.Encode(storedIntent{
		Format: in.Format, ID: string(in.ID), Nonce: in.Nonce, Fingerprint: in.Fingerprint, Cluster: in.Cluster,
		Submitted: in.Submitted.UnixMilli(), Key: in.Key, Name: in.Name, Labels: in.Labels, Queue: in.Queue,
		Resources: storeRequest(in.Resources), GPUModels: in.GPUModels, Command: in.Command, Allocation: storeRequest(in.Allocation),
		Tasks: in.Tasks, Only: in.Only, Kind: string(in.Kind), Slots: in.Slots, Tag: in.Tag, Shell: in.Shell,
		Library: in.Library, Options: in.Options, Grace: in.Grace, Dirs: in.Dirs, Redirects: in.Redirects, StopsItself: in.StopsItself,
		Files: in.Files, FreshDir: in.FreshDir, Pool: storePool(in.Pool), Share: storedShare(in.Share), Span: in.Span, Failures: in.Failures,
		WarnsWithTerm: in.WarnsWithTerm, Window: in.Window, Indices: in.Indices, OwnFiles: in.OwnFiles, Login: in.Login, Requeues: in.Requeues,
		Parts:   convert(in.Submissions, func(s Submission) storedSubmission { return storedSubmission(s) }),
		Parents: convert(in.Parents, func(p Parent) storedParent { return storedParent(p) }),
	})
	return append(data, '\n'), err
}

func decodeIntent(data []byte, id executor.ID) (Intent, error) {
	var version storedVersion
	_ = json.Unmarshal(data, &version) // A field of the wrong type leaves the others filled in.
	if version.Format > Format || len(version.Needs) > 0 {
		return Intent{}, ErrNewer
	}
	var s storedIntent
	if err := strictjson.DecodeStored(data, &s); err != nil {
		return Intent{}, fmt.Errorf("%w: %s: %v", ErrDamaged, intentFile, err) //nolint:errorlint // the cause is no refusal of the caller's
	}
	in := Intent{
		Format: s.Format, ID: executor.ID(s.ID), Nonce: s.Nonce, Fingerprint: s.Fingerprint, Cluster: s.Cluster,
		Submitted: time.UnixMilli(s.Submitted), Key: s.Key, Name: s.Name, Labels: s.Labels, Queue: s.Queue,
		Resources: s.Resources.request(), GPUModels: s.GPUModels, Command: s.Command, Allocation: s.Allocation.request(),
		Tasks: s.Tasks, Only: s.Only, Kind: jobscript.Kind(s.Kind), Slots: s.Slots, Tag: s.Tag, Shell: s.Shell,
		Library: s.Library, Options: s.Options, Grace: s.Grace, Dirs: s.Dirs, Redirects: s.Redirects, StopsItself: s.StopsItself,
		Files: s.Files, FreshDir: s.FreshDir, Pool: s.Pool.pool(), Share: Share(s.Share), Span: s.Span, Failures: s.Failures,
		WarnsWithTerm: s.WarnsWithTerm, Window: s.Window, Indices: s.Indices, OwnFiles: s.OwnFiles, Login: s.Login, Requeues: s.Requeues,
		Submissions: convert(s.Parts, func(s storedSubmission) Submission { return Submission(s) }),
		Parents:     convert(s.Parents, func(p storedParent) Parent { return Parent(p) }),
	}
	if in.Format < 1 || in.ID != id || !in.consistent() {
		return Intent{}, ErrDamaged
	}
	return in, nil
}
