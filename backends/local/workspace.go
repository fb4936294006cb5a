package local

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/muster/muster/backends/local/internal/proc"
	"github.com/muster/muster/backends/local/internal/record"
	"github.com/muster/muster/internal/host"
)

// workspace is what an executor needs once it has a job to run.
type workspace struct {
	token      string
	dir        string        // private, and removed by close. Without a store it holds the jobs' files too
	owner      *record.Owner // nil without a store
	supervisor *proc.Supervisor
	shell      string // runs Site.Setup
	serial     atomic.Int64

	mu        sync.Mutex
	hostfiles map[int]string // by the number of ranks

	busy      chan struct{} // wakes the goroutine that attends to other processes
	leave     context.CancelFunc
	attendant sync.WaitGroup
}

func (b *backend) open(h *hardware) (*workspace, error) {
	b.opening.Lock()
	defer b.opening.Unlock()
	if b.workspace != nil {
		return b.workspace, nil
	}
	w := &workspace{token: rand.Text(), shell: preferredShell(), hostfiles: map[int]string{}, busy: make(chan struct{}, 1)}
	if err := w.makeDir(b.store); err != nil {
		return nil, err
	}
	opts := proc.Options{Token: w.token, Dir: w.dir, Logger: b.log}
	if w.owner != nil {
		opts.Lock = w.owner.Lock
	}
	var err error
	if w.supervisor, err = proc.NewSupervisor(opts); err != nil {
		return nil, errors.Join(err, w.removeDir())
	}
	b.mu.Lock()
	b.workspace, b.queue.free = w, newPool(h)
	b.mu.Unlock()

	ctx, leave := context.WithCancel(context.Background())
	w.leave = leave
	if w.owner != nil {
		w.attendant.Go(func() { b.attend(ctx) })
	}
	return w, nil
}

func (w *workspace) makeDir(store *record.Store) (err error) {
	if store != nil {
		if w.owner, err = store.Join(w.token); err != nil {
			return fmt.Errorf("StateDir: %w", err)
		}
		w.dir = w.owner.Dir
		return nil
	}
	temp, err := filepath.Abs(os.TempDir())
	if err == nil {
		w.dir, err = os.MkdirTemp(temp, "muster-")
	}
	return err
}

func (w *workspace) removeDir() error {
	if w.owner != nil {
		return w.owner.Leave()
	}
	return host.RemoveAll(w.dir)
}

func (w *workspace) stopAttending() {
	w.leave()
	w.attendant.Wait()
}

func (w *workspace) close() error {
	w.supervisor.Close()
	return w.removeDir()
}

// hostfile is shared by all the jobs with that many ranks.
func (w *workspace) hostfile(hostname string, ranks int) (string, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if path, ok := w.hostfiles[ranks]; ok {
		return path, nil
	}
	path := filepath.Join(w.dir, "hosts."+strconv.Itoa(ranks))
	if err := os.WriteFile(path, []byte(strings.Repeat(hostname+"\n", ranks)), 0o400); err != nil {
		_ = os.Remove(path)
		return "", err
	}
	w.hostfiles[ranks] = path
	return path, nil
}
