package batchtest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"github.com/google/uuid"
	"google.golang.org/protobuf/encoding/protojson"
)

var (
	jobIDRule      = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$`)
	labelKeyRule   = regexp.MustCompile(`^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]{0,62}$`)
	labelValueRule = regexp.MustCompile(`^[\p{Ll}\p{Lo}\p{N}_-]{0,63}$`)
	reservedLabel  = regexp.MustCompile(`^(batch|goog|google)-`)
	// How the service quotes docker's options and volumes is not documented, so what would need it is refused.
	unquoted = regexp.MustCompile(`^[\pL\pN_./:=,+@%-]*$`)
)

// Validate applies the documented rules for a CreateJob request in a region, and returns INVALID_ARGUMENT for the first
// that is broken.
func Validate(region string, req *batchpb.CreateJobRequest) error {
	job := req.GetJob()
	switch {
	case !jobIDRule.MatchString(req.GetJobId()):
		return invalid("job_id %q is invalid", req.GetJobId())
	case requestSize(job) > 1_000_000:
		return invalid("the job definition exceeds 1 MB")
	case job.GetPriority() < 0 || job.GetPriority() > 99:
		return invalid("priority field is invalid")
	case len(job.GetTaskGroups()) != 1:
		return invalid("exactly one task group is supported")
	}
	return cmp.Or(
		validateRequestID(req.GetRequestId()),
		validateLabels(job.GetLabels(), 63, true),
		validateLabels(job.GetAllocationPolicy().GetLabels(), 61, false),
		validateGroup(job.GetTaskGroups()[0]),
		validateTask(job.GetTaskGroups()[0].GetTaskSpec()),
		validateAllocation(region, job.GetAllocationPolicy()),
		validateMachine(job),
		validateProvisioning(instancePolicy(job)),
		validateDevices(job),
	)
}

func validateRequestID(id string) error {
	if parsed, err := uuid.Parse(id); id != "" && (err != nil || parsed == uuid.Nil) {
		return invalid("request_id %q is not a non-zero UUID", id)
	}
	return nil
}

// requestSize is that of the job in a REST request, by which the service measures.
func requestSize(job *batchpb.Job) int {
	var compact bytes.Buffer
	text, _ := protojson.Marshal(job) // it has come over the wire, or from JSON
	_ = json.Compact(&compact, text)
	return compact.Len()
}

// validateLabels lets the labels that switch the service's behaviour through on the job itself.
func validateLabels(labels map[string]string, most int, onJob bool) error {
	if len(labels) > most {
		return invalid("more than %d labels", most)
	}
	for key, value := range labels {
		reserved := reservedLabel.MatchString(key) && (!onJob || !strings.HasPrefix(key, "goog-batch-"))
		if !labelKeyRule.MatchString(key) || reserved || !labelValueRule.MatchString(value) {
			return invalid("label %q=%q is invalid", key, value)
		}
	}
	return nil
}

func taskCount(group *batchpb.TaskGroup) int {
	return cmp.Or(len(group.GetTaskEnvironments()), int(group.GetTaskCount()), 1)
}

func validateGroup(group *batchpb.TaskGroup) error {
	switch {
	case taskCount(group) > 100_000:
		return invalid("task_count exceeds 100000")
	case len(group.GetTaskEnvironments()) > 0 && group.GetTaskCount() != 0:
		return invalid("task_count should not be given with task_environments")
	case group.GetParallelism() > 5000 || group.GetParallelism() > int64(taskCount(group)):
		return invalid("parallelism exceeds 5000 or task_count")
	case group.GetTaskCountPerNode() > 20:
		return invalid("task_count_per_node exceeds 20")
	case group.GetRequireHostsFile() && (group.GetTaskCountPerNode() != 1 || taskCount(group) > 1000):
		return invalid("a hosts file needs one task per VM, and at most 1000 VMs")
	}
	return nil
}

func validateTask(spec *batchpb.TaskSpec) error {
	switch {
	case len(spec.GetRunnables()) == 0:
		return invalid("runnables field is required")
	case spec.GetMaxRetryCount() < 0 || spec.GetMaxRetryCount() > 10:
		return invalid("max_retry_count is outside [0, 10]")
	case len(spec.GetLifecyclePolicies()) > 1:
		return invalid("only one lifecycle policy is supported")
	}
	for _, volume := range spec.GetVolumes() {
		if remote := volume.GetGcs().GetRemotePath(); volume.GetDeviceName() == "" && (remote == "" || strings.Contains(remote, "://")) {
			return invalid("remote_path %q is invalid", remote)
		}
		if options := strings.Join(volume.GetMountOptions(), ""); strings.Contains(options, ",") {
			return invalid("mount_option %s has potential shell injection", options)
		}
		if !strings.HasPrefix(volume.GetMountPath(), "/mnt/disks/") {
			return invalid("mount_path %q is not under /mnt/disks/", volume.GetMountPath())
		}
	}
	for _, runnable := range spec.GetRunnables() {
		if err := validateContainer(runnable.GetContainer()); err != nil {
			return err
		}
	}
	return nil
}

func validateContainer(container *batchpb.Runnable_Container) error {
	if container != nil && container.GetImageUri() == "" {
		return invalid("image_uri field is required")
	}
	for _, volume := range container.GetVolumes() {
		if n := strings.Count(volume, ":"); n < 1 || n > 2 || !unquoted.MatchString(volume) {
			return invalid("container volume %q is invalid", volume)
		}
	}
	if !unquoted.MatchString(strings.ReplaceAll(container.GetOptions(), " ", "")) {
		return invalid("container options %q are invalid", container.GetOptions())
	}
	return nil
}

func validateAllocation(region string, policy *batchpb.AllocationPolicy) error {
	for _, location := range policy.GetLocation().GetAllowedLocations() {
		if location != "regions/"+region && !strings.HasPrefix(location, "zones/"+region+"-") {
			return invalid("allowed location %q is not in %s", location, region)
		}
	}
	for _, nic := range policy.GetNetwork().GetNetworkInterfaces() {
		network, subnetwork := nic.GetNetwork(), nic.GetSubnetwork()
		switch {
		case nic.GetNoExternalIpAddress() && (network == "" || subnetwork == ""):
			return invalid("no_external_ip_address needs network and subnetwork")
		case network != "" && !strings.Contains(network, "global/networks/"):
			return invalid("network %q is not a URL", network)
		case subnetwork != "" && !strings.Contains(subnetwork, "regions/"+region+"/subnetworks/"):
			return invalid("subnetwork %q is not a URL in %s", subnetwork, region)
		}
	}
	return nil
}
