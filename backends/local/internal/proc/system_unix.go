//go:build unix && !linux

package proc

import (
	"syscall"

	"github.com/muster/muster/resources"
)

// TracksTrees says whether memory is measured and processes are followed out of their group.
const TracksTrees = false

// system sees a tree only as process groups.
type system struct{ reapers []int }

type members struct{}

func openSystem() *system { return &system{} }

func (*system) close() {}

func (*system) survey(t *Tree) (alive, unsure bool) {
	for _, l := range t.leaders {
		if syscall.Kill(-l.pid, 0) == nil {
			return true, false
		}
	}
	return false, false
}

func (*system) sample([]*Tree) {}

// reap has nothing left to do after awaitExit.
func (*system) reap(*leader) resources.Bytes { return 0 }

func (members) signalStrays(*Tree, syscall.Signal) {}

func awaitExit(l *leader) (syscall.WaitStatus, error) { return wait4(l.pid, &l.usage) }

// KillLeftovers does nothing here: without /proc, a dead supervisor's processes cannot be told from others.
func KillLeftovers(string) {}
