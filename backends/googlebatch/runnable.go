package googlebatch

import (
	_ "embed"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"cloud.google.com/go/batch/apiv1/batchpb"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/resources"
)

var (
	//go:embed supervise.sh
	superviseScript string
	//go:embed usage.sh
	usageScript string
	//go:embed sample.sh
	sampleScript string
	//go:embed start.sh
	startScript string
	//go:embed bucket.sh
	bucketScript string
)

// driverDir is where the container system mounts the GPU's driver in a container.
const driverDir = "/usr/local/nvidia"

func (d *draft) gpuContainer() bool { return d.job.Image != "" && d.machine.hasGPUs() }

// describeGPUContainer names what only start.sh could have set right.
func (d *draft) describeGPUContainer() {
	if !d.gpuContainer() || d.supervised() {
		return
	}
	if _, set := d.job.Env["LD_LIBRARY_PATH"]; !set {
		// Setting it here would replace the image's own.
		d.note("with no shell, the GPU's driver is found only if the image, or else Env, has %s/lib64 in LD_LIBRARY_PATH", driverDir)
	}
	if len(d.job.Command) == 0 {
		d.note("with a GPU, the service is reported to skip the image's ENTRYPOINT: give it as Command")
	}
}

func (d *draft) checkProcess() {
	if dir := d.job.Dir; dir != "" && !path.IsAbs(dir) {
		d.refuse(unsupported("Dir", suggest.Quote(dir)+" is relative, and a VM does not share the submitter's directory",
			"give an absolute path, such as a mount's Target"))
	}
	if image := d.job.Image; image != "" && (!plainWord.MatchString(image) || strings.HasSuffix(image, ".sif") ||
		strings.ContainsAny(image[:1], "./") || strings.Contains(d.image(), "://")) {
		d.refuse(unsupported("Image", "Google Batch pulls images from registries, and "+suggest.Quote(image)+" names none",
			`give one such as "debian:12" or "us-docker.pkg.dev/project/repository/image:tag"`))
	}
	if d.supervised() {
		d.refuse(launch.Check(d.job))
	} else {
		d.checkWithoutShell()
	}
}

// image drops the scheme that Apptainer's users write.
func (d *draft) image() string { return strings.TrimPrefix(d.job.Image, "docker://") }

func needsShell(field string) error {
	return unsupported(field, "on Google Batch this needs a shell to start the command",
		"set Command or Script, without --no-shell, in an image that has /bin/sh")
}

// checkWithoutShell refuses what only supervise.sh can do.
func (d *draft) checkWithoutShell() {
	job := d.job
	refuse := func(used bool, field string) {
		if used {
			d.refuse(needsShell(field))
		}
	}
	unpassable := func(env map[string]string, overridden map[string]string) bool {
		for name, value := range env {
			if _, both := overridden[name]; both || batchOwns(name) || !utf8.ValidString(value) {
				return true
			}
		}
		return false
	}
	refuse(job.Script != "", "Script")
	refuse(!utf8.ValidString(strings.Join(job.Command, " ")), "Command")
	refuse(job.Dir != "" && !plainWord.MatchString(job.Dir), "Dir")
	refuse(unpassable(job.Env, nil), "Env")
	refuse(slices.ContainsFunc(job.Tasks, func(t executor.Task) bool { return len(t.Args) > 0 || unpassable(t.Env, job.Env) }), "Tasks")
	refuse(d.request.Nodes > 1, "Nodes")
	refuse(d.request.Ranks > 1, "Ranks")
	refuse(job.EachRank, "EachRank")
	refuse(job.Resume != executor.Resume{}, "Resume")
	refuse(job.Grace != 0, "Grace")
	refuse(d.opts.Site.Setup != "", "Site.Setup")
	if job.Dir != "" {
		d.note("with no shell to check it, Docker creates Dir if the image lacks it")
	}
}

func (d *draft) runnables() []*batchpb.Runnable {
	var command *batchpb.Runnable
	if d.job.Image != "" {
		command = &batchpb.Runnable{Executable: &batchpb.Runnable_Container_{Container: d.container()}}
	} else {
		command = scriptRunnable(d.supervisor())
	}
	if d.request.Nodes == 1 {
		return []*batchpb.Runnable{command}
	}
	runnables := []*batchpb.Runnable{barrier("all-up"), command}
	if !d.job.EachRank {
		// It keeps the idle VMs from being removed, and lets them go even if the command fails.
		last := barrier("all-done")
		last.AlwaysRun = true
		runnables = append(runnables, last)
	}
	return runnables
}

func scriptRunnable(text string) *batchpb.Runnable {
	return &batchpb.Runnable{Executable: &batchpb.Runnable_Script_{Script: &batchpb.Runnable_Script{
		Command: &batchpb.Runnable_Script_Text{Text: text},
	}}}
}

func barrier(name string) *batchpb.Runnable {
	return &batchpb.Runnable{Executable: &batchpb.Runnable_Barrier_{Barrier: &batchpb.Runnable_Barrier{Name: name}}}
}

func (d *draft) container() *batchpb.Runnable_Container {
	container := &batchpb.Runnable_Container{ImageUri: d.image(), Volumes: d.containerVolumes()}
	// Docker's own 64 MiB is too little for data loaders and MPI.
	options := []string{fmt.Sprintf("--shm-size=%dm", d.request.Memory/resources.MiB)}
	if d.request.Nodes > 1 {
		options = append(options, "--network=host")
	}
	switch {
	case d.supervised():
		container.Entrypoint, container.Commands = "/bin/sh", []string{"-c", d.word(d.programField(), d.supervisor())}
	case len(d.job.Command) > 0:
		container.Entrypoint, container.Commands = d.job.Command[0], d.job.Command[1:]
	}
	if !d.supervised() && d.job.Dir != "" {
		options = append(options, "--workdir="+d.job.Dir)
	}
	container.Options = strings.Join(append(options, d.settings.containerOptions...), " ")
	return container
}

// supervisor is supervise.sh, after the settings that it lists.
func (d *draft) supervisor() string {
	job, r := d.job, d.request
	var script strings.Builder
	script.WriteString("#!/bin/sh\n")
	command := job.Command
	if job.Script != "" {
		command = launch.Interpreter(job.Script)
	}
	fmt.Fprintf(&script, "set +vx -- %s\n_m_vm_script=%s\n", shell.Join(command), shell.Quote(job.Script))
	fmt.Fprintf(&script, "_m_vm_nodes=%d _m_vm_ranks=%d _m_vm_each_rank=%t _m_vm_tasks=%t _m_vm_resume=%t\n",
		r.Nodes, r.Ranks, job.EachRank, d.hasTasks(), job.Resume != executor.Resume{})
	fmt.Fprintf(&script, "_m_vm_container=%t _m_vm_bash=%t _m_vm_alone=%t\n", job.Image != "", d.opts.Site.Setup != "", d.perVM == 1)
	fmt.Fprintf(&script, "_m_vm_walltime=%d _m_vm_warn=%d _m_vm_grace=%d _m_vm_setup_limit=%d\n",
		r.Walltime/time.Second, job.Resume.Warn/time.Second, job.Grace/time.Second, d.setupLimit()/time.Second)
	script.WriteString("_m_vm_mounts() {\n\t:\n")
	if job.Image == "" {
		for i, m := range d.mounts() {
			fmt.Fprintf(&script, "\t_m_vm_bind %s %s\n", mountPoint(i), shell.Quote(m.Target))
		}
	}
	fmt.Fprintf(&script, "}\n_m_vm_start=%s\n", shell.Quote(d.starter()))
	fmt.Fprintf(&script, "_m_vm_sampler=%s\n", shell.Quote(withoutComments(sampleScript)))
	switch {
	case d.work == nil:
		script.WriteString("_m_vm_work=''\n")
	case d.hasFiles:
		fmt.Fprintf(&script, "_m_vm_work=%s _m_vm_list=%d\n%s", workMount, tasksPerList, withoutComments(bucketScript))
	default:
		fmt.Fprintf(&script, "_m_vm_work=%s _m_vm_list=0\n%s", workMount, withoutComments(bucketScript))
	}
	script.WriteString(withoutComments(usageScript + superviseScript))
	return validText(script.String())
}

// starter is start.sh, after what it reads.
func (d *draft) starter() string {
	drivers := ""
	if d.gpuContainer() {
		drivers = driverDir
	}
	return launch.Process{Dir: d.job.Dir, Setup: d.opts.Site.Setup}.Definitions() + withoutComments(launch.Library()) +
		d.keepDirect() + "_m_start_drivers=" + drivers + "\n" + withoutComments(startScript)
}

// withoutComments drops comments and indentation, since each poll carries the script of each job.
func withoutComments(script string) string {
	var code strings.Builder
	for line := range strings.Lines(script) {
		if text := strings.TrimSpace(line); !strings.HasPrefix(text, "#") {
			code.WriteString(text + "\n")
		}
	}
	return code.String()
}
