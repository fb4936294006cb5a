package slurmlab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const (
	mungeDaemon      = "munged"
	controllerDaemon = "slurmctld"
	accountingDaemon = "slurmdbd"
	databaseDaemon   = "mariadbd"
)

func nodeDaemon(name string) string { return "slurmd-" + name }

var errClosed = errors.New("the test cluster is closed")

// PauseController freezes the controller. Commands time out, and take effect when it resumes.
func (l *Lab) PauseController() error { return l.signal(controllerDaemon, pauseSignal) }

// ResumeController undoes PauseController.
func (l *Lab) ResumeController() error { return l.signal(controllerDaemon, resumeSignal) }

// StopController shuts the controller down cleanly, with its state saved. Running jobs go on.
func (l *Lab) StopController(ctx context.Context) error {
	if err := l.signal(controllerDaemon, syscall.SIGTERM); err != nil {
		return err
	}
	// Unless it was paused, it may be gone already.
	if err := l.ResumeController(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return l.awaitExit(ctx, controllerDaemon)
}

// CrashController kills the controller, which loses the jobs that it accepted in the last few seconds.
func (l *Lab) CrashController() error { return l.kill(controllerDaemon) }

// LoseJobs removes all that a controller, which must not be running, has saved of its jobs and their numbers.
func (l *Lab) LoseJobs() error {
	saved, err := filepath.Glob(l.path("state/job_state*"))
	for _, path := range saved {
		err = errors.Join(err, os.Remove(path))
	}
	return err
}

// StartController starts the controller after a stop or a crash, and waits until it answers. The arguments go to
// slurmctld: with -c it forgets every job, and tells the accounts that they were canceled.
func (l *Lab) StartController(ctx context.Context, args ...string) error {
	if err := l.spawn(controllerDaemon, "slurmctld", append([]string{"-D"}, args...)...); err != nil {
		return err
	}
	// Unlike the other commands, ping does not sleep for a second when nobody listens.
	if err := l.awaitSuccess(ctx, controllerDaemon, "scontrol", "ping"); err != nil {
		return err
	}
	return l.awaitSuccess(ctx, controllerDaemon, "sinfo")
}

// RestartController is StopController, then StartController.
func (l *Lab) RestartController(ctx context.Context) error {
	if err := l.StopController(ctx); err != nil {
		return err
	}
	return l.StartController(ctx)
}

// KillNode kills a node's daemon and all its jobs' processes, as a power cut would. The controller notices after
// SlurmdTimeout, or when told by "scontrol update nodename=NAME state=down reason=TEXT".
func (l *Lab) KillNode(name string) error { return l.kill(nodeDaemon(name)) }

// CutOffNode kills a node's daemon alone, so that its jobs run on while the controller cannot reach them.
func (l *Lab) CutOffNode(name string) error { return l.signal(nodeDaemon(name), syscall.SIGKILL) }

// StartNode boots a node anew: whatever still ran on it is killed. It does not wait for the node to register.
func (l *Lab) StartNode(name string) error {
	return l.spawn(nodeDaemon(name), "slurmd", "-D", "-N", name)
}

// KillAccounting kills slurmdbd, so that sacct fails while the rest works.
func (l *Lab) KillAccounting() error { return l.kill(accountingDaemon) }

// spawn starts a daemon in place of any earlier one of that name.
func (l *Lab) spawn(name, program string, args ...string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.daemons == nil {
		return errClosed
	}
	if old := l.daemons[name]; old != nil {
		if err := old.kill(); err != nil {
			return err
		}
	}
	log, err := os.OpenFile(l.path("log", name+".out"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	spec := daemonSpec{args: append([]string{l.site.programs[program]}, args...), env: l.Env(), dir: l.Dir, log: log}
	spec.removesDir = name == mungeDaemon // the first to start, and never restarted
	d, err := startDaemon(spec)
	if err != nil {
		return fmt.Errorf("starting %s: %w", name, err)
	}
	l.daemons[name] = d
	return nil
}

func (l *Lab) with(name string, do func(*daemon) error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	d := l.daemons[name]
	if d == nil {
		return fmt.Errorf("the test cluster has no %s", name)
	}
	return do(d)
}

func (l *Lab) kill(name string) error { return l.with(name, (*daemon).kill) }

func (l *Lab) signal(name string, sig syscall.Signal) error {
	return l.with(name, func(d *daemon) error { return d.process.Signal(sig) })
}

func (l *Lab) alive(name string) bool { return l.signal(name, 0) == nil }

func (l *Lab) awaitExit(ctx context.Context, name string) error {
	return poll(ctx, "the end of "+name, func() bool { return !l.alive(name) })
}

func (l *Lab) awaitSuccess(ctx context.Context, name, program string, args ...string) error {
	var last error
	err := l.await(ctx, name, func() bool {
		_, last = l.Run(ctx, program, args...)
		return last == nil
	})
	if err != nil {
		return errors.Join(err, last)
	}
	return nil
}

// await waits until a daemon is ready, or has died.
func (l *Lab) await(ctx context.Context, name string, ready func() bool) error {
	if err := poll(ctx, name, func() bool { return !l.alive(name) || ready() }); err != nil {
		return err
	}
	if !l.alive(name) {
		return fmt.Errorf("%s exited", name)
	}
	return nil
}

func poll(ctx context.Context, what string, done func() bool) error {
	for pause := 10 * time.Millisecond; !done(); pause = min(2*pause, 200*time.Millisecond) {
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, ctx.Err())
		case <-time.After(pause):
		}
	}
	return nil
}
