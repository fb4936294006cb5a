package googlebatch_test

import (
	"encoding/base64"
	"os"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// The files in testdata/v1 are these jobs as format version 1 stored them, less their runnables. Users' projects hold
// such jobs, so the files never change: a new format gets new ones.
var (
	v1Training = executor.Job{
		Key: "train/\xff", Name: "Train ResNet", Image: "debian:12", Command: []string{"train"},
		Labels: map[string]string{"Team": "Vision", "run": "7"}, Resume: executor.Resume{Times: 2},
		Resources: resources.Request{PPN: 4, Memory: 12 * gib, GPU: gpus(1, "l4"), Walltime: 3 * time.Hour},
	}
	v1Wells     = executor.Job{Key: "wells", Command: []string{"measure"}, Tasks: make([]executor.Task, 96), Only: []int{7, 95}}
	v1Withdrawn = keyed("withdrawn")
)

func inV1Namespace(o *options) { o.Site.Namespace = "lab" }

func (l *lab) restoreV1(name string, tasks ...*batchpb.TaskStatus) *batchpb.Job {
	data, err := os.ReadFile("testdata/v1/" + name + ".json")
	require.NoError(l, err)
	job := &batchpb.Job{}
	require.NoError(l, protojson.Unmarshal(data, job))
	l.server.Restore(job, tasks...)
	return job
}

func TestJobsOfVersion1AreFoundAndRead(t *testing.T) {
	l := newLab(t, fated(stuck), inV1Namespace)
	l.restoreV1("training", exited("75"))
	l.restoreV1("wells", exited("172"), exited("170"))
	l.restoreV1("withdrawn")
	require.Len(t, l.list(executor.Filter{}), 3)

	id := l.submit(v1Training)
	s := l.status(id)
	s.Message = ""
	require.Equal(t, executor.Status{
		ID: id, Key: v1Training.Key, Name: v1Training.Name, Labels: v1Training.Labels,
		NativeIDs: []string{"muster-ku53hbsjokujahp3m5vesqsw2-a51146d38077ff99"},
		Resources: resources.Request{Nodes: 1, PPN: 4, Ranks: 1, Memory: 12 * gib, GPU: gpus(1, "nvidia-l4"), Walltime: 3 * time.Hour},
		State:     executor.Failed, Cause: executor.TimedOut, ExitCode: -1, MachineType: "g2-standard-4", GPUType: "nvidia-l4",
		Submitted: created, Started: minute(2), Ended: minute(3),
	}, s)
	for code, own := range map[string]int{"173": 125, "174": 126, "175": 127, "176": 176} {
		l.restoreV1("training", exited(code))
		require.Equal(t, own, l.reopened(inV1Namespace).is(id, executor.Failed, executor.Exited).ExitCode)
	}

	id = l.submit(v1Wells)
	l.is(id.Task(7), executor.Failed, executor.OutOfMemory)
	l.is(id.Task(95), executor.Failed, executor.NotStarted)
	l.is(l.submit(v1Withdrawn), executor.Canceled, "")
	require.Zero(t, l.server.Calls("CreateJob"))
}

// An older program must find and read what this one submits.
func TestJobsAreStillWrittenAsVersion1(t *testing.T) {
	l := newLab(t, fated(stuck), inV1Namespace)
	for name, job := range map[string]executor.Job{"training": v1Training, "wells": v1Wells} {
		now := l.stored(l.submit(job))
		then := l.restoreV1(name)
		require.Equal(t, then.GetName(), now.GetName())
		require.Equal(t, then.GetLabels(), now.GetLabels())
		require.Equal(t, recordIn(then), recordIn(now))
	}
}

func recordIn(job *batchpb.Job) string {
	return specOf(job).GetEnvironment().GetVariables()["MUSTER_BATCH_RECORD"]
}

func TestAJobInAnotherFormatIsNeverGuessedAt(t *testing.T) {
	l := newLab(t, fated(stuck))
	healthy := l.submit(plain)
	for text, want := range map[string]string{"2.e30": "use a newer muster", "1.???": "damaged", "": "not submitted by muster"} {
		id := l.submit(keyed(want))
		l.restage(id, func(job *batchpb.Job) { specOf(job).Environment.Variables["MUSTER_BATCH_RECORD"] = text })
		statuses, err := l.ex.Status(l.ctx, id, healthy)
		require.ErrorContains(t, err, want)
		require.Equal(t, []executor.State{"", executor.Pending}, []executor.State{statuses[0].State, statuses[1].State})
		_, err = l.ex.Submit(l.ctx, keyed(want))
		require.ErrorContains(t, err, want)

		require.ErrorIs(t, l.ex.Forget(l.ctx, id), executor.ErrWrongState)
		require.NoError(t, l.ex.Cancel(l.ctx, id))
		require.Equal(t, batchpb.JobStatus_CANCELLATION_IN_PROGRESS, l.stored(id).GetStatus().GetState())
		l.restage(id, func(job *batchpb.Job) { job.Status.State = batchpb.JobStatus_CANCELLED })
		require.NoError(t, l.ex.Forget(l.ctx, id))
	}
}

func (l *lab) editRecord(id executor.ID, version string, edit *strings.Replacer) {
	l.restage(id, func(job *batchpb.Job) {
		data, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(recordIn(job), "1."))
		require.NoError(l, err)
		specOf(job).Environment.Variables["MUSTER_BATCH_RECORD"] = version + "." + base64.RawURLEncoding.EncodeToString([]byte(edit.Replace(string(data))))
	})
}

func TestALaterFieldIsPassedOver(t *testing.T) {
	l := newLab(t, fated(stuck))
	request := resources.Request{
		Nodes: 2, PPN: 4, Ranks: 2, Memory: 12 * gib, Disk: gib, Mode: resources.Exclusive, Walltime: 90 * time.Minute,
		GPU: resources.GPU{Count: 1, Type: "nvidia-l4", Mode: resources.Shared},
	}
	id := l.stage(needing(request), begun(succeeded))
	l.editRecord(id, "1", strings.NewReplacer("{", `{"Later":[1],`))
	require.Equal(t, request, l.is(id, executor.Succeeded, "").Resources)
}

// Such a job may own things, in a bucket for one, that only a newer release knows to remove.
func TestAJobThatNeedsANewerReleaseIsNotForgotten(t *testing.T) {
	l := newLab(t, fated(stuck))
	for _, version := range []string{"1", "2"} {
		id := l.stage(plain, begun(succeeded))
		l.editRecord(id, version, strings.NewReplacer(`"Fingerprint":`, `"Needs":["files"],"Fingerprint":7,"Was":`))
		_, err := l.ex.Status(l.ctx, id)
		require.ErrorContains(t, err, `uses ["files"], which this program does not know: use a newer muster`)
		require.ErrorContains(t, l.ex.Forget(l.ctx, id), "use a newer muster")
	}
	require.Zero(t, l.server.Calls("DeleteJob"))
}
