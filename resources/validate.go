package resources

import (
	"fmt"
	"math"
	"strings"
	"time"
	"unicode"

	"github.com/muster/muster/internal/gpuname"
	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/internal/timespan"
)

// The upper limits are far above any machine, and low enough that a backend's products do not overflow. Below the
// lower limits, a value is a number whose unit was forgotten.
const (
	maxNodes      = 1_000_000
	maxPerNode    = 65_000 // Slurm counts a node's cores and tasks in 16 bits, and gives the top values other meanings
	maxTotal      = math.MaxInt32
	minSize       = MiB
	maxSize       = 1024 * TiB
	maxTotalSize  = 1024 * maxSize
	minWalltime   = 100 * time.Millisecond
	maxWalltime   = 10 * 365 * 24 * time.Hour
	maxFeatures   = 256
	maxNameLength = 256
)

// Validate reports every problem at once, each as an [*Error] of kind [ErrInvalid]. It catches forgotten units too:
// Memory: 4, Walltime: 3600.
func (r Request) Validate() (Spec, error) {
	var p problems
	nodesOK := p.count("Nodes", r.Nodes, maxNodes)
	coresOK := p.count("PPN", r.PPN, maxPerNode)
	ranksOK := p.count("Ranks", r.Ranks, maxPerNode)
	if coresOK && ranksOK && r.PPN > 0 && r.Ranks > r.PPN {
		p.add("Ranks", fmt.Sprintf("%d ranks need more than the %s of PPN", r.Ranks, counted(r.PPN, "core")),
			fmt.Sprintf("set PPN to at least %d, or leave it 0 for one core per rank", r.Ranks))
	}
	memoryOK := p.size("Memory", r.Memory)
	diskOK := p.size("Disk", r.Disk)
	gpusOK := p.gpu(r.GPU)
	p.mode("Mode", r.Mode)
	p.walltime(r.Walltime)
	p.features(r.Features)
	if nodesOK && coresOK && ranksOK && memoryOK && diskOK && gpusOK && r.Nodes > 1 &&
		(max(r.PPN, r.Ranks, r.GPU.Count) > maxTotal/r.Nodes || max(r.Memory, r.Disk) > maxTotalSize/Bytes(r.Nodes)) {
		p.add("Nodes", fmt.Sprintf("%d such nodes are more than any cluster has", r.Nodes),
			"PPN, Memory, Disk and GPU.Count are per node, not totals")
	}
	if len(p) > 0 {
		return Spec{}, p.as(ErrInvalid)
	}
	return newSpec(r), nil
}

const leaveZero = "leave it 0 for the default"

func (p *problems) count(field string, n, limit int) (ok bool) {
	switch {
	case n < 0:
		p.add(field, fmt.Sprintf("%d is negative", n), leaveZero)
	case n > limit:
		p.add(field, fmt.Sprintf("%d is too many", n), fmt.Sprintf("ask for at most %d", limit))
	default:
		return true
	}
	return false
}

func (p *problems) size(field string, b Bytes) (ok bool) {
	switch {
	case b < 0:
		p.add(field, fmt.Sprintf("%s is negative", b), leaveZero)
	case b > 0 && b < minSize:
		unit := "GiB"
		if b >= 500 {
			unit = "MiB"
		}
		p.add(field, fmt.Sprintf("%s is less than %s, as if the unit were forgotten", counted(int(b), "byte"), minSize),
			fmt.Sprintf("did you mean %d * resources.%s?", b, unit))
	case b > maxSize:
		p.add(field, fmt.Sprintf("%s is more than the limit of %s", b, maxSize), "check that the unit is applied once")
	default:
		return true
	}
	return false
}

func (p *problems) walltime(d time.Duration) {
	switch {
	case d < 0:
		p.add("Walltime", timespan.Format(d)+" is negative", leaveZero)
	case d > 0 && d < minWalltime:
		p.add("Walltime", fmt.Sprintf("%s is less than %s, as if the unit were forgotten", d, minWalltime),
			fmt.Sprintf("did you mean %d * time.Second?", d))
	case d > maxWalltime:
		p.add("Walltime", timespan.Format(d)+" is more than ten years", "check that the unit is applied once")
	}
}

func (p *problems) mode(field string, m Mode) {
	if m != "" && m != Shared && m != Exclusive {
		p.add(field, suggest.Quote(string(m))+" is not a mode", suggest.Hint(string(m), []string{string(Shared), string(Exclusive)}))
	}
}

func (p *problems) gpu(g GPU) (countOK bool) {
	countOK = p.count("GPU.Count", g.Count, maxPerNode)
	if g.Count == 0 && (g.Type != "" || g.Mode != "" || g.Memory != 0) {
		p.add("GPU.Count", "is 0, so GPU.Type, GPU.Memory and GPU.Mode would ask for nothing", "set it to the number of GPUs per node")
	}
	if n := strings.Count(g.Type, "|") + 1; n > maxFeatures {
		p.add("GPU.Type", fmt.Sprintf("%d models are too many", n), fmt.Sprintf("give at most %d", maxFeatures))
	} else if g.Type != "" {
		for _, model := range gpuname.Split(g.Type) {
			p.name("GPU.Type", model, " _-.+", `name a model, as in "a100", or several, as in "a100|h100", and put the number in GPU.Count`)
		}
	}
	p.size("GPU.Memory", g.Memory)
	p.mode("GPU.Mode", g.Mode)
	return countOK
}

func (p *problems) features(features []string) {
	if len(features) > maxFeatures {
		p.add("Features", fmt.Sprintf("%d are too many", len(features)), fmt.Sprintf("give at most %d", maxFeatures))
		return
	}
	for _, feature := range features {
		p.name("Features", feature, "_-.+:=/@", "give one plain label per element; an expression belongs in Job.Native")
	}
}

// name keeps out the characters that any scheduler reads as syntax. A backend refuses those that only its own does.
func (p *problems) name(field, name, punctuation, hint string) {
	isWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	for _, r := range name {
		if !isWord(r) && !strings.ContainsRune(punctuation, r) {
			p.add(field, fmt.Sprintf("%s contains %q", suggest.Quote(name), r), hint)
			return
		}
	}
	switch {
	case len(name) > maxNameLength:
		p.add(field, fmt.Sprintf("%s is longer than %d bytes", suggest.Quote(name), maxNameLength), hint)
	case !strings.ContainsFunc(name, isWord):
		p.add(field, suggest.Quote(name)+" has no letter or digit", hint)
	}
}

// counted writes "1 core" or "2 cores".
func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
