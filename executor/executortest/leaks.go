package executortest

import (
	"runtime/pprof"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/testing/leftover"
)

const (
	// goroutineLabel is inherited by every goroutine that a check starts, which tells them from those of other tests.
	goroutineLabel = "executortest"
	// markVariable does the same for processes.
	markVariable = "CONFORMANCE_MARK"
)

// leakPatience is how long something that has been told to end may take over it on a loaded machine. Only the suite's
// own tests change it.
var leakPatience = 10 * time.Second

func checkNoGoroutines(t *testing.T, token string) {
	t.Helper()
	if left := leftover.After(leakPatience, func() []string { return labelledGoroutines(token) }); len(left) > 0 {
		t.Errorf("goroutines outlived Close:\n\n%s", strings.Join(left, "\n\n"))
	}
}

func labelledGoroutines(token string) []string {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder cannot fail
	var stacks []string
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		// Idle HTTP connections belong to their transport, which executors may share.
		if strings.Contains(stack, token) && !strings.Contains(stack, "net/http.(*persistConn)") {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}

// noProcesses checks that no process of the check's jobs is left. It sees only this machine, and only through /proc.
func (c *checkContext) noProcesses() {
	c.Helper()
	marked := func() []leftover.Process { return leftover.Processes("environ", markVariable+"="+c.mark) }
	if left := leftover.After(leakPatience, marked); len(left) > 0 {
		c.Fatalf("processes outlived their job: %v", left)
	}
}
