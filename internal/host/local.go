package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// Local returns this machine.
func Local() Host { return local{} }

type local struct{}

func (local) Account(context.Context) (Account, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		// Services often run without HOME.
		me, lookupErr := user.Current()
		if lookupErr != nil {
			return Account{}, fmt.Errorf("finding the home directory: %w", err)
		}
		home = me.HomeDir
	}
	dir, err := os.Getwd()
	if err != nil {
		return Account{}, fmt.Errorf("finding the working directory: %w", err)
	}
	return Account{Home: filepath.ToSlash(home), Dir: filepath.ToSlash(dir), Env: os.Environ()}, nil
}

func (local) Run(ctx context.Context, c Command) (Output, error) {
	path, err := lookPath(c.Args[0], c.Env)
	if err != nil {
		return Output{}, err
	}
	limited, cancel := c.limited(ctx)
	defer cancel()

	stdout, err := newCapture()
	if err != nil {
		return Output{}, err
	}
	stderr, err := newCapture()
	if err != nil {
		stdout.finish(time.Now())
		return Output{}, err
	}
	cmd := detached(limited, path, c.Args[1:], c.Env)
	cmd.Stdout, cmd.Stderr = stdout.in, stderr.in
	if len(c.Stdin) > 0 {
		cmd.Stdin = bytes.NewReader(c.Stdin)
	}
	err = cmd.Run()
	until := time.Now().Add(pipeGrace)
	out := Output{Stdout: stdout.finish(until), Stderr: stderr.finish(until)}
	switch {
	case err != nil && limited.Err() != nil:
		return Output{}, whyEnded(ctx, limited)
	case cmd.ProcessState == nil:
		return Output{}, err
	}
	out.ExitCode = exitCode(cmd.ProcessState)
	return out, nil
}

func (local) List(ctx context.Context, dirs []string) ([]Listing, error) {
	opened := openedDirs{}
	return each(ctx, dirs, func(dir string) Listing {
		var names []string
		if err := opened.try(dir, func() (err error) { names, err = namesIn(dir); return err }); err != nil {
			return Listing{Err: err}
		}
		return Listing{Names: slices.DeleteFunc(names, func(name string) bool { return name[0] == '.' })}
	})
}

func namesIn(dir string) ([]string, error) {
	f, err := open(dir, os.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(0)
}

func (local) Read(ctx context.Context, spans []Span) ([]Content, error) {
	opened := openedDirs{}
	return each(ctx, spans, func(span Span) (c Content) {
		c.Err = opened.try(span.Path, func() error { c = readSpan(span); return c.Err })
		return c
	})
}

// open does not wait for the other end of a named pipe. That flag also spares package os four calls to fcntl.
func open(path string, flag int, mode fs.FileMode) (*os.File, error) {
	return os.OpenFile(path, flag|syscall.O_NONBLOCK, mode)
}

var errNotRegular = errors.New("not a regular file")

func readSpan(span Span) Content {
	f, err := open(span.Path, os.O_RDONLY, 0)
	if err != nil {
		return Content{Err: err}
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return Content{Err: err}
	}
	if !info.Mode().IsRegular() {
		return Content{Err: &fs.PathError{Op: "read", Path: span.Path, Err: errNotRegular}}
	}
	start, length := span.within(info.Size())
	data := make([]byte, length)
	n, err := f.ReadAt(data, start)
	if err != nil && !errors.Is(err, io.EOF) {
		return Content{Err: err}
	}
	return Content{Data: data[:n], Size: info.Size()}
}

func (local) Interactive(args []string) []string { return slices.Clone(args) }

func (local) Close() error { return nil }

// each maps the items until ctx ends.
func each[In, Out any](ctx context.Context, items []In, do func(In) Out) ([]Out, error) {
	results := make([]Out, len(items))
	for i, item := range items {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		results[i] = do(item)
	}
	return results, nil
}
