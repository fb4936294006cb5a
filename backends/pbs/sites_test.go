package pbs_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/pbs"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/pbslab"
	"github.com/muster/muster/resources"
)

// These tests imitate, on the stand-in, the rules that large sites state in their documents.

func onPro(t *testing.T, change func(*site), test func(*site)) {
	t.Parallel()
	s := &site{T: t, dir: t.TempDir(), patience: 2 * time.Minute, lab: pbslab.Start(t, pbslab.Options{Dialect: pbslab.Pro})}
	s.opts = pbs.Options{Env: s.lab.Env(), Poll: 200 * time.Millisecond, RecordGrace: time.Second}
	change(s)
	s.run(test)
}

// inFront puts a script in front of the lab's commands. In it, $real is the command that it stands for.
func (s *site) inFront(script string, programs ...string) {
	_, path, _ := strings.Cut(s.lab.Env()[slices.IndexFunc(s.lab.Env(), func(e string) bool { return strings.HasPrefix(e, "PATH=") })], "=")
	bin := s.TempDir()
	for _, program := range programs {
		text := fmt.Sprintf("#!/bin/sh\nreal=%s/%s\n%s\n", filepath.SplitList(path)[0], program, script)
		require.NoError(s, os.WriteFile(filepath.Join(bin, program), []byte(text), 0o700))
	}
	s.opts.Env = append(s.opts.Env, "PATH="+bin+":"+path)
}

func (s *site) runs(job executor.Job) executor.Status {
	s.Helper()
	status, err := executor.Run(s.Context(), s.ex, job)
	require.NoError(s, err)
	return status
}

func TestSiteLikeGadi(t *testing.T) {
	onPro(t, func(s *site) {
		s.opts.NoSelect = true
		s.inFront(`case "$*" in *select=* | *place=*) echo "qsub: no select here" >&2; exit 32 ;; esac; exec "$real" "$@"`, "qsub")
	}, func(s *site) {
		job := executor.Job{Command: []string{"true"}, Resources: resources.Request{PPN: 2, Memory: resources.GiB}}
		s.runs(job)
		job.Resources.Nodes = 2
		plan, err := s.ex.Plan(s.Context(), job)
		require.NoError(s, err)
		assert.Contains(s, plan.Native, "-l ncpus=4 -l mem=2gb")
	})
}

func TestSiteLikePolaris(t *testing.T) {
	onPro(t, func(s *site) {
		s.opts.Site.Native, s.opts.Site.Queue = []string{"-P", "science"}, "prod"
		s.inFront(`case "$*" in
			'-Q -f') "$real" "$@"; printf 'Queue: prod\n    queue_type = Route\n    route_destinations = brief\n\n'
				printf 'Queue: brief\n    from_route_only = True\n    max_queued = [u:PBS_GENERIC=10]\n\n'
				printf 'Queue: staff\n    acl_user_enable = True\n    acl_users = somebody@*\n\n' ;;
			*) exec "$real" "$@" ;;
			esac`, "qstat")
	}, func(s *site) {
		job := executor.Job{Command: []string{"true"}, Tasks: make([]executor.Task, 30), Resources: resources.Request{Nodes: 2}}
		plan, err := s.ex.Plan(s.Context(), job)
		require.NoError(s, err)
		assert.Contains(s, plan.Native, "-J 0-1 ")
		assert.Contains(s, plan.Native, "-P science")
		assert.Contains(s, fmt.Sprint(plan.Notes), "only 10 of its 30 jobs are queued at once")
		for queue, words := range map[string]string{"brief": "only from a routing queue", "staff": "acl_users"} {
			job.Queue = queue
			_, err = s.ex.Plan(s.Context(), job)
			assert.ErrorContains(s, err, words)
		}
	})
}

func TestSiteLikeDerecho(t *testing.T) {
	onPro(t, func(s *site) {
		s.inFront(`[ -z "$QSCACHE_BYPASS" ] || { echo x >>"$0.probes"; exec "$real" "$@"; }
			case "$*" in *' -u '*) ;; -f\ [0-9]*) echo "qstat: Unknown Job Id $2"; exit 153 ;; *) exec "$real" "$@" ;; esac`, "qstat")
	}, func(s *site) {
		bin := filepath.SplitList(strings.TrimPrefix(s.opts.Env[len(s.opts.Env)-1], "PATH="))[0]
		id, err := s.ex.Submit(s.Context(), executor.Job{Command: []string{"true"}, Native: map[string][]string{"pbspro": {"-h"}}})
		require.NoError(s, err)
		require.Eventually(s, func() bool {
			statuses, err := s.ex.Status(s.Context(), id)
			probes, _ := os.ReadFile(filepath.Join(bin, "qstat.probes"))
			return !assert.NoError(s, err) || !assert.Equal(s, executor.Pending, statuses[0].State) || len(probes) > 30
		}, s.patience, 100*time.Millisecond)
	})
}

func TestQueueAtAnotherServer(t *testing.T) {
	var other *pbslab.Lab
	onPro(t, func(s *site) {
		other = pbslab.Start(t, pbslab.Options{Dialect: pbslab.Pro})
		path := other.Env()[slices.IndexFunc(other.Env(), func(e string) bool { return strings.HasPrefix(e, "PATH=") })]
		s.inFront(`[ "$PBS_SERVER" != other ] || real=`+filepath.SplitList(path[len("PATH="):])[0]+`/${0##*/}; exec "$real" "$@"`, "qsub", "qstat", "qdel")
	}, func(s *site) {
		job := executor.Job{Command: []string{"true"}, Queue: "workq@other"}
		assert.Contains(s, s.runs(job).NativeIDs[0], ";other")
		job.Native = map[string][]string{"pbspro": {"-h"}}
		id, err := s.ex.Submit(s.Context(), job)
		require.NoError(s, err)

		require.NoError(s, s.ex.Close())
		s.open()
		require.Eventually(s, func() bool {
			statuses, _ := s.ex.Status(s.Context(), id)
			return statuses[0].Cause == executor.Held
		}, s.patience, 100*time.Millisecond)
		require.NoError(s, s.ex.Cancel(s.Context(), id))
		assert.Empty(s, other.Live())
		assert.Zero(s, s.lab.Calls("qsub"))
	})
}

func TestScriptReachesTheServerAsWritten(t *testing.T) {
	onStandIns(t, pbslab.Options{}, func(s *site) {
		d, header, want := pbs.Torque, "-l procs=3 -t 3,5,7", "-t 3,5,7 "
		if s.lab.Dialect() == pbslab.Pro {
			d, header, want = pbs.Pro, "-l select=1:ncpus=2+1:ncpus=1 -J 3-7:2", "-J 3-7:2 "
		}
		job, err := pbs.ParseScript(d, "#PBS -N fit -j oe "+header+"\necho $PBS_JOBNAME ${PBS_JOBID%%.*}\n")
		require.NoError(s, err)
		plan, err := s.ex.Plan(s.Context(), job)
		require.NoError(s, err)
		command, _, _ := strings.Cut(strings.ReplaceAll(plan.Native, "'", ""), "\n")
		assert.Contains(s, command, want)
		assert.True(s, strings.HasSuffix(command, strings.Join(strings.Fields(header)[:2], " ")+" -N fit"), command)

		job, err = pbs.ParseScript(d, "#PBS -N fit -j oe "+want+"\necho ${PBS_JOBID%%.*}\n")
		require.NoError(s, err)
		job.Dir = s.dir
		status := s.runs(job)
		assert.Regexp(s, `^\d+\[5\]\n$`, s.logs(status.ID.Task(1)))
		files, err := filepath.Glob(filepath.Join(s.dir, "fit.o*"))
		require.NoError(s, err)
		assert.Len(s, files, 3)
	})
}
