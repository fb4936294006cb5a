package googlebatch_test

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/backends/googlebatch"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/summary"
	"github.com/muster/muster/internal/testing/batchtest"
	"github.com/muster/muster/internal/transfer"
	"github.com/muster/muster/resources"
)

// bucketLab is a lab with a WorkBucket, and a directory for the caller's files.
type bucketLab struct {
	*lab
	storage *batchtest.Storage
	here    string
}

func newBucketLab(t *testing.T, config batchtest.Config) bucketLab {
	t.Helper()
	if config.Fate == nil {
		needProcesses(t)
		batchtest.NeedMounts(t)
	}
	l := newLab(t, config)
	return bucketLab{l, l.server.Storage(workBucket), t.TempDir()}.reopened()
}

func (l bucketLab) reopened(changes ...func(*googlebatch.Options)) bucketLab {
	l.lab = l.lab.reopened(append([]func(*googlebatch.Options){func(o *googlebatch.Options) {
		o.WorkBucket, o.StorageClientOptions = "gs://"+workBucket+"/team/", l.storage.ClientOptions()
	}}, changes...)...)
	return l
}

func (l bucketLab) path(name string) string { return filepath.Join(l.here, name) }

func (l bucketLab) write(name, text string) string {
	l.Helper()
	require.NoError(l, os.MkdirAll(filepath.Dir(l.path(name)), 0o700))
	require.NoError(l, os.WriteFile(l.path(name), []byte(text), 0o644))
	return l.path(name)
}

func (l bucketLab) holds(name, want string) {
	l.Helper()
	data, err := os.ReadFile(l.path(name))
	require.NoError(l, err)
	require.True(l, string(data) == want, "%s holds %.100q", name, data)
}

// stored returns the names in the WorkBucket that contain a word.
func (l bucketLab) stored(word string) (names []string) {
	for name := range l.storage.Objects(workBucket, "") {
		if strings.Contains(name, word) {
			names = append(names, name)
		}
	}
	return names
}

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return string(data)
}

// reading returns a job with one input and, unless to is empty, one output.
func reading(line, from, to string) executor.Job {
	job := shell(line)
	job.Inputs = []executor.File{{Path: "in", Location: from}}
	if to != "" {
		job.Outputs = []executor.File{{Path: "out", Location: to}}
	}
	return job
}

func TestEachContentIsSentOnceAndGoesWithItsLastUser(t *testing.T) {
	l := newBucketLab(t, batchtest.Config{})
	const size = 9 << 20 // more than one request takes
	data := noise(size)
	sources, ids := []string{l.write("first", data), l.write("twin", data)}, make([]executor.ID, 3)
	var runs errgroup.Group
	for i := range ids {
		runs.Go(func() error {
			s, err := executor.Run(l.ctx, l.ex, reading("cp in out", sources[i%2], l.path(strconv.Itoa(i))))
			ids[i] = s.ID
			return err
		})
	}
	require.NoError(t, runs.Wait())
	l.holds("2", data)

	other := l.reopened()
	last := other.submit(reading("wc -c <in", sources[0], ""))
	require.InDelta(t, size, l.storage.Received(), size/10)
	require.NoError(t, l.ex.Forget(l.ctx, ids...))
	require.Len(t, l.stored("/inputs/"), 1)
	other.succeeds(last)
	require.NoError(t, other.ex.Forget(l.ctx, last))
	require.Empty(t, l.stored(""))

	_, err := executor.Run(l.ctx, l.ex, reading("cp in out", l.write("first", "changed"), l.path("again")))
	require.NoError(t, err)
	l.holds("again", "changed")
}

func TestAContentThatGetsAUserWhileItsLastIsForgottenStays(t *testing.T) {
	l := newBucketLab(t, fated(succeeding))
	job, other := reading("true", l.write("in", "data"), ""), l.reopened()
	id := l.submit(job)
	l.succeeds(id)
	// The first deletion is that of the user, and the second that of the content, which has just been found unused.
	var err error
	l.server.Inject(batchtest.Fault{Method: "objects.delete", Times: 1})
	l.server.Inject(batchtest.Fault{Method: "objects.delete", Times: 1, Then: func() { _, err = other.ex.Submit(l.ctx, job) }})
	require.NoError(t, l.ex.Forget(l.ctx, id))
	require.NoError(t, err)
	require.Len(t, l.stored("/users/"), 1)
	require.Len(t, l.stored("/inputs/"), 1)
}

func TestWhatWasFetchedIsNotSentBack(t *testing.T) {
	l := newBucketLab(t, batchtest.Config{})
	maker := shell("mkdir -p deep/out; head -c 1000000 /dev/urandom >deep/out/data")
	maker.Outputs = []executor.File{{Path: "deep/out", Location: l.path("made")}}
	made, err := executor.Run(l.ctx, l.ex, maker)
	require.NoError(t, err)
	user := reading("cp in/data out", l.path("made"), l.path("copy"))
	id := l.submit(user)
	require.Less(t, l.storage.Received(), int64(100_000))
	require.NoError(t, l.ex.Forget(l.ctx, made.ID))
	l.succeeds(id)

	other := l.reopened()
	_, err = executor.Run(l.ctx, other.ex, user)
	require.NoError(t, err)
	require.Less(t, l.storage.Received(), int64(100_000))
	data, err := os.ReadFile(l.path("made/data"))
	require.NoError(t, err)
	l.holds("copy", string(data))
}

func TestAJobReadsAndWritesBucketsItself(t *testing.T) {
	l := newBucketLab(t, batchtest.Config{})
	l.server.Storage("data")
	for name, text := range map[string]string{"raw/a b": "one ", "raw/c": "two", "done/mine": "kept", "sum": "good"} {
		l.storage.Put("data", name, []byte(text))
	}
	job := func(ending string) executor.Job {
		job := shell(`set -e; mkdir dir; cat in/* >out; cp one dir/copy; ! touch in/new; ` + ending)
		job.Inputs = []executor.File{
			{Path: "in", Location: "gs://data/raw/"}, {Path: "one", Location: "gs://data/raw/a b"}, {Path: "no", Location: "gs://data/no", Optional: true},
		}
		job.Outputs = []executor.File{{Path: "out", Location: "gs://data/sum"}, {Path: "dir", Location: "gs://data/done"}}
		return job
	}
	l.ends(l.submit(job("exit 3")), executor.Failed, executor.Exited)
	l.ends(l.submit(job("rm -r dir")), executor.Failed, executor.MissingOutput)
	require.Equal(t, "good", string(l.storage.Objects("data", "")["sum"]))

	_, err := executor.Run(l.ctx, l.ex, job(""))
	require.NoError(t, err)
	require.Equal(t, "one two", string(l.storage.Objects("data", "")["sum"]))
	require.Equal(t, map[string][]byte{"done/mine": []byte("kept"), "done/copy": []byte("one ")}, l.storage.Objects("data", "done/"))
	require.Empty(t, l.stored("/inputs/"))

	s := l.ends(l.submit(reading("true", "gs://data/absent", "")), executor.Failed, executor.NotStarted)
	require.Contains(t, s.Message, "the input in is missing")
	s = l.ends(l.submit(reading("cp in out", "gs://data/sum", "gs://data/sum/below")), executor.Failed, executor.MissingOutput)
	require.Contains(t, s.Message, "the output out could not be written to its Location")
}

func TestACopyThatFailsIsNoSuccess(t *testing.T) {
	l := newBucketLab(t, batchtest.Config{})
	// A directory in the place of the archive stands in for a bucket that refuses it.
	job := reading("cp in out; mkdir /mnt/disks/muster-work/out.0."+transfer.Tag("out"), l.write("in", "data"), l.path("out"))
	s := l.ends(l.submit(job), executor.Failed, executor.MissingOutput)
	require.Contains(t, s.Message, "the output out could not be kept")
	require.Zero(t, s.ExitCode)

	job.Command[2] = "cp in out; exit 177"
	id := l.submit(job)
	require.Equal(t, 176, l.ends(id, executor.Failed, executor.Exited).ExitCode)
	require.Equal(t, "muster: the command exited with 177\n", l.logs(id, executor.LogOptions{Stderr: true}))
}

func TestFetchChecksWhatItBrings(t *testing.T) {
	l := newBucketLab(t, batchtest.Config{})
	job := reading("cp in out", l.write("in", "precious"), l.write("out", "from before"))
	id := l.submit(job)
	l.succeeds(id)
	name := l.stored("/out.0.")[0]
	kept := string(l.storage.Objects(workBucket, name)[name])
	for want, damaged := range map[string]string{
		"not what the job left": strings.Replace(kept, "precious", "tampered", 1), "EOF": kept[:strings.Index(kept, "precious")+4], "purged": "",
	} {
		l.storage.Put(workBucket, name, []byte(damaged))
		require.ErrorContains(t, executor.Fetch(l.ctx, l.ex, job, id), want)
		l.holds("out", "from before")
	}
	l.storage.Put(workBucket, name, []byte(kept))
	l.server.Inject(batchtest.Fault{Method: "objects.get", Err: status.Error(codes.Unavailable, "down")})
	require.ErrorIs(t, executor.Fetch(l.ctx, l.ex, job, id), executor.ErrUnavailable)
	l.server.Heal()
	// The job says where its files are, so a program without the option finds them too.
	require.NoError(t, executor.Fetch(l.ctx, l.reopened(func(o *googlebatch.Options) { o.WorkBucket = "" }).ex, job, id))
	l.holds("out", "precious")
}

func TestFilesInAContainer(t *testing.T) {
	image := batchtest.Busybox(t, strings.Fields(needed+" sh chmod cp find ln mkdir mv sha256sum tar tr wc")...)
	l := newBucketLab(t, batchtest.Config{Images: map[string]batchtest.Image{"tools:1": image}})
	l.server.Storage("data")
	l.storage.Put("data", "far", []byte("far "))
	require.NoError(t, os.Chmod(l.write("tools/join", "#!/bin/sh\ncat far own"), 0o755))
	job := shell(`tools/join >out; [ "$MUSTER_TASK" = 0 ] || { mkdir dir; cp out dir; }; printf 'no newline'`)
	job.Image, job.Pack = "tools:1", executor.Pack{Slots: 2}
	job.Inputs = []executor.File{{Path: "tools", Location: l.path("tools")}, {Path: "far", Location: "gs://data/far"}}
	for _, name := range []string{"a", "b"} {
		job.Tasks = append(job.Tasks, executor.Task{
			Inputs:  []executor.File{{Path: "own", Location: l.write(name, name)}},
			Outputs: []executor.File{{Path: "out", Location: l.path(name + ".out")}, {Path: "dir", Location: "gs://data/" + name}},
		})
	}
	id := l.submit(job)
	require.Equal(t, executor.Counts{Succeeded: 1, Failed: 1}, l.ends(id, executor.Failed, executor.MissingOutput).Tasks)
	require.Contains(t, l.status(id.Task(0)).Message, "the output dir is missing")
	require.NoError(t, executor.Fetch(l.ctx, l.ex, job, id))
	l.holds("a.out", "far a")
	l.holds("b.out", "far b")
	require.Equal(t, "far b", string(l.storage.Objects("data", "")["b/out"]))
	require.Equal(t, "no newline", l.logs(id.Task(1), executor.LogOptions{}))
	require.Empty(t, l.logs(id.Task(1), executor.LogOptions{Stderr: true}))
}

func TestTheFilesOfManyTasksStayOutOfTheJob(t *testing.T) {
	l := newBucketLab(t, fated(succeeding))
	job := shell("true")
	for i := range 250 {
		job.Tasks = append(job.Tasks, executor.Task{Inputs: []executor.File{{Path: "in", Location: l.write(strconv.Itoa(i), strconv.Itoa(i%5))}}})
	}
	l.submit(job)
	require.Empty(t, groupOf(l.server.Requests()[0].GetJob()).GetTaskEnvironments())
	require.Len(t, l.stored("/inputs/"), 5)
	require.Len(t, l.stored("/files."), 3)
}

func TestASubmitThatFailsLeavesNothing(t *testing.T) {
	l := newBucketLab(t, fated(succeeding))
	job := reading("true", l.write("in", "data"), "")
	job.Key = "k"
	for method, want := range map[string]string{"objects.patch": "roles/storage.objectUser", "CreateJob": "roles/batch.jobsEditor"} {
		l.server.Inject(batchtest.Fault{Method: method, Times: 1, Err: status.Error(codes.PermissionDenied, "no")})
		_, err := l.ex.Submit(l.ctx, job)
		require.ErrorContains(t, err, want)
		require.Empty(t, l.stored(""))
	}
	_, err := l.reopened(func(o *googlebatch.Options) { o.WorkBucket = "absent" }).ex.Submit(l.ctx, job)
	require.ErrorContains(t, err, "there is no bucket gs://absent")
	require.Empty(t, l.list(executor.Filter{}))
}

func TestASubmitThatIsCutShortIsCompletedAndCleanedUp(t *testing.T) {
	l := newBucketLab(t, fated(succeeding))
	job, down := reading("true", l.write("in", "data"), ""), status.Error(codes.Unavailable, "down")
	job.Key = "k"
	l.server.Inject(batchtest.Fault{Method: "CreateJob", Err: down})
	_, err := l.ex.Submit(l.ctx, job)
	require.ErrorIs(t, err, executor.ErrUnavailable)
	require.Len(t, l.stored("/users/"), 1, "the job may yet arrive, and each try is the same run")
	l.server.Heal()

	restarted := l.reopened()
	l.server.Inject(batchtest.Fault{Method: "objects.insert", Times: 2, Err: down})
	id := restarted.submit(job)
	restarted.succeeds(id)
	l.server.Inject(batchtest.Fault{Method: "objects.delete", Err: status.Error(codes.PermissionDenied, "no")})
	require.Error(t, restarted.ex.Forget(l.ctx, id))
	restarted.succeeds(id)
	l.server.Heal()
	require.NoError(t, restarted.ex.Forget(l.ctx, id))
	require.Empty(t, l.stored(""))
}

func TestFilesThatCannotWorkAreRefusedByName(t *testing.T) {
	l := newBucketLab(t, fated(stuck))
	job := reading("true", l.write("in", ""), "")
	without := l.lab.reopened()
	require.ErrorContains(t, without.refuses(job, resources.ErrUnsupported, "Inputs"), "WorkBucket")
	_ = without.refuses(executor.Job{Command: job.Command, Tasks: []executor.Task{{}, {Outputs: job.Inputs}}}, resources.ErrUnsupported, "Tasks[1].Outputs")

	nodes, bare := job, job
	nodes.Resources.Nodes = 2
	bare.Image, bare.Native = "debian:12", native("--no-shell")
	_ = l.refuses(nodes, resources.ErrUnsupported, "Inputs")
	_ = l.refuses(bare, resources.ErrUnsupported, "Inputs")
	_ = l.refuses(reading("true", "gs://No/name", ""), resources.ErrInvalid, "Inputs[0].Location")
	_ = l.refuses(reading("true", "gs://data/../other", ""), resources.ErrInvalid, "Inputs[0].Location")
	_ = l.refuses(reading("true", l.path("absent"), ""), resources.ErrInvalid, "Inputs[0]")
	l.plan(reading("true", l.path("in"), "gs://data/out"))

	for _, bucket := range []string{"gs://A", "work/a b", "work/../x", "work"} {
		opts := optionsFor(l.server)
		if opts.WorkBucket = bucket; bucket != "work" {
			opts.StorageClientOptions = l.storage.ClientOptions()
		}
		_, err := googlebatch.New(opts)
		refusal, ok := errors.AsType[*resources.Error](err)
		require.True(t, ok, bucket)
		require.Equal(t, "Options.WorkBucket", refusal.Field)
	}
}

func TestLogsFromAWorkBucketAreExactAndCostNoQuota(t *testing.T) {
	l := newBucketLab(t, batchtest.Config{})
	id := l.submit(shell(`printf '{"b":1, "a":2}\n\0\377'; echo one >/dev/stderr; rm -rf "${MUSTER_HOSTFILE%/*}"; printf two >/dev/stderr
		setsid sleep 600 & printf end`))
	require.NotZero(t, l.succeeds(id).Started)
	require.Equal(t, "{\"b\":1, \"a\":2}\n\x00\xffend", l.logs(id, executor.LogOptions{}))
	require.Equal(t, "\xffend", l.logs(id, executor.LogOptions{Offset: -4}))
	require.Equal(t, "one\ntwo", l.logs(id, executor.LogOptions{Stderr: true}))
	require.Zero(t, l.server.Calls("ListLogEntries"))

	job := shell("true")
	job.Image = "absent:1"
	id = l.submit(job)
	l.ends(id, executor.Failed, executor.NotStarted)
	require.Contains(t, l.logs(id, executor.LogOptions{Stderr: true}), "manifest for absent:1 not found", "only Cloud Logging has this")
}

func TestASummaryNamesTheCommandAndTheOutputs(t *testing.T) {
	l := newBucketLab(t, fated(stuck))
	job := executor.Job{Command: []string{"echo", "a b"}, Dir: "/tmp"}
	s, err := summary.Of(l.ctx, l.ex, l.lab.reopened().submit(job))
	require.NoError(t, err)
	require.Equal(t, summary.Summary{Command: "echo 'a b'", Dir: "/tmp"}, s)

	s, err = summary.Of(l.ctx, l.ex, l.submit(executor.Job{Command: job.Command, Image: "bare:1", Native: native("--no-shell")}))
	require.NoError(t, err)
	require.Equal(t, "echo 'a b'", s.Command)

	job.Tasks, job.Only = []executor.Task{{}, {Args: []string{"x"}, Outputs: []executor.File{{Path: "out", Location: l.path("out")}}}}, []int{1}
	s, err = summary.Of(l.ctx, l.ex, l.submit(job).Task(1))
	require.NoError(t, err)
	require.Equal(t, "x", s.Arguments)
	require.Equal(t, []transfer.Output{{Task: 1, Path: "out", Location: l.path("out")}}, s.Outputs)
}
