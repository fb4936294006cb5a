//go:build unix

package slurm_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/metrics"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/testing/sshlab"
)

// BenchmarkTransfer reports the times of sending, sending again and fetching, as ratios to tar piped through ssh.
func BenchmarkTransfer(b *testing.B) {
	for name, shape := range map[string]struct{ files, size int64 }{"large": {1, 2 << 30}, "small": {10_000, 2 << 10}} {
		b.Run(name, func(b *testing.B) {
			r, here := ownRig(b), b.TempDir()
			login := sshlab.Start(b, sshlab.Options{Session: exports(r.lab.Env())})
			r.opts.SSH, r.opts.Env = sshlab.Destination, login.Env(b)
			ssh := "ssh -F " + shell.Quote(login.Config(b)) + " " + sshlab.Destination
			sh := func(line string) {
				out, err := exec.CommandContext(b.Context(), "sh", "-c", "cd "+here+" && "+line).CombinedOutput()
				require.NoError(b, err, "%s", out)
			}
			sh("mkdir in")
			for i := range shape.files {
				randomFile(b, filepath.Join(here, "in", strconv.FormatInt(i, 10)), shape.size)
			}
			plain := native(executor.Job{Command: []string{"true"}}, "--hold")
			job := plain
			job.Inputs = []executor.File{{Path: "in", Location: filepath.Join(here, "in")}}
			maker := executor.Job{Command: []string{"cp", "-R", here + "/in", "out"}, Outputs: []executor.File{{Path: "out", Location: here + "/back"}}}
			made := r.ends(r.submit(maker), success).ID

			var up, down, send, again, fetch float64
			for b.Loop() {
				sh("mkdir far copy")
				up += timed(func() { sh("tar -cf - in | " + ssh + " tar -xf - -C " + here + "/far") })
				down += timed(func() { sh(ssh + " tar -cf - -C " + here + "/far in | tar -xf - -C copy") })
				sh("rm -r far copy")
				r.restart()
				r.submit(plain)
				submit := timed(func() { r.submit(plain) })
				var ids [2]executor.ID
				send += timed(func() { ids[0] = r.submit(job) }) - submit
				again += timed(func() { ids[1] = r.submit(job) }) - submit
				require.NoError(b, r.ex().Cancel(r.ctx(), ids[:]...))
				require.NoError(b, r.ex().Forget(r.ctx(), ids[:]...))
				r.restart()
				r.wait(made)
				fetch += timed(func() { require.NoError(b, executor.Fetch(r.ctx(), r.ex(), maker, made)) })
				sh("rm -r back")
			}
			memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
			metrics.Read(memory)
			for unit, value := range map[string]float64{
				"tar-s": up / float64(b.N), "send/tar": send / up, "again/tar": again / up, "fetch/tar": fetch / down,
				"MB-mapped": float64(memory[0].Value.Uint64()) / 1e6,
			} {
				b.ReportMetric(value, unit)
			}
		})
	}
}

// BenchmarkPackWithFiles compares 1536 packed tasks that each have an input and an output with the same tasks without.
func BenchmarkPackWithFiles(b *testing.B) {
	for _, where := range []string{"near", "far"} {
		b.Run(where, func(b *testing.B) {
			r, here := ownRig(b), b.TempDir()
			if where == "far" {
				r.opts.SSH, r.opts.Env = sshlab.Destination, sshlab.Start(b, sshlab.Options{Session: exports(r.lab.Env())}).Env(b)
			}
			var with, without float64
			for b.Loop() {
				bare := executor.Job{Command: []string{"sh", "-c", `cat "$0" >"$1"`}, Pack: executor.Pack{Allocations: 2, Slots: 4}}
				staged := bare
				require.NoError(b, os.RemoveAll(here+"/out"))
				for i := range 1536 {
					in := randomFile(b, fmt.Sprint(here, "/", i), 100)
					bare.Tasks = append(bare.Tasks, executor.Task{Args: []string{in, in + ".out"}})
					staged.Tasks = append(staged.Tasks, executor.Task{
						Args:   []string{"in", "out"},
						Inputs: []executor.File{{Path: "in", Location: in}}, Outputs: []executor.File{{Path: "out", Location: fmt.Sprint(here, "/out/", i)}},
					})
				}
				run := func(job executor.Job) float64 {
					return timed(func() {
						_, err := executor.Run(r.ctx(), r.ex(), job)
						require.NoError(b, err)
					})
				}
				without, with = without+run(bare), with+run(staged)
			}
			b.ReportMetric(without/float64(b.N), "without-s")
			b.ReportMetric(with/without, "with/without")
		})
	}
}
