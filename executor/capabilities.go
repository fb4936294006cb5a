package executor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/resources"
)

// unsupported refuses every field that is set and that the backend has not declared.
func (p *problems) unsupported(job Job, caps Capabilities) {
	r := job.Resources
	p.need(job.InheritEnv, caps.InheritEnv, caps, "InheritEnv", "cannot pass on the submitter's environment")
	p.need(job.Stdout != "", caps.OutputFiles, caps, "Stdout", "cannot write output to a file")
	p.need(job.Stderr != "", caps.OutputFiles, caps, "Stderr", "cannot write output to a file")
	p.need(job.Queue != "", caps.Queue, caps, "Queue", "has no queues")
	p.need(job.Account != "", caps.Account, caps, "Account", "has no accounts")
	p.need(job.QOS != "", caps.QOS, caps, "QOS", "has no qualities of service")
	p.need(r.Nodes > 1, caps.MultiNode, caps, "Nodes", "runs a job on one node")
	p.need(r.Ranks > 1, caps.Ranks, caps, "Ranks", "has no ranks")
	p.need(r.Disk != 0, caps.Disk, caps, "Disk", "cannot provide scratch space")
	p.need(r.GPU != resources.GPU{}, caps.GPU, caps, "GPU", "has no GPUs")
	p.need(len(r.Features) > 0, caps.Features, caps, "Features", "has no node features")
	chooses := caps.ChoosesGPUs || !caps.FitsItself
	p.need(strings.Contains(r.GPU.Type, "|"), chooses, caps, "GPU.Type", "takes only one model")
	p.need(r.GPU.Memory != 0, chooses, caps, "GPU.Memory", "cannot choose GPUs by their memory")
	p.need(len(job.AvoidNodes) > 0, caps.AvoidNodes, caps, "AvoidNodes", "cannot keep a job off a node")
	p.need(job.EachRank, caps.EachRank, caps, "EachRank", "cannot start a copy per rank")
	p.need(job.Image != "", caps.Image, caps, "Image", "cannot run containers")
	for i, m := range job.Mounts[:min(len(job.Mounts), maxListLength)] {
		field, bucket := fmt.Sprintf("Mounts[%d].Source", i), strings.HasPrefix(m.Source, bucketScheme)
		p.need(bucket, caps.BucketMounts, caps, field, "cannot mount a gs:// bucket")
		p.need(!bucket, caps.PathMounts, caps, field, "cannot mount a path")
	}
	p.need(job.Tasks != nil, caps.Tasks, caps, "Tasks", "cannot run tasks")
	p.need(len(job.After) > 0, caps.After, caps, "After", "cannot hold one job for another")
	p.need(job.Resume != Resume{}, caps.Resume, caps, "Resume", "cannot start a job again")
	p.need(job.Grace != 0, caps.Grace, caps, "Grace", "cannot set the time between SIGTERM and SIGKILL")
	if w := job.Written; w.Inexact != "" && !slices.Contains(caps.NativeKeys, w.Scheduler) {
		p.add(refusal.Unsupported("Resources", fmt.Sprintf("the %s backend cannot take what was written for %s", caps.Name, w.Scheduler), w.Inexact))
	}
	for _, key := range caps.NativeKeys {
		p.need(len(job.Native[key]) > 0, caps.Native, caps, nativeField(key), "takes no native options")
	}
}

func (p *problems) need(used, supported bool, caps Capabilities, field, lack string) {
	if used && !supported {
		p.add(refusal.Unsupported(field, fmt.Sprintf("the %s backend %s", caps.Name, lack), "leave it out, or use another backend"))
	}
}

func nativeField(backend string) string { return fmt.Sprintf("Native[%.64q]", backend) }

// knownBackends are the names that are surely no misspelling.
var knownBackends = []string{"local", "slurm", "torque", "pbspro", "googlebatch"}

// native checks the backend's own options, and refuses a key that looks meant for it.
func (p *problems) native(job Job, own []string) {
	if !p.atMost("Native", len(job.Native), maxListLength, "backends", "key the options by the backend's name") {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(job.Native)) {
		field, options := nativeField(key), job.Native[key]
		switch {
		case slices.Contains(own, key):
			if p.atMost(field, len(options), maxListLength, "options", "use fewer") {
				for _, option := range options {
					p.word(field, option, maxTextBytes)
				}
			}
		case key == "pbs":
			p.invalid(field, "the two kinds of PBS take different options", `use "torque" or "pbspro"`)
		case !slices.Contains(knownBackends, key) && len(key) <= maxPathBytes:
			if meant, ok := suggest.Closest(key, own); ok {
				p.invalid(field, "no backend has this name", fmt.Sprintf("did you mean %q?", meant))
			}
		}
	}
}

// foreignNativeNotes names the options that are for other backends, and so do not apply.
func foreignNativeNotes(job Job, caps Capabilities) (notes []string) {
	for _, key := range slices.Sorted(maps.Keys(job.Native)) {
		if !slices.Contains(caps.NativeKeys, key) && len(job.Native[key]) > 0 {
			notes = append(notes, fmt.Sprintf("%s does not apply to the %s backend: %s",
				nativeField(key), caps.Name, strings.Join(job.Native[key], " ")))
		}
	}
	return notes
}
