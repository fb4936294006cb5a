package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/internal/host"
)

// Session runs a scheduler's commands for its [Dialect].
type Session interface {
	// Run runs one command. One that hangs, or whose host is out of reach, fails with executor.ErrUnavailable; one
	// that is not installed fails with exec.ErrNotFound. A non-zero exit is for the caller to judge.
	Run(ctx context.Context, stdin string, args ...string) (host.Output, error)

	// Environ returns the environment in which commands run. Of two entries for a name, the later counts.
	Environ(ctx context.Context) ([]string, error)

	// ReadFile reads a file on the scheduler's host, such as its configuration.
	ReadFile(ctx context.Context, path string) (string, error)
}

type session struct {
	host    host.Host
	dialect Dialect
	added   []string
	timeout time.Duration
}

func (s *session) Run(ctx context.Context, stdin string, args ...string) (host.Output, error) {
	env, err := s.Environ(ctx)
	if err != nil {
		return host.Output{}, err
	}
	out, err := s.host.Run(ctx, host.Command{Args: args, Env: env, Stdin: []byte(stdin), Timeout: s.timeout})
	if err != nil {
		return out, fmt.Errorf("%s: %w", args[0], err)
	}
	return out, nil
}

func (s *session) Environ(ctx context.Context) ([]string, error) {
	account, err := s.host.Account(ctx)
	if err != nil {
		return nil, err
	}
	return slices.Concat(s.dialect.Environ(slices.Clone(account.Env)), s.added), nil
}

func (s *session) ReadFile(ctx context.Context, path string) (string, error) {
	contents, err := s.host.Read(ctx, []host.Span{{Path: path}})
	if err != nil {
		return "", err
	}
	return string(contents[0].Data), contents[0].Err
}
