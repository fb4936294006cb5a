package record

import (
	"context"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/host"
)

const (
	// An inbox is replaced long before the time in its name, after which nobody writes to it and anybody removes it.
	inboxLifetime = time.Hour
	inboxLapse    = 2 * time.Hour
	// inboxRetry is how soon another is tried where one could not be made.
	inboxRetry = time.Minute
	// closePatience bounds the removal of the inbox at Close.
	closePatience = 2 * time.Second
)

// inbox is a directory of this process's, in which scripts and other clients leave an empty file for each change to a
// job. One listing of it stands in for a look at every job.
type inbox struct {
	dir     string // empty if there is none
	renewAt time.Time
}

// collectNews marks the jobs that have been announced.
func (s *Store) collectNews(ctx context.Context, jobsDir string) error {
	if !time.Now().Before(s.inbox.renewAt) {
		return s.openInbox(ctx, jobsDir)
	}
	if s.inbox.dir == "" {
		return nil
	}
	listings, err := s.host.List(ctx, []string{s.inbox.dir})
	if err != nil {
		return err
	}
	if listings[0].Err != nil {
		return s.openInbox(ctx, jobsDir)
	}
	names := listings[0].Names
	if len(names) == 0 {
		return nil
	}
	for _, name := range names {
		id, _, _ := strings.Cut(name, ".")
		if j := s.jobs[executor.ID(id)]; j != nil {
			j.hasNews = true
		}
	}
	// The jobs are read after this, so news that comes in between under the same name is not lost.
	_, err = s.host.Delete(ctx, convert(names, func(name string) string { return s.inbox.dir + "/" + name }))
	return err
}

// openInbox leaves the store without one where StateDir is full or read-only.
func (s *Store) openInbox(ctx context.Context, jobsDir string) error {
	_, lapsed, err := s.inboxes(ctx, jobsDir)
	if err != nil {
		return err
	}
	if s.inbox.dir != "" {
		lapsed = append(lapsed, s.inbox.dir)
	}
	if len(lapsed) > 0 {
		if _, err := s.host.Remove(ctx, lapsed); err != nil {
			return err
		}
	}
	now := time.Now()
	dir := fmt.Sprintf("%s/%s/%d-%s", jobsDir, inboxDir, now.Add(inboxLapse).Unix(), NewNonce())
	if s.inbox = (inbox{dir: dir, renewAt: now.Add(inboxLifetime)}); s.host.Publish(ctx, dir, nil) != nil {
		s.inbox = inbox{renewAt: now.Add(inboxRetry)}
	}
	return ctx.Err()
}

// inboxes returns those of other processes.
func (s *Store) inboxes(ctx context.Context, jobsDir string) (open, lapsed []string, err error) {
	listings, err := s.host.List(ctx, []string{jobsDir + "/" + inboxDir})
	if err != nil {
		return nil, nil, err
	}
	for _, name := range listings[0].Names {
		digits, _, _ := strings.Cut(name, "-")
		dir := path.Join(jobsDir, inboxDir, name)
		switch lapse, err := strconv.ParseInt(digits, 10, 64); {
		case err != nil || dir == s.inbox.dir:
		case lapse > time.Now().Unix():
			open = append(open, dir)
		default:
			lapsed = append(lapsed, dir)
		}
	}
	return open, lapsed, nil
}

// announce tells other processes that this one has written to those jobs. One that misses it finds out in its turn.
func (l *Loaded) announce(ctx context.Context, jobs []*Job) error {
	open, _, err := l.store.inboxes(ctx, l.jobsDir)
	if err != nil || len(open) == 0 {
		return err
	}
	var notes []host.File
	for _, dir := range open {
		for _, j := range jobs {
			notes = append(notes, host.File{Path: dir + "/" + string(j.ID) + ".client", Unsynced: true})
		}
	}
	_, err = l.store.host.Create(ctx, notes)
	return err
}

// Close removes the inbox. Where that fails, the inbox lapses by itself.
func (s *Store) Close() {
	if s.inbox.dir != "" {
		ctx, cancel := context.WithTimeout(context.Background(), closePatience)
		defer cancel()
		_, _ = s.host.Remove(ctx, []string{s.inbox.dir})
	}
}
