package pbslab

import (
	"bufio"
	_ "embed"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/shell"
)

//go:embed client.sh
var clientScript []byte

// call is one run of a command.
type call struct {
	args  []string // after the command's name
	stdin string
	env   map[string]string
	dir   string
}

// commands are those that need the server, each run with the lab locked.
var commands = map[string]func(*Lab, call) Reply{
	"qsub":     (*Lab).qsub,
	"qstat":    (*Lab).qstat,
	"qselect":  (*Lab).qselect,
	"qdel":     (*Lab).qdel,
	"qalter":   (*Lab).qalter,
	"qrls":     (*Lab).qrls,
	"qsig":     (*Lab).qsig,
	"pbsnodes": (*Lab).pbsnodes,
}

// install lays out the lab's directory, and returns the pipe into which each client writes its process ID.
func (l *Lab) install() (*os.File, error) {
	for _, dir := range []string{"bin", "calls", "spool", "home"} {
		if err := os.Mkdir(l.path(dir), 0o700); err != nil {
			return nil, err
		}
	}
	if err := writeProgram(l.path("bin", "pbsdsh"), clientScript); err != nil {
		return nil, err
	}
	for name := range commands {
		if err := os.Symlink("pbsdsh", l.path("bin", name)); err != nil {
			return nil, err
		}
	}
	if err := os.WriteFile(l.path("pid"), fmt.Appendln(nil, os.Getpid()), 0o600); err != nil {
		return nil, err
	}
	if err := mkfifo(l.path("door")); err != nil {
		return nil, err
	}
	// Open for writing too, so that the pipe does not end with each client.
	return os.OpenFile(l.path("door"), os.O_RDWR, 0)
}

func (l *Lab) listen(door *os.File) {
	for lines := bufio.NewScanner(door); lines.Scan(); {
		if pid, err := strconv.Atoi(lines.Text()); err == nil {
			l.work.Go(func() { l.answer(pid) })
		}
	}
}

func (l *Lab) answer(pid int) {
	base := l.path("calls", strconv.Itoa(pid))
	defer func() {
		for _, suffix := range []string{".args", ".stdin"} {
			os.Remove(base + suffix)
		}
	}()
	rawArgs, err := os.ReadFile(base + ".args")
	if err != nil {
		return
	}
	args := strings.Split(strings.TrimSuffix(string(rawArgs), "\x00"), "\x00")
	c := call{args: args[1:], env: map[string]string{}}
	// These fail for a client that was killed, whose request counts all the same.
	stdin, _ := os.ReadFile(base + ".stdin")
	environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	c.dir, _ = os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid))
	c.stdin = string(stdin)
	for pair := range strings.SplitSeq(string(environ), "\x00") {
		if name, value, ok := strings.Cut(pair, "="); ok {
			c.env[name] = value
		}
	}

	l.mu.Lock()
	l.calls[args[0]]++
	intercept := l.intercept
	l.mu.Unlock()
	serve := func() Reply { return l.serve(args[0], c) }
	var r Reply
	if intercept != nil {
		r = intercept(args, serve)
	} else {
		r = serve()
	}
	code := fmt.Sprintf("printf %%s %s\nprintf %%s %s >&2\nexit %d\n", shell.Quote(r.Stdout), shell.Quote(r.Stderr), r.Code)
	deliver(base+".reply", code, pid)
}

func (l *Lab) serve(command string, c call) (r Reply) {
	switch {
	case len(c.args) == 1 && c.args[0] == "--version":
		return Reply{Stdout: l.dialect.version}
	case command == "pbsdsh":
		return l.pbsdsh(c)
	}
	l.change(func() {
		if l.down || l.closed {
			r = l.refuseConnection(command, c)
		} else {
			r = commands[command](l, c)
		}
	})
	return r
}

func (l *Lab) refuseConnection(command string, c call) Reply {
	if l.pro() {
		const refused = "Connection refused\n"
		r := Reply{Stderr: refused + command + ": cannot connect to server head (errno=15010)\n", Code: 162}
		switch command {
		case "qstat":
			r.Code = 255
			if opts, _, _ := getopt(c.args, l.dialect.qstatOptions); opts.has('F') {
				r.Stdout = proJSON("", nil)
			}
		case "qdel":
			r.Stderr = refused + "Couldn't connect to cluster: head\n"
		case "pbsnodes":
			r = Reply{Stderr: refused + "pbsnodes: cannot connect to server head, error=15010\n", Code: 1}
		}
		return r
	}
	const attempt = "\nUnable to communicate with " + headFQDN + "(198.51.100.1)\n" +
		"Cannot connect to specified server host '" + headFQDN + "'.\n"
	last := command + ": cannot connect to server " + headFQDN
	switch command {
	case "pbsnodes":
		return Reply{Stderr: attempt + last + ", error=111 (Connection refused)\n", Code: 1}
	case "qstat":
		return Reply{Stderr: strings.Repeat(attempt, 3) + last + " (errno=111) Connection refused\n" +
			"qstat: Error (111 - Connection refused) \n", Code: 111}
	}
	return Reply{Stderr: attempt + last + " (errno=111) Connection refused\n", Code: 111}
}

func failure(code int, format string, a ...any) Reply {
	return Reply{Stderr: fmt.Sprintf(format, a...) + "\n", Code: code}
}

// add appends the reply for one more operand.
func (r *Reply) add(more Reply) {
	r.Stdout += more.Stdout
	r.Stderr += more.Stderr
	if more.Code != 0 {
		r.Code = more.Code
	}
}
