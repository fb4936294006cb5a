package proc

import (
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/resources"
)

// settle keeps sampling away from commands that will be gone in a moment.
const settle = 10 * time.Millisecond

// sample follows each tree's processes, measures them, and kills the trees that are over their limit.
func (s *system) sample(trees []*Tree) {
	trees = slices.DeleteFunc(slices.Clone(trees), func(t *Tree) bool { return time.Since(t.born) < settle })
	if len(trees) == 0 {
		return
	}
	census := s.census(slices.MinFunc(trees, func(a, b *Tree) int { return a.born.Compare(b.born) }))
	for _, t := range trees {
		t.mu.Lock()
		if t.released {
			t.mu.Unlock()
			continue
		}
		// Once the tree is being stopped it keeps its own members, from a fresher census than this one.
		if !t.decided {
			t.members.update(t, s, census)
		}
		pids := slices.Collect(maps.Keys(t.members))
		slices.Sort(pids)
		for _, l := range t.leaders {
			pids = slices.Insert(pids, 0, l.pid)
		}
		peak, ended := t.result.PeakMemory, t.strayTime
		t.mu.Unlock()
		t.measureTime(pids, ended)
		t.measure(pids, peak)
	}
}

// measureTime takes parents before their children, so that none which ends meanwhile counts twice.
func (t *Tree) measureTime(pids []int, sum time.Duration) {
	engine := false
	for _, pid := range pids {
		p, _ := readProcess(pid)
		sum, engine = sum+p.cpuTime, engine || p.engine
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.released {
		t.result.CPUTime, t.unseen = max(t.result.CPUTime, sum), t.unseen || engine
	}
}

func (t *Tree) measure(pids []int, peak resources.Bytes) {
	over := func(used resources.Bytes) bool { return t.limit > 0 && used > t.limit }
	used, largest := residentMemory(pids)
	// Forked processes share pages, which only the slower measure counts once.
	if len(pids) > 1 && (over(used) || used > peak+peak/16) {
		used = proportionalMemory(pids)
		if over(used) { // a child of vfork shows its parent's pages too, for a moment
			time.Sleep(settle)
			used = min(used, proportionalMemory(pids))
		}
	} else if len(pids) > 1 {
		used = 0
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.released {
		return
	}
	t.result.PeakMemory = max(t.result.PeakMemory, used, largest)
	if over(used) {
		t.stop(ByMemory, 0)
	}
}

// residentMemory returns what the processes hold that the kernel cannot simply drop, so not pages of files, and the
// highest that any one of them has ever been.
func residentMemory(pids []int) (sum, largest resources.Bytes) {
	for _, pid := range pids {
		sizes := readSizes(pid, "status")
		sum += resident(sizes)
		largest = max(largest, sizes["VmHWM"])
	}
	return sum, largest
}

func resident(status map[string]resources.Bytes) resources.Bytes {
	if anonymous, ok := status["RssAnon"]; ok {
		return anonymous + status["RssShmem"] + status["VmSwap"]
	}
	return status["VmRSS"] + status["VmSwap"] // before Linux 4.5
}

// proportionalMemory is residentMemory with each shared page divided among those that share it.
func proportionalMemory(pids []int) (sum resources.Bytes) {
	for _, pid := range pids {
		sizes := readSizes(pid, "smaps_rollup")
		if anonymous, ok := sizes["Pss_Anon"]; ok {
			sum += anonymous + sizes["Pss_Shmem"] + sizes["SwapPss"]
		} else if all, ok := sizes["Pss"]; ok { // before Linux 5.3
			sum += all + sizes["SwapPss"]
		} else {
			sum += resident(readSizes(pid, "status"))
		}
	}
	return sum
}
