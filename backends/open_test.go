package backends

import (
	"log/slog"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends/googlebatch"
	"github.com/muster/muster/backends/local"
	"github.com/muster/muster/backends/pbs"
	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

func read[O any](t *testing.T, options func(address, Options) (O, error), url string, opts Options) O {
	t.Helper()
	a, err := parseAddress(url)
	require.NoError(t, err)
	o, err := options(a, opts)
	require.NoError(t, err)
	return o
}

// assertAllSet fails when a backend gains a field that no URL reaches.
func assertAllSet[O any](t *testing.T, options O, except ...string) {
	t.Helper()
	for field, value := range reflect.ValueOf(options).Fields() {
		if value.IsZero() {
			assert.Contains(t, append(except, "Site", "Logger"), field.Name)
		}
	}
}

func TestEveryOption(t *testing.T) {
	site := read(t, slurmOptions, "slurm:?namespace=n&queue=gpu&account=lab&setup=module+load%20g%2B%2B;+ulimit+-c+0"+
		"&container-runtime=podman&gpu-names=a100:A100_80GB,t4:tesla&qos=long&native=-C&native=a,queue=b&check=false"+
		"&avoid=c[1,3]&avoid=g1&gpu-memory=a100:80G&pool=2&pool-cores=8&pool-memory=4G&pool-gpus=t4:2&pool-time=02:00:00&pool-idle=5s", Options{}).Site
	assert.Equal(t, executor.Site{
		Namespace: "n", Queue: "gpu", Account: "lab", Setup: "module load g++; ulimit -c 0", ContainerRuntime: "podman",
		GPUNames: map[string]string{"a100": "A100_80GB", "t4": "tesla"},
		QOS:      "long", Native: []string{"-C", "a,queue=b"}, Inventory: &resources.Inventory{},
		AvoidNodes: []string{"c[1,3]", "g1"}, GPUMemory: map[string]resources.Bytes{"a100": 80 * resources.GiB},
		Pool: executor.Pool{Allocations: 2, Idle: 5 * time.Second, Resources: resources.Request{
			PPN: 8, Memory: 4 * resources.GiB, GPU: resources.GPU{Count: 2, Type: "t4"}, Walltime: 2 * time.Hour,
		}},
	}, site)
	assertAllSet(t, site)

	l := read(t, localOptions, "local:?state=/tmp/a%26b&cores=4&memory=8G&gpus=t4,t4", Options{})
	assert.Equal(t, local.Options{StateDir: "/tmp/a&b", Cores: 4, Memory: 8 * resources.GiB, GPUs: []string{"t4", "t4"}}, l)
	assertAllSet(t, l)
	assert.Equal(t, []string{}, read(t, localOptions, "local://?gpus=", Options{}).GPUs, "none, where nil is all")

	const cluster = "://me@login/?state=~/jobs&env=A=1&env=B=x=y&poll=5s&record-grace=2m&timeout=1m30s"
	s := read(t, slurmOptions, "SLURM"+cluster+"&whole-nodes&gpu-option=gpus", Options{})
	assert.Equal(t, slurm.Options{
		SSH: "me@login", StateDir: "~/jobs", Env: []string{"A=1", "B=x=y"},
		Poll: 5 * time.Second, RecordGrace: 2 * time.Minute, Timeout: 90 * time.Second, WholeNodes: true, GPUOption: "gpus",
	}, s)
	assertAllSet(t, s)

	p := read(t, pbsOptions, "pbspro"+cluster+"&gpu-resource=gpu_model&no-select", Options{})
	assert.Equal(t, pbs.Options{
		Dialect: pbs.Pro, GPUResource: "gpu_model", NoSelect: true, SSH: s.SSH, StateDir: s.StateDir, Env: s.Env,
		Poll: s.Poll, RecordGrace: s.RecordGrace, Timeout: s.Timeout,
	}, p)
	assertAllSet(t, p)
	assert.Equal(t, pbs.Options{Dialect: pbs.Torque}, read(t, pbsOptions, "torque:", Options{}))
	assert.Zero(t, read(t, pbsOptions, "pbs:?", Options{}))

	b := read(t, batchOptions, "googlebatch://example.com:lab/us-east1?zones=us-east1-b,us-east1-c&spot=true&machine-type=n2-standard-4"+
		"&service-account=a@b&network=n&subnetwork=s&no-external-ip&boot-disk-type=pd-ssd&boot-disk-size=50G&boot-disk-image=batch-cos&poll=1s"+
		"&quotas&no-gpu-drivers&log-reads=30&work-bucket=gs://work/x", Options{})
	assert.Equal(t, googlebatch.Options{
		Project: "example.com:lab", Region: "us-east1", Zones: []string{"us-east1-b", "us-east1-c"}, Spot: true,
		MachineType: "n2-standard-4", ServiceAccount: "a@b", Network: "n", Subnetwork: "s", NoExternalIP: true,
		BootDiskType: "pd-ssd", BootDiskSize: 50 * resources.GiB, BootDiskImage: "batch-cos", Poll: time.Second,
		Quotas: true, NoGPUDrivers: true, LogReads: 30, WorkBucket: "gs://work/x",
	}, b)
	assertAllSet(t, b, "ClientOptions", "LogClientOptions", "ComputeClientOptions", "StorageClientOptions")
	assert.Equal(t, "a,quotas=b", read(t, batchOptions, "googlebatch://p/us-east1?namespace=a,quotas=b", Options{}).Site.Namespace)
}

func TestURLWinsOverOptions(t *testing.T) {
	opts := Options{
		Site:   executor.Site{Queue: "cpu", Account: "lab", Setup: "kept", GPUNames: map[string]string{"t4": "old", "l4": "kept"}},
		Logger: slog.New(slog.DiscardHandler),
	}
	got := read(t, slurmOptions, "slurm:?queue=gpu&account=&gpu-names=t4:new", opts)
	assert.Equal(t, executor.Site{Queue: "gpu", Setup: "kept", GPUNames: map[string]string{"t4": "new", "l4": "kept"}}, got.Site)
	assert.Same(t, opts.Logger, got.Logger)
	assert.Equal(t, "old", opts.Site.GPUNames["t4"], "the caller's map is left alone")
}

func TestSSHDestinations(t *testing.T) {
	for place, want := range map[string]string{
		"": "", "my_cluster": "my_cluster", "me@login.example.org": "me@login.example.org", "me@login:2222": "ssh://me@login:2222",
		"me@[::1]": "me@::1", "[::1]:22": "ssh://[::1]:22", "me@example.org@login": "me@example.org@login", "me%40ad@login": "me@ad@login",
	} {
		assert.Equal(t, want, read(t, slurmOptions, "slurm://"+place, Options{}).SSH, place)
	}
}

func TestRefusals(t *testing.T) {
	for url, want := range map[string]string{
		"":                                `URL: is empty: use "googlebatch:", "local:", "pbs:", "pbspro:", "slurm:" or "torque:"`,
		"slrum:":                          `URL: unknown scheme "slrum": did you mean "slurm:"?`,
		"lsf://login":                     `unknown scheme "lsf": use "googlebatch:", "local:"`,
		"slurm":                           `write "slurm:"`,
		"slurm?queue=gpu":                 `write "slurm:"`,
		"slurm:login":                     `"slurm://me@login"`,
		"slurm:queue=gpu":                 `options must follow a "?"`,
		"slurm://login&queue=gpu":         `options must follow a "?"`,
		"slurm://login/scratch":           `"?state=DIR"`,
		"slurm://login:ssh":               "USER@HOST:PORT",
		"slurm://me@":                     "USER@HOST:PORT",
		"slurm://-v":                      "USER@HOST:PORT",
		"slurm://me:hunter2@login":        "holds a password",
		"slurm://me:hunter2@log in":       "USER@HOST:PORT",
		"slurm:?state=/a#b":               "write %23",
		"slurm:?state=/100%":              "write %25",
		"slurm:?qeue=gpu":                 `URL: slurm has no option "qeue": did you mean "queue"?`,
		"slurm:?partition=gpu":            `did you mean "queue"?`,
		"slurm:?spot=true":                "it has namespace, queue, account, setup, container-runtime, gpu-names, qos, native",
		"slurm:?queue=a&queue=b":          "URL option queue: is given twice",
		"slurm:?queue":                    "URL option queue: has no value",
		"slurm:?queue=gpu,account=lab":    `separate options with "&"`,
		"slurm:?state=/a?queue=gpu":       `separate options with "&"`,
		"slurm:?poll=5":                   `URL option poll: cannot read "5": write poll=TIME, such as 30s`,
		"slurm:?env=hunter2":              "write env=NAME=value",
		"slurm:?gpu-names=a100":           "MODEL:NAME",
		"torque:?gpu-resource=model":      "GPUResource",
		"local://host":                    "takes no host",
		"local:?memory=4":                 "such as 64G",
		"local:?cores=two&gpus=t4,":       "whole number\nURL option gpus",
		"local:?cores=-1":                 "Cores",
		"googlebatch:":                    "needs a project and a region",
		"googlebatch://project":           "needs a project and a region",
		"googlebatch://p/us-east1/b":      "needs a project and a region",
		"googlebatch://p/us-east1-b":      "is not a region",
		"googlebatch://p/us-east1?spot=y": "write spot=true or spot=false",
	} {
		ex, err := Open(url, Options{})
		assert.Nil(t, ex, url)
		if assert.ErrorIs(t, err, resources.ErrInvalid, url) {
			assert.ErrorContains(t, err, want, url)
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestOpensEachBackend(t *testing.T) {
	t.Setenv("PATH", t.TempDir()) // so that Plan finds no scheduler to ask
	for url, want := range map[string]string{
		"local:": "local", "slurm:": "slurm", "torque:": "torque", "pbspro:": "pbspro", "googlebatch://p/us-east1?spot=true": "googlebatch",
	} {
		ex, err := Open(url, Options{})
		require.NoError(t, err, url)
		plan, err := ex.Plan(t.Context(), executor.Job{Script: "true"})
		assert.NoError(t, err, url)
		assert.Equal(t, want, plan.Backend)
		assert.NoError(t, ex.Close())
	}
}
