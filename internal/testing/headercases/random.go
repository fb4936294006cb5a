package headercases

import (
	"math/rand/v2"
	"time"

	"github.com/muster/muster/resources"
)

// RandomRequest returns a valid request that uses any of the fields that Slurm and PBS all have.
func RandomRequest(rng *rand.Rand) resources.Request {
	maybe := func(limit int) int { return rng.IntN(2) * rng.IntN(limit) }
	modes := []resources.Mode{"", resources.Shared, resources.Exclusive}
	r := resources.Request{
		Nodes:    maybe(300),
		Ranks:    maybe(64),
		Memory:   resources.Bytes(maybe(2000)) * []resources.Bytes{resources.MiB, resources.GiB, resources.MiB + 1}[rng.IntN(3)],
		Walltime: time.Duration(maybe(2000)) * []time.Duration{time.Second, time.Minute, time.Hour}[rng.IntN(3)],
		Mode:     modes[rng.IntN(3)],
	}
	if extra := maybe(100); extra > 0 {
		r.PPN = r.Ranks + extra
	}
	if r.GPU.Count = maybe(9); r.GPU.Count > 0 {
		r.GPU.Type = []string{"", "a100", "gtxtitan", "Tesla_T4", "a100-80gb", "rtx2080ti"}[rng.IntN(6)]
		r.GPU.Mode = modes[rng.IntN(3)]
	}
	for _, i := range rng.Perm(4)[:maybe(5)] {
		r.Features = append(r.Features, []string{"ib", "docker", "avx512", "big_mem"}[i])
	}
	return r
}
