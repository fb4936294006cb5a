package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/internal/gpuname"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/jobenv"
	"github.com/muster/muster/resources"
)

// The variables by which CUDA picks its devices.
const (
	VisibleDevices = jobenv.VisibleDevices
	DeviceOrder    = "CUDA_DEVICE_ORDER"
)

// busOrder makes CUDA number the devices as nvidia-smi does.
const busOrder = "PCI_BUS_ID"

const detectionTimeout = 30 * time.Second

// GPUs is the devices that jobs may be given.
type GPUs struct {
	Devices []GPU
	Memory  map[string]resources.Bytes // of one device, by model, where the driver tells
	Order   string                     // the value of DeviceOrder under which their IDs hold; it may be empty
}

// GPU is one device, or one MIG slice.
type GPU struct {
	ID    string // as VisibleDevices takes it
	Model string // empty if it cannot be told
}

// Declared names devices of the given models: by the entries of an inherited VisibleDevices, or else from 0.
func Declared(models []string) (GPUs, error) {
	gpus := GPUs{Order: busOrder}
	inherited := entries(os.Getenv(VisibleDevices))
	if len(inherited) > 0 {
		if len(inherited) < len(models) {
			return GPUs{}, fmt.Errorf("lists %d devices, and %s grants this process %d", len(models), VisibleDevices, len(inherited))
		}
		gpus.Order = os.Getenv(DeviceOrder)
	}
	for i, model := range models {
		id := strconv.Itoa(i)
		if len(inherited) > 0 {
			id = inherited[i]
		}
		gpus.Devices = append(gpus.Devices, GPU{ID: id, Model: model})
	}
	return gpus, nil
}

// Detect asks nvidia-smi, and keeps the devices that an inherited VisibleDevices allows. A machine without that
// program has none.
func Detect(ctx context.Context) (GPUs, error) {
	visible, restricted := os.LookupEnv(VisibleDevices)
	if restricted && len(entries(visible)) == 0 {
		return GPUs{}, nil
	}
	out, err := host.Local().Run(ctx, host.Command{Args: []string{"nvidia-smi", "-L"}, Env: os.Environ(), Timeout: detectionTimeout})
	if errors.Is(err, exec.ErrNotFound) {
		return GPUs{}, nil
	}
	if err != nil {
		return GPUs{}, fmt.Errorf("nvidia-smi -L: %w", err)
	}
	// With one broken device it fails, and still lists the others.
	cards := parseCards(out.Stdout)
	if len(cards) == 0 && out.ExitCode != 0 {
		return GPUs{}, fmt.Errorf("nvidia-smi -L: exit code %d: %.300s", out.ExitCode, strings.TrimSpace(out.Stdout+out.Stderr))
	}
	gpus := all(cards)
	if restricted {
		gpus = allowed(cards, entries(visible), os.Getenv(DeviceOrder))
	}
	gpus.Memory = detectMemory(ctx)
	return gpus, nil
}

var memoryLine = regexp.MustCompile(`(?m)^(.+), (\d+) MiB$`)

// detectMemory returns nil if nvidia-smi does not say.
func detectMemory(ctx context.Context) (sizes map[string]resources.Bytes) {
	out, _ := host.Local().Run(ctx, host.Command{
		Args: []string{"nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader"}, Env: os.Environ(), Timeout: detectionTimeout,
	})
	for _, m := range memoryLine.FindAllStringSubmatch(out.Stdout, -1) {
		if sizes == nil {
			sizes = map[string]resources.Bytes{}
		}
		mebibytes, _ := strconv.ParseInt(m[2], 10, 32)
		size := gpuname.Nominal(m[1], resources.Bytes(mebibytes)*resources.MiB)
		sizes[m[1]] = min(cmp.Or(sizes[m[1]], size), size)
	}
	return sizes
}

// card is a device as nvidia-smi lists it.
type card struct {
	index, uuid, model string
	slices             []GPU
}

var (
	cardLine  = regexp.MustCompile(`^GPU (\d+): (.+) \(UUID: (GPU-[^)]+)\)$`)
	sliceLine = regexp.MustCompile(`^MIG (\S+) +Device +\d+: \(UUID: (MIG-[^)]+)\)$`)
)

func parseCards(listing string) (cards []card) {
	for line := range strings.Lines(listing) {
		line = strings.TrimSpace(line)
		if m := cardLine.FindStringSubmatch(line); m != nil {
			cards = append(cards, card{index: m[1], model: m[2], uuid: m[3]})
		} else if m := sliceLine.FindStringSubmatch(line); m != nil && len(cards) > 0 {
			c := &cards[len(cards)-1]
			c.slices = append(c.slices, GPU{ID: m[2], Model: c.model + " MIG " + m[1]})
		}
	}
	return cards
}

// all prefers indices to UUIDs, which many programs fail to parse, unless slices or a missing card may make CUDA
// count differently.
func all(cards []card) GPUs {
	byIndex := true
	for i, c := range cards {
		byIndex = byIndex && len(c.slices) == 0 && c.index == strconv.Itoa(i)
	}
	gpus := GPUs{Order: busOrder}
	for _, c := range cards {
		switch {
		case len(c.slices) > 0:
			gpus.Devices = append(gpus.Devices, c.slices...)
		case byIndex:
			gpus.Devices = append(gpus.Devices, GPU{ID: c.index, Model: c.model})
		default:
			gpus.Devices = append(gpus.Devices, GPU{ID: c.uuid, Model: c.model})
		}
	}
	return gpus
}

// allowed reads the entries as CUDA does: up to the first that names no single device. They are passed on as they
// are, so that each means for a job what it meant for this process.
func allowed(cards []card, entries []string, order string) GPUs {
	// By default CUDA counts the fastest first, so among unlike cards an index does not tell the model.
	indexTellsModel := order == busOrder || !slices.ContainsFunc(cards, func(c card) bool { return c.model != cards[0].model })
	gpus := GPUs{Order: order}
	taken := map[string]bool{}
	for _, entry := range entries {
		var matches []GPU // by UUID
		for _, c := range cards {
			switch {
			case entry == c.index && !indexTellsModel:
				matches = append(matches, GPU{ID: c.uuid})
			case entry == c.index, strings.HasPrefix(entry, "GPU-") && strings.HasPrefix(c.uuid, entry):
				matches = append(matches, GPU{ID: c.uuid, Model: c.model})
			}
			for _, slice := range c.slices {
				if strings.HasPrefix(entry, "MIG-") && strings.HasPrefix(slice.ID, entry) {
					matches = append(matches, slice)
				}
			}
		}
		if len(matches) != 1 || taken[matches[0].ID] {
			break
		}
		taken[matches[0].ID] = true
		gpus.Devices = append(gpus.Devices, GPU{ID: entry, Model: matches[0].Model})
	}
	return gpus
}

var entryPattern = regexp.MustCompile(`^(\d+|(GPU|MIG)-.+)$`)

// entries splits a value of VisibleDevices, up to the first entry that cannot be a device, such as -1.
func entries(visible string) (ids []string) {
	for entry := range strings.SplitSeq(visible, ",") {
		if entry = strings.TrimSpace(entry); !entryPattern.MatchString(entry) || slices.Contains(ids, entry) {
			break
		}
		ids = append(ids, entry)
	}
	return ids
}
