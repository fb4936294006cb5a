package pbs

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/resources"
)

// server is the cluster.Dialect of both families.
type server struct {
	session    cluster.Session
	configured Dialect
	noSelect   bool
	siteNative []string

	detected    memo[Dialect]
	user        memo[string]
	gpuResource memo[string]
	noUserView  memo[bool] // this qstat has no full listing by user
	waiters     memo[map[string]waiter]
}

var _ cluster.Dialect = (*server)(nil)

func newServer(s cluster.Session, opts Options) *server {
	srv := &server{session: s, configured: opts.Dialect, noSelect: opts.NoSelect, siteNative: slices.Clone(opts.Site.Native)}
	srv.gpuResource.set(opts.GPUResource)
	return srv
}

// memo holds what has been learned of the server. No lock is held during a call, so two may learn the same.
type memo[T any] struct {
	mu    sync.Mutex
	value T
}

func (m *memo[T]) get() T {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.value
}

func (m *memo[T]) set(value T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.value = value
}

// Environ drops what would hide jobs from qstat or make qsub take the submitter for a job.
func (*server) Environ(user []string) []string {
	dropped := []string{"PBS_QSTAT_", "PBS_DPREFIX=", "PBS_JOBID=", "PBS_ENVIRONMENT=", "PBSDEBUG=", "LC_ALL="}
	return append(slices.DeleteFunc(user, func(entry string) bool {
		return slices.ContainsFunc(dropped, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	}), "LC_ALL=C")
}

var (
	proVersion    = regexp.MustCompile(`(?m)^pbs_version = `)
	torqueVersion = regexp.MustCompile(`(?mi)^version: \d`)
)

// dialect asks the client, which needs no server. It does so even if the options say, because Torque runs a request
// in PBS Pro's words on one core without complaint.
func (s *server) dialect(ctx context.Context) (Dialect, error) {
	if d := s.detected.get(); d != "" {
		return d, nil
	}
	out, err := s.session.Run(ctx, "", "qstat", "--version")
	if err != nil {
		return "", err
	}
	d := s.configured
	switch text := out.Stdout + out.Stderr; {
	case proVersion.MatchString(text):
		d = Pro
	case torqueVersion.MatchString(text):
		d = Torque
	case d == "":
		return "", &resources.Error{Kind: resources.ErrUnsupported, Field: "Options.Dialect",
			Problem: fmt.Sprintf("qstat --version names neither Torque nor PBS Pro (%s)", said(out)), Hint: "set it, if the server is one of them"}
	}
	if d != cmp.Or(s.configured, d) {
		return "", &resources.Error{Kind: resources.ErrInvalid, Field: "Options.Dialect",
			Problem: fmt.Sprintf("is %q, but the client belongs to %q", s.configured, d), Hint: "leave it empty"}
	}
	s.detected.set(d)
	return d, nil
}

// userName does not trust USER: with a wrong name, every job would seem to be gone.
func (s *server) userName(ctx context.Context) (string, error) {
	if name := s.user.get(); name != "" {
		return name, nil
	}
	out, err := s.query(ctx, "id", "-un")
	name := strings.TrimSpace(out)
	if err == nil {
		s.user.set(name)
	}
	return name, err
}

// ClusterName is the server's host name without its domain or port. It comes from the client's settings where they
// can be found, so that it is known while the server is down.
func (s *server) ClusterName(ctx context.Context) (string, error) {
	d, err := s.dialect(ctx)
	if err != nil {
		return "", err
	}
	environ, err := s.session.Environ(ctx)
	if err != nil {
		return "", err
	}
	env := settingsOf(environ)
	name := cmp.Or(env["PBS_DEFAULT"], env["PBS_SERVER"])
	if name == "" && d == Pro {
		conf, _ := s.session.ReadFile(ctx, cmp.Or(env["PBS_CONF_FILE"], "/etc/pbs.conf"))
		name = settingsOf(strings.Fields(conf))["PBS_SERVER"]
	}
	if name == "" {
		// Where Torque keeps its settings is fixed when it is built, but the client names the server when it fails too.
		out, err := s.session.Run(ctx, "", "qstat", "-B", "-f")
		if err != nil {
			return "", err
		}
		m := serverName.FindStringSubmatch(out.Stdout + out.Stderr)
		if m == nil {
			return "", unavailable("qstat", out)
		}
		name = m[1]
	}
	return cmp.Or(firstLabel.FindString(name), "pbs"), nil
}

var (
	serverName = regexp.MustCompile(`(?m)(?:^Server:|cannot connect to server) (\S+)`)
	firstLabel = regexp.MustCompile(`^[0-9][0-9.]*\b|^[\w-]+`)
)

func settingsOf(entries []string) map[string]string {
	values := map[string]string{}
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		values[name] = value
	}
	return values
}

// query runs a command that changes nothing, so any failure of it is worth another try.
func (s *server) query(ctx context.Context, args ...string) (string, error) {
	out, err := s.session.Run(ctx, "", args...)
	if err != nil {
		return "", err
	}
	if out.ExitCode != 0 {
		return "", unavailable(args[0], out)
	}
	return out.Stdout, nil
}

func unavailable(command string, out host.Output) error {
	return fmt.Errorf("%w: %s: %s", executor.ErrUnavailable, command, said(out))
}

// outagePattern matches a failure to reach the server, or to hear its answer.
var outagePattern = regexp.MustCompile(`(?i)cannot connect|could ?n.t connect|unable to communicate|connection (refused|reset)|` +
	`timed? ?out|end of file|premature end|communication failure|protocol error|no free connections|trqauthd|pbs_iff|` +
	`invalid credential|server (is )?(shutting down|busy)|currently too busy|system error`)

// maxSaid bounds what an error repeats of a command's output.
const maxSaid = 600

// said is the gist of a command's complaint: each line once, without the usage text.
func said(out host.Output) string {
	text, _, _ := strings.Cut(cmp.Or(strings.TrimSpace(out.Stderr), out.Stdout), "usage:")
	var lines []string
	size := 0
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && size < maxSaid && !slices.Contains(lines, line) {
			line = line[:min(len(line), maxSaid)]
			lines, size = append(lines, line), size+len(line)
		}
	}
	return strings.Join(append(lines, fmt.Sprintf("exit status %d", out.ExitCode)), "; ")
}

// Explain has nothing to read: jobs' own logs are discarded. Both servers deliver one by a remote copy after the job has
// ended, which by then may have been forgotten, and OpenPBS holds the job's nodes while it tries.
func (*server) Explain(string) (cluster.Row, bool) { return cluster.Row{}, false }
