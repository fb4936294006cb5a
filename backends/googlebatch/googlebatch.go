// Package googlebatch runs jobs on Google Cloud Batch, and reads their output from Cloud Logging or from a bucket.
//
// It has not been run against the real service: it is tested through Google's own clients, against a server written
// from the API's documentation.
//
// Each job gets the smallest general-purpose machine type that has its cores, memory and GPUs, and what no machine has
// is refused before any call. Submit also refuses what exceeds the project's quotas or is not offered in the region.
// A job that waits for quota or for an exhausted zone says so in its Status. Nothing is kept on this machine, so any
// program with the same project, region and namespace finds the same jobs.
//
// Whoever may view a job in the project can read its command, its script and the values of its Env, and Plan.Native
// holds them too. Pass secrets with the native option --secret.
//
// The options in Job.Native["googlebatch"] are:
//
//	--machine-type=NAME           this job's machine type, instead of Options.MachineType
//	--provisioning-model=MODEL    standard, spot, flex-start or reservation-bound, instead of Options.Spot
//	--reservation=NAME            the only reservation to consume, or NO_RESERVATION
//	--min-cpu-platform=NAME       the oldest CPU platform to accept
//	--local-ssd=SIZE              at least that much local SSD on each VM, at /mnt/disks/local-ssd
//	--priority=N                  from 0 to 99, among the project's jobs
//	--secret=VARIABLE=SECRET      set a variable from projects/P/secrets/S/versions/V in Secret Manager
//	--container-option=WORD       one more word for docker run
//	--no-shell                    start Command directly, in an Image that has no /bin/sh
package googlebatch

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/api/option"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/resources"
)

// Options configures [New]. Project and Region are required.
type Options struct {
	// Site.Inventory replaces the built-in catalogue of machine types; start from what Executor.Inventory returns. An
	// empty one refuses nothing, and leaves the machine to the service where the built-in catalogue has none. If it
	// has Quotas or Zones, jobs are checked against those instead of the project's. Batch has no queues or accounts,
	// and its container runtime is Docker.
	Site executor.Site

	Project, Region string
	Zones           []string // in Region; empty: any of its zones
	Spot            bool     // cheaper VMs that may be preempted
	MachineType     string   // empty: the smallest that fits

	ServiceAccount string // the VMs' identity, as an email address; empty: Compute Engine's default one

	Network, Subnetwork string // names in Project, or URLs; empty: the default network
	NoExternalIP        bool   // needs both of those, and Private Google Access or Cloud NAT

	BootDiskType  string          // such as "pd-standard"; empty: what suits the machine
	BootDiskSize  resources.Bytes // at least 30 GiB; each task's Disk is added. 0 leaves it to the service
	BootDiskImage string          // "batch-debian", "batch-cos", "batch-hpc-rocky" or a URL; empty leaves it to the service

	NoGPUDrivers bool // the service installs none, as suits a BootDiskImage that has its own

	// WorkBucket is a bucket that exists, as "gs://bucket" or "gs://bucket/prefix", through which Inputs and Outputs go.
	// Jobs also write their output there instead of to Cloud Logging. Empty: jobs with files are refused.
	WorkBucket string

	// Quotas lets Plan and Inventory ask for the project's quotas and the region's zones, as Submit always does. They
	// then need credentials.
	Quotas bool

	// Poll is the least time between two status queries; 0 means 2 seconds. Logs are taken to be complete five times as
	// long after the job's end.
	Poll time.Duration
	// LogReads is the most calls to Cloud Logging in any minute; 0 means 20, a third of what a project may make.
	LogReads int

	// ClientOptions are given to Google's Batch and Logging clients, on first use. With none, they use Application
	// Default Credentials. Closing the executor closes the clients, and so an option.WithGRPCConn that was used.
	ClientOptions []option.ClientOption
	// LogClientOptions, if not nil, are given to the Logging client instead, which has an endpoint of its own.
	LogClientOptions []option.ClientOption
	// ComputeClientOptions are for the HTTP client that reads quotas and zones from Compute Engine and Cloud Quotas; an
	// endpoint among them serves both. With none, ClientOptions are used if they only say who calls. If those name an
	// endpoint, a connection or anything else, nothing is read, and jobs are submitted unchecked.
	ComputeClientOptions []option.ClientOption
	// StorageClientOptions are for the HTTP client of Cloud Storage. With none, ClientOptions are used if they only say
	// who calls. If those name anything else, a WorkBucket is refused.
	StorageClientOptions []option.ClientOption

	// Logger hears of outages and retries, never of a job's arguments or variables. Nil discards.
	Logger *slog.Logger
}

// New returns an executor for one project and region. It contacts nothing, and Plan needs no credentials.
func New(opts Options) (executor.Executor, error) {
	b, err := open(opts)
	if err != nil {
		return nil, err
	}
	return executor.New(b, executor.Options{Site: opts.Site, Logger: b.opts.Logger})
}

func open(opts Options) (*backend, error) {
	machines, err := catalogueOf(opts.Site)
	if err := errors.Join(opts.validate(), err); err != nil {
		return nil, err
	}
	opts.Zones = slices.Clone(opts.Zones)
	opts.ClientOptions, opts.LogClientOptions = slices.Clone(opts.ClientOptions), slices.Clone(opts.LogClientOptions)
	opts.ComputeClientOptions, opts.StorageClientOptions = slices.Clone(opts.ComputeClientOptions), slices.Clone(opts.StorageClientOptions)
	opts.Poll, opts.LogReads = cmp.Or(opts.Poll, 2*time.Second), cmp.Or(opts.LogReads, defaultLogReads)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	return newBackend(opts, machines), nil
}

var (
	// These become parts of resource names and filters.
	projectPattern = regexp.MustCompile(`^([a-z0-9.-]+:)?[a-z0-9][a-z0-9-]*$`)
	regionPattern  = regexp.MustCompile(`^[a-z]+(-[a-z]+)+[0-9]+$`)
	namePattern    = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)
)

func (o Options) validate() error {
	var errs []error
	check := func(ok bool, field, value, problem, hint string) {
		if !ok {
			errs = append(errs, invalid("Options."+field, suggest.Quote(value)+" "+problem, hint))
		}
	}
	check(projectPattern.MatchString(o.Project), "Project", o.Project, "is not a project ID", `give one such as "my-project"`)
	check(regionPattern.MatchString(o.Region), "Region", o.Region, "is not a region",
		`give one such as "us-central1", and put zones in Zones`)
	for _, zone := range o.Zones {
		check(namePattern.MatchString(zone) && strings.HasPrefix(zone, o.Region+"-"), "Zones", zone,
			"is not a zone of "+o.Region, fmt.Sprintf("give zones such as %q; another region needs an executor of its own", o.Region+"-b"))
	}
	check(o.MachineType == "" || namePattern.MatchString(o.MachineType), "MachineType", o.MachineType,
		"is not a machine type", `give one such as "n2-standard-4"`)
	check(o.ServiceAccount == "" || strings.Contains(o.ServiceAccount, "@"), "ServiceAccount", o.ServiceAccount,
		"is not an email address", "give NAME@PROJECT.iam.gserviceaccount.com")
	check(o.BootDiskType == "" || slices.Contains(bootDiskTypes, o.BootDiskType) || strings.HasPrefix(o.BootDiskType, "hyperdisk-"),
		"BootDiskType", o.BootDiskType, "is not a type of boot disk", suggest.Hint(o.BootDiskType, bootDiskTypes))
	check(o.BootDiskSize == 0 || (o.BootDiskSize >= minBootDisk && o.BootDiskSize <= maxBootDisk), "BootDiskSize",
		o.BootDiskSize.String(), "is out of range", fmt.Sprintf("give from %v to %v, as in 50*resources.GiB", minBootDisk, maxBootDisk))
	check(o.Poll >= 0, "Poll", o.Poll.String(), "is negative", "use a positive time, or 0")
	check(o.LogReads == 0 || o.LogReads >= 2, "LogReads", strconv.Itoa(o.LogReads), "is too few", "give 2 or more, or 0")
	if o.WorkBucket != "" {
		name, prefix := splitBucket(o.WorkBucket)
		check(bucketPattern.MatchString(name) && (prefix == "" || (plainWord.MatchString(prefix) && "/"+prefix == path.Clean("/"+prefix))),
			"WorkBucket", o.WorkBucket, "is not a bucket or a directory of one", "write gs://bucket or gs://bucket/prefix, and "+plainWordHint)
		_, reachable := httpOptions(o.StorageClientOptions, o.ClientOptions)
		check(reachable, "WorkBucket", o.WorkBucket, "cannot be reached through the endpoint or connection in ClientOptions", "set StorageClientOptions")
	}
	if o.NoExternalIP && (o.Network == "" || o.Subnetwork == "") {
		errs = append(errs, invalid("Options.NoExternalIP", "needs Network and Subnetwork", `set both, to "default" if need be`))
	}
	if runtime := o.Site.ContainerRuntime; runtime != "" && runtime != "docker" {
		errs = append(errs, unsupported("Site.ContainerRuntime", "Google Batch runs containers with Docker", "leave it empty"))
	}
	return errors.Join(errs...)
}
