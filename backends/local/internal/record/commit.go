package record

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// syncsAtOnce lets the file system commit many files together.
const syncsAtOnce = 32

// committer puts new jobs on the disk in groups, so that a Submit need not wait for it and many share one wait.
type committer struct {
	mu   sync.Mutex
	next *commit // takes new files; nil if there are none
	busy bool    // the goroutine runs

	running sync.WaitGroup
}

// commit is one group.
type commit struct {
	files []string
	done  chan struct{}
	err   error
}

func (c *committer) add(record string) *commit {
	dir := filepath.Dir(record)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.next == nil {
		c.next = &commit{files: []string{filepath.Dir(dir)}, done: make(chan struct{})}
	}
	c.next.files = append(c.next.files, record, dir)
	if !c.busy {
		c.busy = true
		c.running.Go(c.run)
	}
	return c.next
}

func (c *committer) run() {
	for {
		c.mu.Lock()
		group := c.next
		c.next, c.busy = nil, group != nil
		if c.mu.Unlock(); group == nil {
			return
		}
		var syncing errgroup.Group
		syncing.SetLimit(syncsAtOnce)
		for _, path := range group.files {
			syncing.Go(func() error { return syncPath(path) })
		}
		group.err, group.files = syncing.Wait(), nil
		close(group.done)
	}
}

// syncPath passes over what has been forgotten meanwhile, and what the file system cannot sync.
func syncPath(path string) error {
	f, err := os.Open(path)
	if err == nil {
		err = errors.Join(f.Sync(), f.Close())
	}
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) {
		return nil
	}
	return err
}

// Close waits until every job that has been created is on the disk.
func (s *Store) Close() { s.commits.running.Wait() }

// AwaitDisk returns once the job's record would outlast a power cut. A job must not start before, or its key could run
// again. Unlike the other methods, it is safe for concurrent use.
func (j *Journal) AwaitDisk() error {
	<-j.commit.done
	return j.commit.err
}
