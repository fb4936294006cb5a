package host

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const streamBuffer = 256 << 10

// feed writes all of the script's input.
func (s Script) feed(to io.Writer) error {
	if s.Stdin == nil {
		return nil
	}
	w := bufio.NewWriterSize(to, streamBuffer)
	if err := s.Stdin(w); err != nil {
		return err
	}
	return w.Flush()
}

func scriptFailure(code, said string) error {
	return errors.New(cmp.Or(lastLines(said, 3), "a transfer ended with exit code "+code))
}

// drained has a script's input read to its end, whatever becomes of the script.
const drained = `sh -c "$0" sh "$@"; code=$?; cat >/dev/null; exit "$code"`

func (local) Stream(ctx context.Context, s Script) error {
	env := append(os.Environ(), "LC_ALL=C", "PATH=/usr/bin:/bin:"+os.Getenv("PATH"))
	cmd := detached(ctx, "/bin/sh", append([]string{"-c", drained, s.Text}, s.Args...), env)
	said := &tailBuffer{}
	// A script leaves no child behind, and whoever takes its output may be slow.
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = s.Stdout, said, 0
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	fed := s.feed(stdin)
	stdin.Close()
	err = cmd.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() < 128 {
		err = scriptFailure(fmt.Sprint(exit.ExitCode()), said.String())
	}
	return cmp.Or(ctx.Err(), fed, err)
}

// A lane is a second ssh process, which runs one script at a time and lasts for all of them. So a transfer costs no login
// of its own, and the requests of the first never wait behind it.
type lane struct {
	nonce  string // ends a script's output, and then its messages
	stdin  io.WriteCloser
	stdout *bufio.Reader
	end    func() error // stops ssh, and says why it has ended
}

func (h *sshHost) openLane(ctx context.Context) (*lane, error) {
	// The first connection knows whether a login has just been refused.
	if _, err := h.connect(ctx); err != nil {
		return nil, err
	}
	program, env, err := h.program()
	if err != nil {
		return nil, err
	}
	l, said := &lane{nonce: rand.Text()}, &tailBuffer{}
	const loop = `nl=$(printf "\n."); nl=${nl%.}; exec 3>&1; while IFS= read -r request; do eval "$request"; done`
	life, kill := context.WithCancel(context.Background())
	cmd := detached(life, program, append(h.arguments(batchOptions...), `exec sh -c `+loginWord(`exec env -i PATH="$PATH" LC_ALL=C sh -c "$0"`)+" "+loginWord(loop)), env)
	cmd.Stderr = said
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		l.stdin, err = cmd.StdinPipe()
	}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		kill()
		return nil, fmt.Errorf("starting ssh: %s", err.Error())
	}
	l.stdout = bufio.NewReaderSize(stdout, streamBuffer)
	loggedIn := false
	l.end = sync.OnceValue(func() error {
		l.stdin.Close()
		lingering := time.AfterFunc(pipeGrace/4, kill)
		defer lingering.Stop()
		defer kill()
		_ = cmd.Wait() // Its state and its last words say more.
		return fmt.Errorf("ssh %s: %w", h.destination, explainExit(h.destination, loggedIn, cmd.ProcessState.ExitCode(), said.String()))
	})
	login, cancel := context.WithTimeout(ctx, h.silence)
	defer cancel()
	// This passes over whatever banners and profiles print.
	if lost, _ := l.run(login, Script{Text: ":", Stdout: io.Discard}); lost {
		return nil, cmp.Or(ctx.Err(), l.end())
	}
	loggedIn = true
	return l, nil
}

func (h *sshHost) Stream(ctx context.Context, s Script) (err error) {
	if err := h.transfers.Acquire(ctx, 1); err != nil {
		return err
	}
	defer h.transfers.Release(1)
	// A lane that has lain idle may have been cut meanwhile.
	if h.lane != nil {
		if lost, _ := h.lane.run(ctx, Script{Text: ":", Stdout: io.Discard}); lost {
			h.lane = nil
		}
	}
	if h.lane == nil {
		if h.lane, err = h.openLane(ctx); err != nil {
			return err
		}
	}
	lost, err := h.lane.run(ctx, s)
	if lost {
		err, h.lane = cmp.Or(ctx.Err(), err, h.lane.end()), nil
	}
	return err
}

// run returns whether the lane has been ended, and the error of the script or of its input or output.
func (l *lane) run(ctx context.Context, s Script) (lost bool, err error) {
	defer context.AfterFunc(ctx, func() { _ = l.end() })()
	request := fmt.Sprintf(`said=$({ head -c %d | sh -c %s %s %s; } 2>&1 >&3 3>&-); printf '%%s%%s %%s%%s' %[5]s "$?" "$said" %[5]s`+"\n",
		s.Size, word(drained), word(s.Text), words(s.Args), l.nonce)
	var sending errgroup.Group
	sending.Go(func() error {
		to := &watchedWriter{Writer: l.stdin}
		_, _ = io.WriteString(to, request)
		if err := s.feed(to); err != nil && !to.failed {
			_ = l.end()
			return err
		}
		return nil
	})
	to, trailer := &watchedWriter{Writer: cmp.Or(s.Stdout, io.Discard)}, &tailBuffer{}
	if err = l.copyUntilNonce(to); err == nil {
		err = l.copyUntilNonce(trailer)
	}
	if lost = err != nil; lost {
		if _ = l.end(); !to.failed {
			err = nil
		}
	}
	if fed := sending.Wait(); fed != nil || lost {
		return true, cmp.Or(fed, err)
	}
	if code, said, _ := strings.Cut(trailer.String(), " "); code != "0" {
		return false, scriptFailure(code, said)
	}
	return false, nil
}

func (l *lane) copyUntilNonce(to io.Writer) error {
	for {
		if _, err := l.stdout.Peek(len(l.nonce)); err != nil {
			return err
		}
		data, _ := l.stdout.Peek(l.stdout.Buffered())
		before, _, found := bytes.Cut(data, []byte(l.nonce))
		used := len(before) + len(l.nonce)
		if !found {
			before = data[:len(data)-len(l.nonce)+1]
			used = len(before)
		}
		_, err := to.Write(before)
		if _, _ = l.stdout.Discard(used); err != nil || found {
			return err
		}
	}
}

// watchedWriter tells its own failures from those of what is written to it.
type watchedWriter struct {
	io.Writer
	failed bool
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.failed = w.failed || err != nil
	return n, err
}
