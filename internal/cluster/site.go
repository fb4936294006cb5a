package cluster

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/lazy"
)

const (
	limitsLifetime = 10 * time.Minute
	// failureLifetime keeps a scheduler that does not answer from being asked for every job.
	failureLifetime = 5 * time.Second
)

// site is what is found out about the cluster when it is first needed.
type site struct {
	name      *lazy.Value[string]
	jobsDir   *lazy.Value[string] // has one entry for each job of the namespace
	limits    *lazy.Value[Limits]
	walltimes *lazy.Value[[]time.Duration]

	defaultLimits atomic.Pointer[Limits] // as the dialect gave them with its latest error
}

func newSite(opts Options, h host.Host, d Dialect) *site {
	s := &site{
		name:      lazy.New(d.ClusterName, lazy.Keep{Failure: failureLifetime}),
		walltimes: lazy.New(d.Walltimes, lazy.Keep{Value: limitsLifetime, Failure: failureLifetime}),
	}
	s.jobsDir = lazy.New(func(ctx context.Context) (string, error) { return s.findJobsDir(ctx, opts, h) }, lazy.Keep{})
	s.defaultLimits.Store(&Limits{})
	s.limits = lazy.New(func(ctx context.Context) (Limits, error) {
		limits, err := d.Limits(ctx)
		if err != nil {
			s.defaultLimits.Store(&limits)
		}
		return limits, err
	}, lazy.Keep{Value: limitsLifetime, Failure: failureLifetime})
	return s
}

func (s *site) findJobsDir(ctx context.Context, opts Options, h host.Host) (string, error) {
	account, err := h.Account(ctx)
	if err != nil {
		return "", err
	}
	dir := opts.StateDir
	switch {
	case dir == "":
		name, err := s.name.Get(ctx)
		if err != nil {
			return "", fmt.Errorf("the default StateDir is named after the cluster: %w", err)
		}
		dir = path.Join(account.Home, ".muster", path.Clean("/"+name))
	case dir == "~" || strings.HasPrefix(dir, "~/"):
		dir = path.Join(account.Home, dir[1:])
	}
	// The script runs elsewhere, so even a path from a relative HOME must be made absolute.
	return path.Join(resolve(account.Dir, dir), namespaceDir(opts.Site.Namespace)), nil
}

// resolve leaves dots alone: what ".." means depends on the links that lead to it.
func resolve(base, name string) string {
	switch {
	case name == "":
		return base
	case path.IsAbs(name):
		return name
	}
	return strings.TrimSuffix(base, "/") + "/" + name
}

// namespaceDir is distinct for each namespace, even where the file system ignores case.
func namespaceDir(namespace string) string {
	if namespace == "" {
		return "default"
	}
	sum := sha256.Sum256([]byte(namespace))
	return fmt.Sprintf("%s%x", label(namespace), sum[:10])
}

// label returns a few plain words of any text, for people to know it by. It is empty, or starts with a letter and
// ends with a dash.
func label(text string) string {
	const most = 20
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	plain := strings.TrimLeft(strings.Join(words, "-"), "0123456789-")
	if plain == "" {
		return ""
	}
	return strings.TrimSuffix(plain[:min(len(plain), most)], "-") + "-"
}
