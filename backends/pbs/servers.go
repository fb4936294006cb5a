package pbs

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/refusal"
)

// servers is the default server together with those that jobs have named, as in "main@other". A job at one of those
// has the ID "number;server", and every command about it goes there.
type servers struct {
	*server
	opts Options

	mu     sync.Mutex
	others map[string]*server
}

func newServers(s cluster.Session, opts Options) *servers {
	return &servers{server: newServer(s, opts), opts: opts, others: map[string]*server{}}
}

// elsewhere is a session whose commands have another default server.
type elsewhere struct {
	cluster.Session
	name string
}

func (e elsewhere) Run(ctx context.Context, stdin string, args ...string) (host.Output, error) {
	return e.Session.Run(ctx, stdin, append([]string{"env", "PBS_DEFAULT=" + e.name, "PBS_SERVER=" + e.name}, args...)...)
}

// named returns a server, and reports whether it was known before. "" is the default one.
func (s *servers) named(name string) (*server, bool) {
	if name == "" {
		return s.server, true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	_, known := s.others[name]
	if !known {
		s.others[name] = newServer(elsewhere{s.session, name}, s.opts)
	}
	return s.others[name], known
}

// serverOf returns the server that rendered options name, unless that is the default one.
func (s *servers) serverOf(ctx context.Context, options []string) (name string) {
	if i := slices.Index(options, "-q"); i >= 0 && i+1 < len(options) {
		_, name, _ = strings.Cut(options[i+1], "@")
	}
	if name == "" {
		return ""
	}
	if own, _ := s.ClusterName(ctx); firstLabel.FindString(name) == own {
		return ""
	}
	return name
}

func joinID(id, name string) string { return strings.TrimSuffix(id+";"+name, ";") }

func (s *servers) Submit(ctx context.Context, b cluster.Submission) (string, error) {
	name := s.serverOf(ctx, b.Options)
	b.After = slices.Clone(b.After)
	for i, parent := range b.After {
		var at string
		if b.After[i].SubmissionID, at, _ = strings.Cut(parent.SubmissionID, ";"); at != name {
			return "", refusal.Unsupported("After", "a job that it waits for is at another server", "use queues of one server, or wait for that job first")
		}
	}
	at, known := s.named(name)
	id, err := at.Submit(ctx, b)
	if err == nil {
		return joinID(id, name), nil
	}
	if !known && !errors.Is(err, executor.ErrUnavailable) {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.others, name) // It may not exist, and must not fail every listing.
	}
	return "", err
}

// gather calls ask for each server that has some of the IDs, and returns the rows with their servers' names.
func (s *servers) gather(ids []string, ask func(at *server, known bool, ids []string) ([]cluster.Row, error)) (all []cluster.Row, err error) {
	byServer := map[string][]string{}
	for _, id := range ids {
		id, name, _ := strings.Cut(id, ";")
		byServer[name] = append(byServer[name], id)
	}
	for _, name := range slices.Sorted(maps.Keys(byServer)) {
		at, known := s.named(name)
		rows, err := ask(at, known, byServer[name])
		if err != nil {
			return nil, err
		}
		for i := range rows {
			rows[i].ID, rows[i].SubmissionID = joinID(rows[i].ID, name), joinID(rows[i].SubmissionID, name)
		}
		all = append(all, rows...)
	}
	return all, nil
}

func (s *servers) Queue(ctx context.Context) ([]cluster.Row, error) {
	every := []string{""}
	s.mu.Lock()
	for name := range s.others {
		every = append(every, ";"+name)
	}
	s.mu.Unlock()
	return s.gather(every, func(at *server, _ bool, _ []string) ([]cluster.Row, error) { return at.Queue(ctx) })
}

func (s *servers) History(ctx context.Context, ids []string) ([]cluster.Row, error) {
	return s.gather(ids, func(at *server, known bool, ids []string) ([]cluster.Row, error) {
		if !known {
			// A process that did not submit a job hears of its server only now, and the job may well be alive there.
			return at.Queue(ctx)
		}
		return at.History(ctx, ids)
	})
}

func (s *servers) Probe(ctx context.Context, id string) ([]cluster.Row, error) {
	return s.gather([]string{id}, func(at *server, _ bool, ids []string) ([]cluster.Row, error) { return at.Probe(ctx, ids[0]) })
}

func (s *servers) Cancel(ctx context.Context, ids []string) error {
	_, err := s.gather(ids, func(at *server, _ bool, ids []string) ([]cluster.Row, error) { return nil, at.Cancel(ctx, ids) })
	return err
}

func (s *servers) Release(ctx context.Context, ids []string) error {
	_, err := s.gather(ids, func(at *server, _ bool, ids []string) ([]cluster.Row, error) { return nil, at.Release(ctx, ids) })
	return err
}
