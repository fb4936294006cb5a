package googlebatch

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/batch/apiv1/batchpb"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/getopt"
	"github.com/muster/muster/internal/jobenv"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/resources"
)

const nativeField = `Native["` + backendName + `"]`

// settings are the choices that Options makes for every job and Job.Native for one.
type settings struct {
	machineType      string
	model            batchpb.AllocationPolicy_ProvisioningModel
	reservation      string
	cpuPlatform      string
	localSSD         resources.Bytes // on each VM
	priority         int
	secrets          map[string]string
	containerOptions []string
	noShell          bool
}

const noReservation = "NO_RESERVATION"

var (
	nativeOptions = getopt.Table{Command: "the googlebatch backend", Defs: []getopt.Def{
		{Long: "machine-type", Arity: getopt.Required},
		{Long: "provisioning-model", Arity: getopt.Required},
		{Long: "reservation", Arity: getopt.Required},
		{Long: "min-cpu-platform", Arity: getopt.Required},
		{Long: "local-ssd", Arity: getopt.Required},
		{Long: "priority", Arity: getopt.Required},
		{Long: "secret", Arity: getopt.Required},
		{Long: "container-option", Arity: getopt.Required},
		{Long: "no-shell"},
	}}
	provisioningModels = map[string]batchpb.AllocationPolicy_ProvisioningModel{
		"standard": batchpb.AllocationPolicy_STANDARD, "spot": batchpb.AllocationPolicy_SPOT,
		"flex-start": batchpb.AllocationPolicy_FLEX_START, "reservation-bound": batchpb.AllocationPolicy_RESERVATION_BOUND,
	}
	secretPattern = regexp.MustCompile(`^projects/[^/\s]+/secrets/[\w-]+/versions/[\w-]+$`)
	// The service does not say how it quotes what goes to docker and gcsfuse, so only what needs no quoting may.
	plainWord = regexp.MustCompile(`^[\pL\pN_./:=,+@%-]+$`)
	// What a field of the job decides.
	decidedContainerOption = regexp.MustCompile(`^(--(entrypoint|workdir|env|env-file|detach)(=|$)|-[wed])`)
)

const plainWordHint = "use only letters, digits and _./=,+@%-"

func settingsFor(opts Options, job executor.Job) (settings, error) {
	s := settings{machineType: opts.MachineType, model: batchpb.AllocationPolicy_STANDARD}
	if opts.Spot {
		s.model = batchpb.AllocationPolicy_SPOT
	}
	options, errs := nativeOptions.Only(job.Native[backendName])
	for _, o := range options {
		if problem, hint := s.apply(o, job); problem != "" {
			errs = append(errs, invalid(nativeField, o.Flag()+" "+problem, hint))
		}
	}
	if s.model == batchpb.AllocationPolicy_FLEX_START && s.reservation == "" {
		s.reservation = noReservation
	}
	return s, errors.Join(append(errs, s.checkReservation())...)
}

func (s settings) checkReservation() error {
	switch model := s.model; {
	case s.reserved() && (model == batchpb.AllocationPolicy_SPOT || model == batchpb.AllocationPolicy_FLEX_START):
		return invalid(nativeField, "--reservation cannot serve Spot or flex-start VMs", "remove it, or give --provisioning-model=standard")
	case !s.reserved() && model == batchpb.AllocationPolicy_RESERVATION_BOUND:
		return invalid(nativeField, "--provisioning-model=reservation-bound needs a reservation", "name it with --reservation")
	}
	return nil
}

func (s *settings) apply(o getopt.Option, job executor.Job) (problem, hint string) {
	var ok bool
	switch o.Name {
	case "machine-type":
		s.machineType, ok, hint = o.Value, namePattern.MatchString(o.Value), `give one such as "n2-standard-4"`
	case "provisioning-model":
		s.model, ok = provisioningModels[o.Value]
		hint = suggest.Hint(o.Value, slices.Sorted(maps.Keys(provisioningModels)))
	case "reservation":
		s.reservation, ok, hint = o.Value, plainWord.MatchString(o.Value), "give its name, or "+noReservation
	case "min-cpu-platform":
		s.cpuPlatform, ok, hint = o.Value, o.Value != "", `give one such as "Intel Ice Lake"`
	case "local-ssd":
		size, err := resources.ParseBytes(o.Value)
		s.localSSD, ok, hint = size, err == nil && size > 0 && size < 1024*resources.TiB, `give a size such as "375G"`
	case "priority":
		n, err := strconv.Atoi(o.Value)
		s.priority, ok, hint = n, err == nil && n >= 0 && n <= 99, "give a number from 0 to 99"
	case "secret":
		return s.addSecret(o.Value, job)
	case "container-option":
		if decidedContainerOption.MatchString(o.Value) {
			return "contradicts the job's own fields", "use Command, Dir and Env"
		}
		s.containerOptions = append(s.containerOptions, o.Value)
		ok, hint = plainWord.MatchString(o.Value), "give one word for each option, and "+plainWordHint
	case "no-shell":
		s.noShell, ok = true, true
	default:
		return "is not an option of the googlebatch backend", suggest.Hint(o.Flag(), nativeOptions.LongNames())
	}
	switch {
	case job.Image == "" && (o.Name == "container-option" || o.Name == "no-shell"):
		return "is for containers", "set Image, or remove it"
	case !ok:
		return "cannot be " + suggest.Quote(o.Value), hint
	}
	return "", ""
}

// addSecret never repeats the value, in case it is the secret itself.
func (s *settings) addSecret(value string, job executor.Job) (problem, hint string) {
	name, secret, _ := strings.Cut(value, "=")
	if !shell.IsName(name) || !secretPattern.MatchString(secret) {
		return "is malformed", "write --secret=VARIABLE=projects/PROJECT/secrets/SECRET/versions/VERSION"
	}
	_, taken := job.Env[name]
	taken = taken || slices.ContainsFunc(job.Tasks, func(t executor.Task) bool { _, ok := t.Env[name]; return ok })
	if taken || jobenv.Reserved(name) || batchOwns(name) {
		return "sets " + name + ", which is set already", "use another name"
	}
	if s.secrets == nil {
		s.secrets = map[string]string{}
	}
	s.secrets[name] = secret
	return "", ""
}

// reserved reports whether the job names a reservation.
func (s settings) reserved() bool { return s.reservation != "" && s.reservation != noReservation }

func (s settings) onDemand() bool {
	return s.model == batchpb.AllocationPolicy_STANDARD && !s.reserved()
}
