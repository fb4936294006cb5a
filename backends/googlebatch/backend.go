package googlebatch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

const backendName = "googlebatch"

// backend implements executor.Backend. All that it remembers could be dropped at the cost of a few calls, but for
// the submissions whose reply was lost.
type backend struct {
	opts        Options
	machines    catalogue
	names       names
	api         *api
	surveyor    *surveyor
	unconfirmed unconfirmedJobs
	seen        map[string]*memo // by the job's uid; only Status uses it
	logs        *logStore
	storage     *storageAPI
	contents    contentStore
	measured    sync.Map // the IDs of jobs whose usage the next poll must read
}

func newBackend(opts Options, machines catalogue) *backend {
	api := newAPI(opts)
	return &backend{
		opts: opts, machines: machines, names: namesFor(opts), api: api, surveyor: newSurveyor(opts, machines),
		seen: map[string]*memo{}, logs: newLogStore(api, opts), storage: newStorageAPI(opts),
		contents: contentStore{busy: map[string]chan struct{}{}},
	}
}

func (b *backend) Capabilities() executor.Capabilities {
	return executor.Capabilities{
		Name: backendName, MultiNode: true, Ranks: true, Disk: true, GPU: true, EachRank: true, Image: true,
		BucketMounts: true, Tasks: true, Resume: true, Grace: true, Native: true, FitsItself: true, ChoosesGPUs: true,
		Files: true, BucketFiles: true, Poll: b.opts.Poll, Submits: concurrentCalls,
	}
}

func (b *backend) Inventory(ctx context.Context) (resources.Inventory, error) {
	if !b.opts.Quotas {
		return survey{}.inventory(), nil
	}
	known, err := b.surveyor.survey(ctx, time.Now().Add(-usageLifetime))
	return known.inventory(), err
}

// surveyedDraft fits a job to the project's quotas and the region's zones. What the catalogue alone refuses costs no call.
func (b *backend) surveyedDraft(ctx context.Context, job executor.CheckedJob, ask bool, run string) (*draft, error) {
	d, err := b.draft(job, b.surveyor.unasked(), run)
	if err != nil || !ask || !b.surveyor.asks() {
		return d, err
	}
	// A refusal must rest on the limits as they are now, so it gets a second look.
	began := time.Now()
	for _, oldest := range []time.Time{began.Add(-usageLifetime), began} {
		known, interrupted := b.surveyor.survey(ctx, oldest)
		if interrupted != nil {
			return nil, interrupted
		}
		if d, err = b.draft(job, known, run); err == nil {
			break
		}
	}
	return d, err
}

func (b *backend) Plan(ctx context.Context, job executor.CheckedJob) (executor.Plan, error) {
	d, err := b.surveyedDraft(ctx, job, b.opts.Quotas, plannedRun)
	if err == nil {
		_, err = d.localInputs()
	}
	if err != nil {
		return executor.Plan{}, err
	}
	compact, err := protojson.Marshal(d.rendered)
	if err != nil {
		return executor.Plan{}, err
	}
	// protojson varies its spacing on purpose.
	var native bytes.Buffer
	if err := json.Indent(&native, compact, "", "  "); err != nil {
		return executor.Plan{}, err
	}
	return executor.Plan{Resources: d.request, Native: native.String() + "\n", Notes: d.notes}, nil
}

func (b *backend) Signal(context.Context, string, []executor.ID) error { return errors.ErrUnsupported }

func (b *backend) Close() error { return b.api.close() }
