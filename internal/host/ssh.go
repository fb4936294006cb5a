package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/sync/semaphore"

	"github.com/muster/muster/internal/lazy"
	"github.com/muster/muster/internal/shell"
)

// sshConfigVariable names a file to use in place of ~/.ssh/config.
const sshConfigVariable = "MUSTER_SSH_CONFIG"

// refusalHold is how long a refused login stands for new ones. Sites ban addresses that fail often.
const refusalHold = 10 * time.Second

var errClosed = errors.New("the connection is closed")

// SSH returns the host that the system's ssh reaches as destination. It connects on first use, and again after a
// connection is lost. Calls in progress at that moment fail with ErrUnreachable; a login that needs a prompt, or a
// host key that ssh does not accept, is another error.
//
// env is added to ssh's environment, with its PATH in front of this process's. MUSTER_SSH_CONFIG, there or in this
// process's environment, names the configuration file to use in place of the user's.
//
// Run passes on only those variables that a shell can export.
func SSH(destination string, env []string) Host {
	env = slices.Concat(os.Environ(), env)
	if theirs, ours := getenv(env, "PATH"), os.Getenv("PATH"); theirs != ours {
		env = append(env, "PATH="+theirs+string(os.PathListSeparator)+ours)
	}
	h := &sshHost{destination: destination, env: env, silence: silenceLimit, transfers: semaphore.NewWeighted(1)}
	h.loginEnv = lazy.New(h.logIn, lazy.Keep{})
	return h
}

type sshHost struct {
	destination string
	env         []string
	silence     time.Duration

	loginEnv *lazy.Value[[]string]

	transfers *semaphore.Weighted // guards lane
	lane      *lane

	mu      sync.Mutex
	current *connection
	closed  bool
}

// batchOptions undo whatever in the user's configuration suits only a person's session. With ControlMaster=no, ssh
// still uses a master that is running, and leaves none behind.
var batchOptions = []string{
	"-T", "-x", "-o", "BatchMode=yes", "-o", "ControlMaster=no", "-o", "ClearAllForwardings=yes",
	"-o", "PermitLocalCommand=no", "-o", "ConnectTimeout=30", "-o", "ServerAliveInterval=15", "-o", "ServerAliveCountMax=4",
}

func (h *sshHost) arguments(options ...string) []string {
	args := slices.Concat(options, []string{"-o", "RemoteCommand=none"})
	if config := getenv(h.env, sshConfigVariable); config != "" {
		args = append(args, "-F", config)
	}
	return append(args, "--", h.destination)
}

func (h *sshHost) connect(ctx context.Context) (*connection, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c, err := h.shared()
	if err != nil {
		return nil, err
	}
	select {
	case <-c.ready:
		return c, nil
	case <-c.done:
		return nil, c.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// shared returns the connection that is open or opening, and dials if there is none.
func (h *sshHost) shared() (*connection, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil, errClosed
	}
	if c := h.current; c != nil {
		select {
		case <-c.done:
			if !errors.Is(c.err, ErrUnreachable) && time.Since(c.endedAt) < refusalHold {
				return nil, c.err
			}
		default:
			return c, nil
		}
	}
	program, env, err := h.program()
	if err != nil {
		return nil, err
	}
	h.current, err = dial(h.destination, program, h.arguments(batchOptions...), env, h.silence)
	return h.current, err
}

// program returns the path of ssh, and its environment.
func (h *sshHost) program() (program string, env []string, err error) {
	if d := h.destination; d == "" || d[0] == '-' || strings.ContainsFunc(d, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
		return "", nil, fmt.Errorf("%q is not an ssh destination: write host, user@host or ssh://user@host:port, and put options in ssh's configuration", d)
	}
	if program, err = lookPath("ssh", h.env); err != nil {
		// Not exec.ErrNotFound, which would be taken for the scheduler's command.
		return "", nil, errors.New("ssh is not in PATH: install the OpenSSH client")
	}
	// BatchMode does not reach a jump host's ssh. With no terminal and no askpass, it cannot prompt either.
	return program, slices.Concat(h.env, []string{"SSH_ASKPASS_REQUIRE=never"}), nil
}

func (h *sshHost) Run(ctx context.Context, command Command) (Output, error) {
	if slices.ContainsFunc(slices.Concat(command.Args, command.Env), func(s string) bool { return strings.Contains(s, "\x00") }) {
		return Output{}, fmt.Errorf("%s: an argument or a variable holds a NUL byte", command.Args[0])
	}
	c, err := h.connect(ctx)
	if err != nil {
		return Output{}, err
	}
	limited, cancel := command.limited(ctx)
	defer cancel()

	var r request
	r.call("find_program", words(remoteCandidates(command)), "&& run", format(command.Stdin),
		words(exportable(command.Env)), `-- "$program"`, words(command.Args[1:]))
	sent := c.enqueue(r, true)
	answer, err := c.await(limited, sent)
	if err != nil {
		c.enqueue(request{"abort " + strconv.Itoa(sent.id)}, false)
		if limited.Err() != nil {
			err = whyEnded(ctx, limited)
		}
		return Output{}, err
	}
	c.enqueue(request{"release " + strconv.Itoa(sent.id)}, false)
	if len(answer.results) > 0 {
		return Output{}, &exec.Error{Name: command.Args[0], Err: exec.ErrNotFound}
	}
	out, err := answer.output(c.mark)
	if err != nil {
		return Output{}, fmt.Errorf("%s: %w", command.Args[0], err)
	}
	return out, nil
}

// remoteCandidates lists where the program may be, by the host's rules for paths and not this machine's.
func remoteCandidates(c Command) []string {
	if strings.Contains(c.Args[0], "/") {
		return c.Args[:1]
	}
	var candidates []string
	for dir := range strings.SplitSeq(getenv(c.Env, "PATH"), ":") {
		if path.IsAbs(dir) {
			candidates = append(candidates, dir+"/"+c.Args[0])
		}
	}
	return candidates
}

// bash evaluates what is assigned to these variables.
var arithmetic = []string{"BASHPID", "HISTCMD", "MAILCHECK", "OPTIND", "RANDOM", "SECONDS", "SRANDOM"}

func exportable(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, found := strings.Cut(entry, "=")
		return !found || !shell.IsName(name) || slices.Contains(arithmetic, name)
	})
}

func (h *sshHost) Interactive(args []string) []string {
	// A login shell has the scheduler on its PATH.
	command := []string{"sh", "-lc", `exec "$@"`, "sh"}
	command = append(command, args...)
	for i, arg := range command {
		command[i] = loginWord(arg)
	}
	return slices.Concat([]string{"ssh"}, h.arguments("-t"), []string{strings.Join(command, " ")})
}

func (h *sshHost) Close() error {
	h.mu.Lock()
	c := h.current
	h.closed = true
	h.mu.Unlock()
	if c != nil {
		c.close()
	}
	if h.transfers.Acquire(context.Background(), 1) == nil {
		defer h.transfers.Release(1)
		if h.lane != nil {
			_, h.lane = h.lane.end(), nil
		}
	}
	return nil
}
