package googlebatch

import (
	"maps"
	"slices"
	"strings"
)

// rank orders the machines that fit. Ordinary series are in every region, and a new project has quota for them.
type rank int

const (
	ordinary    rank = iota
	secondBest       // missing from some regions, and N1's GPUs are being retired
	specialised      // dearer, with small quotas of their own
	namedOnly        // Arm, which an x86 program cannot run on, and types with disks that were not asked for
)

// series is what Compute Engine's documentation says of a family of machine types.
type series struct {
	rank      rank
	cpuQuota  string   // the metric of its vCPUs; empty for the series that need only GPU quota
	platforms []string // those that --min-cpu-platform may name
	disks     []string // the types that it boots from
	localSSD  []ssdCounts
}

// ssdCounts are the numbers of local SSDs that a machine may have, from that many vCPUs up.
type ssdCounts struct {
	cores  int
	counts []int
}

const (
	pdStandard        = "pd-standard"
	pdBalanced        = "pd-balanced"
	pdSSD             = "pd-ssd"
	pdExtreme         = "pd-extreme"
	hyperdiskBalanced = "hyperdisk-balanced"
)

const (
	skylake        = "Intel Skylake"
	broadwell      = "Intel Broadwell"
	cascadeLake    = "Intel Cascade Lake"
	iceLake        = "Intel Ice Lake"
	sapphireRapids = "Intel Sapphire Rapids"
	emeraldRapids  = "Intel Emerald Rapids"
	milan          = "AMD Milan"
	turin          = "AMD Turin"
)

var (
	bootDiskTypes  = []string{pdBalanced, pdSSD, pdStandard, pdExtreme, hyperdiskBalanced}
	persistentOnly = []string{pdBalanced, pdSSD, pdStandard, pdExtreme}
	solidState     = []string{pdBalanced, pdSSD, hyperdiskBalanced}
	hyperdiskOnly  = []string{hyperdiskBalanced}
)

// allSeries holds every series that Batch supports.
var allSeries = map[string]series{
	"e2": {ordinary, "CPUS", nil, persistentOnly, nil},
	"n2": {ordinary, "N2_CPUS", []string{cascadeLake, iceLake}, persistentOnly, []ssdCounts{
		{2, []int{1, 2, 4, 8, 16, 24}}, {12, []int{2, 4, 8, 16, 24}}, {22, []int{4, 8, 16, 24}}, {42, []int{8, 16, 24}}, {82, []int{16, 24}},
	}},
	"n2d": {ordinary, "N2D_CPUS", []string{"AMD Rome", milan}, persistentOnly, []ssdCounts{
		{2, []int{1, 2, 4, 8, 16, 24}}, {32, []int{2, 4, 8, 16, 24}}, {64, []int{4, 8, 16, 24}}, {96, []int{8, 16, 24}},
	}},
	"n1": {secondBest, "CPUS", []string{"Intel Sandy Bridge", "Intel Ivy Bridge", "Intel Haswell", broadwell, skylake}, persistentOnly,
		[]ssdCounts{{1, []int{1, 2, 3, 4, 5, 6, 7, 8, 16, 24}}}},
	"n4":  {secondBest, cpusPerFamily + ":N4", []string{emeraldRapids}, hyperdiskOnly, nil},
	"t2d": {secondBest, "T2D_CPUS", []string{milan}, persistentOnly, nil},

	"c2": {specialised, "C2_CPUS", []string{cascadeLake}, persistentOnly, []ssdCounts{
		{4, []int{1, 2, 4, 8}}, {16, []int{2, 4, 8}}, {30, []int{4, 8}}, {60, []int{8}},
	}},
	"c2d": {specialised, "C2D_CPUS", []string{milan}, persistentOnly, []ssdCounts{
		{2, []int{1, 2, 4, 8}}, {32, []int{2, 4, 8}}, {56, []int{4, 8}}, {112, []int{8}},
	}},
	"c3":  {specialised, "C3_CPUS", []string{sapphireRapids}, solidState, nil},
	"c3d": {specialised, cpusPerFamily + ":C3D", []string{"AMD Genoa"}, solidState, nil},
	"c4":  {specialised, cpusPerFamily + ":C4", []string{emeraldRapids, "Intel Granite Rapids"}, hyperdiskOnly, nil},
	"c4d": {specialised, cpusPerFamily + ":C4D", []string{turin}, hyperdiskOnly, nil},
	"h3":  {specialised, cpusPerFamily + ":H3", []string{sapphireRapids}, []string{pdBalanced, hyperdiskBalanced}, nil},
	"m1":  {specialised, "M1_CPUS", []string{broadwell, skylake}, bootDiskTypes, nil},
	"m2":  {specialised, "M2_CPUS", []string{cascadeLake}, bootDiskTypes, nil},
	"m3": {specialised, "M3_CPUS", []string{iceLake}, []string{pdBalanced, pdSSD, pdExtreme, hyperdiskBalanced},
		[]ssdCounts{{32, []int{4, 8}}, {128, []int{8}}}},

	"n4a": {namedOnly, cpusPerFamily + ":N4A", nil, hyperdiskOnly, nil},
	"c4a": {namedOnly, cpusPerFamily + ":C4A", nil, hyperdiskOnly, nil},

	"g2": {ordinary, "", []string{cascadeLake}, []string{pdBalanced, pdSSD}, []ssdCounts{
		{4, []int{1}}, {24, []int{2}}, {32, []int{1}}, {48, []int{4}}, {96, []int{8}},
	}},
	"g4": {ordinary, "", []string{turin}, hyperdiskOnly, nil},
	"a2": {ordinary, "", []string{cascadeLake}, []string{pdBalanced, pdSSD, pdStandard}, []ssdCounts{
		{12, []int{1, 2, 4, 8}}, {24, []int{2, 4, 8}}, {48, []int{4, 8}}, {96, []int{8}},
	}},
	"a3": {ordinary, "", []string{sapphireRapids}, solidState, nil},
	"a4": {ordinary, "", []string{emeraldRapids}, hyperdiskOnly, nil},
}

func (m machine) series() string {
	series, _, _ := strings.Cut(m.name, "-")
	if series == "custom" {
		return "n1"
	}
	return series
}

// traits reports whether the machine's series is known. The Ultra types differ from the rest of theirs.
func (m machine) traits() (series, bool) {
	s, known := allSeries[m.series()]
	switch {
	case strings.HasPrefix(m.name, "a2-ultragpu-"):
		s.disks, s.localSSD = []string{pdBalanced, pdSSD}, nil
	case strings.HasPrefix(m.name, "a3-ultragpu-"):
		s.disks, s.platforms = hyperdiskOnly, []string{emeraldRapids}
	case strings.HasSuffix(m.name, "-lssd"):
		s.rank = namedOnly
	case !known && strings.Contains(m.series(), "4"):
		s.disks = hyperdiskOnly
	}
	return s, known
}

func (m machine) rank() rank {
	s, _ := m.traits()
	return s.rank
}

// takesAccelerators reports whether the machine's GPUs are attached to it. Elsewhere they come with the type.
func (m machine) takesAccelerators() bool { return m.series() == "n1" }

// hasBuiltInGPUs goes by the name alone: the accelerator-optimized series are A and G.
func (m machine) hasBuiltInGPUs() bool {
	return m.name != "g1-small" && (strings.HasPrefix(m.name, "a") || strings.HasPrefix(m.name, "g"))
}

func (m machine) hasGPUs() bool { return m.gpus > 0 || m.hasBuiltInGPUs() }

func (m machine) needsHyperdisk() bool {
	s, _ := m.traits()
	return slices.Equal(s.disks, hyperdiskOnly)
}

// bootsFrom is false only where the pairing is known to fail.
func (m machine) bootsFrom(diskType string) bool {
	if strings.HasPrefix(diskType, "hyperdisk-") {
		if !strings.HasPrefix(diskType, hyperdiskBalanced) {
			return false // Throughput, Extreme and ML hold only data
		}
		diskType = hyperdiskBalanced
	}
	s, _ := m.traits()
	return diskType == "" || s.disks == nil || slices.Contains(s.disks, diskType)
}

// samePlatform also takes the short spelling that Compute Engine's errors use, such as "icelake".
func samePlatform(known, asked string) bool {
	squeeze := func(name string) string {
		name = strings.ReplaceAll(strings.ToLower(name), " ", "")
		return strings.TrimPrefix(strings.TrimPrefix(name, "intel"), "amd")
	}
	return squeeze(known) == squeeze(asked)
}

func (s series) takesPlatform(platform string) bool {
	return slices.ContainsFunc(s.platforms, func(known string) bool { return samePlatform(known, platform) })
}

func knownPlatform(platform string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(allSeries)), func(s series) bool { return s.takesPlatform(platform) })
}

// onDemand reports whether the machine can be had as a standard VM, with no reservation.
func (m machine) onDemand() bool {
	small := strings.HasPrefix(m.name, "a3-highgpu-") && m.name != "a3-highgpu-8g"
	return !small && !strings.HasPrefix(m.name, "a3-ultragpu-") && !strings.HasPrefix(m.series(), "a4")
}

// flexStarts reports whether flex-start can provide the machine: it has GPUs, TPUs or is an H4D.
func (m machine) flexStarts() bool {
	return m.hasGPUs() || m.series() == "h4d" || strings.HasPrefix(m.name, "ct") || strings.HasPrefix(m.name, "tpu")
}
