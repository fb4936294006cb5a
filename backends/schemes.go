package backends

import (
	"errors"
	"net/url"
	"strings"

	"github.com/muster/muster/backends/googlebatch"
	"github.com/muster/muster/backends/local"
	"github.com/muster/muster/backends/pbs"
	"github.com/muster/muster/backends/slurm"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/refusal"
)

func siteOptions(s *executor.Site) []option {
	return append([]option{
		text("namespace", &s.Namespace), text("queue", &s.Queue), text("account", &s.Account), text("setup", &s.Setup),
		text("container-runtime", &s.ContainerRuntime), renames("gpu-names", &s.GPUNames),
	}, recent(text("qos", &s.QOS), words("native", &s.Native), words("avoid", &s.AvoidNodes),
		modelSizes("gpu-memory", &s.GPUMemory), checking("check", &s.Inventory),
		count("pool", &s.Pool.Allocations), count("pool-cores", &s.Pool.Resources.PPN), size("pool-memory", &s.Pool.Resources.Memory),
		gpus("pool-gpus", &s.Pool.Resources.GPU), walltime("pool-time", &s.Pool.Resources.Walltime), duration("pool-idle", &s.Pool.Idle))...)
}

func localOptions(a address, opts Options) (local.Options, error) {
	o := local.Options{Site: opts.Site, Logger: opts.Logger}
	var placeErr error
	if a.place != "" {
		placeErr = refusal.Invalid("URL", "local: takes no host or path", `write "local:", or "local:?state=DIR" to keep the records`)
	}
	err := a.apply(siteOptions(&o.Site),
		text("state", &o.StateDir), count("cores", &o.Cores), size("memory", &o.Memory), list("gpus", &o.GPUs))
	return o, errors.Join(placeErr, err)
}

func slurmOptions(a address, opts Options) (slurm.Options, error) {
	o := slurm.Options{Site: opts.Site, Logger: opts.Logger}
	var placeErr error
	o.SSH, placeErr = a.sshDestination()
	err := a.apply(append(siteOptions(&o.Site), recent(toggle("whole-nodes", &o.WholeNodes), text("gpu-option", &o.GPUOption))...),
		text("state", &o.StateDir), variable("env", &o.Env),
		duration("poll", &o.Poll), duration("record-grace", &o.RecordGrace), duration("timeout", &o.Timeout))
	return o, errors.Join(placeErr, err)
}

func pbsOptions(a address, opts Options) (pbs.Options, error) {
	o := pbs.Options{Site: opts.Site, Logger: opts.Logger}
	if a.scheme != "pbs" {
		o.Dialect = pbs.Dialect(a.scheme)
	}
	var placeErr error
	o.SSH, placeErr = a.sshDestination()
	err := a.apply(append(siteOptions(&o.Site), recent(toggle("no-select", &o.NoSelect))...),
		text("state", &o.StateDir), variable("env", &o.Env), text("gpu-resource", &o.GPUResource),
		duration("poll", &o.Poll), duration("record-grace", &o.RecordGrace), duration("timeout", &o.Timeout))
	return o, errors.Join(placeErr, err)
}

func batchOptions(a address, opts Options) (googlebatch.Options, error) {
	o := googlebatch.Options{Site: opts.Site, Logger: opts.Logger}
	var placeErr error
	if o.Project, o.Region, _ = strings.Cut(a.place, "/"); o.Project == "" || o.Region == "" || strings.Contains(o.Region, "/") {
		placeErr = refusal.Invalid("URL", "googlebatch: needs a project and a region", `write it as in "googlebatch://my-project/us-central1"`)
	}
	later := recent(toggle("quotas", &o.Quotas), toggle("no-gpu-drivers", &o.NoGPUDrivers), count("log-reads", &o.LogReads),
		text("work-bucket", &o.WorkBucket))
	err := a.apply(append(siteOptions(&o.Site), later...),
		list("zones", &o.Zones), toggle("spot", &o.Spot), text("machine-type", &o.MachineType), text("service-account", &o.ServiceAccount),
		text("network", &o.Network), text("subnetwork", &o.Subnetwork), toggle("no-external-ip", &o.NoExternalIP),
		text("boot-disk-type", &o.BootDiskType), size("boot-disk-size", &o.BootDiskSize), text("boot-disk-image", &o.BootDiskImage),
		duration("poll", &o.Poll))
	return o, errors.Join(placeErr, err)
}

// sshDestination returns the host as ssh takes it, or "" for this one.
func (a address) sshDestination() (string, error) {
	if a.place == "" {
		return "", nil
	}
	if strings.Contains(a.place, "/") {
		return "", refusal.Invalid("URL", a.scheme+": takes no path", `name the directory of the records with "?state=DIR"`)
	}
	u, err := url.Parse("ssh://" + a.place)
	if err != nil || u.Hostname() == "" || strings.HasPrefix(u.Hostname(), "-") || strings.HasPrefix(u.User.Username(), "-") {
		return "", refusal.Invalid("URL", "the host is malformed", "write HOST, USER@HOST or USER@HOST:PORT")
	}
	if _, has := u.User.Password(); has {
		return "", refusal.Invalid("URL", "holds a password, which ssh does not take", "use a key, or a ControlMaster connection that is already open")
	}
	if u.Port() != "" {
		return u.String(), nil
	}
	if user := u.User.Username(); user != "" {
		return user + "@" + u.Hostname(), nil
	}
	return u.Hostname(), nil
}
