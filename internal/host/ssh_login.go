package host

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// printEnv is shell that prints the environment between two marks. The quotes keep the marks out of its own text,
// which a variable may hold.
func printEnv(mark string) string {
	return fmt.Sprintf(`echo "%s"begin; env -0; echo "%s"end`, mark, mark)
}

// readEnv reads what printEnv printed, after whatever banners and profiles did.
func readEnv(in *bufio.Reader, mark string) ([]string, error) {
	for {
		line, err := in.ReadString('\n')
		if err != nil {
			return nil, err
		}
		if strings.HasSuffix(line, mark+"begin\n") {
			break
		}
	}
	var text strings.Builder
	for {
		line, err := in.ReadString('\n')
		if err != nil {
			return nil, err
		}
		line, last := strings.CutSuffix(line, mark+"end\n")
		text.WriteString(line)
		if last {
			return strings.FieldsFunc(text.String(), func(r rune) bool { return r == 0 }), nil
		}
	}
}

func (h *sshHost) Account(ctx context.Context) (Account, error) {
	env, err := h.loginEnv.Get(ctx)
	if err != nil {
		return Account{}, err
	}
	home := getenv(env, "HOME")
	return Account{Home: home, Dir: home, Env: slices.Clone(env)}, nil
}

// logIn returns the environment of a login shell, which is where sites put the scheduler on the PATH. sshd runs
// commands without one.
func (h *sshHost) logIn(ctx context.Context) ([]string, error) {
	c, err := h.connect(ctx)
	if err != nil {
		return nil, err
	}
	if !path.IsAbs(getenv(c.env, "HOME")) {
		return nil, fmt.Errorf("ssh %s: the session has no HOME, or its env has no option -0", h.destination)
	}
	// The command is on the input too, for csh, whose -l must stand alone, and for a profile that ends in "exec zsh".
	command := "exec sh -c " + loginWord(printEnv(c.mark))
	args := []string{getenv(c.env, "SHELL"), "-l"}
	if !strings.HasSuffix(args[0], "csh") {
		args = append(args, "-c", command)
	}
	out, err := h.Run(ctx, Command{Args: args, Env: c.env, Stdin: []byte(command + "\n"), Timeout: h.silence})
	if errors.Is(err, ErrUnreachable) || ctx.Err() != nil {
		return nil, fmt.Errorf("reading the login environment: %w", cmp.Or(ctx.Err(), err))
	}
	env, _ := readEnv(bufio.NewReader(strings.NewReader(out.Stdout)), c.mark)
	if !path.IsAbs(getenv(env, "HOME")) {
		// The profile ends every shell that has no terminal.
		return c.env, nil
	}
	return env, nil
}

// explainExit says why ssh ended. What waiting cannot cure is not ErrUnreachable, so that nothing retries it until
// the site locks the account.
func explainExit(destination string, loggedIn bool, code int, stderr string) error {
	said := lastLines(stderr, 3)
	mentions := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(stderr, phrase) })
	}
	switch {
	case loggedIn:
		return fmt.Errorf("%w: the connection was lost: %s", ErrUnreachable, lastLines(stderr, 1))
	case mentions("Host key verification failed"):
		return fmt.Errorf("the host's key is unknown or has changed (%s): run \"ssh %s\" once to check it", lastLines(stderr, 2), destination)
	case mentions("Permission denied (", "Too many authentication failures"):
		return fmt.Errorf("cannot log in without a prompt (%s): load a key with ssh-add, or, for a password or a second "+
			"factor, set ControlMaster and ControlPath in your ssh configuration and leave \"ssh %s\" open", lastLines(stderr, 1), destination)
	case mentions("bad configuration options", "Bad configuration option", "Can't open user config file", "Bad owner or permissions",
		"Unable to negotiate", "contains invalid characters", "usage: ssh"):
		return fmt.Errorf("ssh's configuration does not work (%s): correct it until \"ssh %s true\" succeeds", said, destination)
	case code >= 0 && code < 128:
		return fmt.Errorf("the login ended with status %d before sh started (%s): check that \"ssh %s sh -c true\" succeeds", code, said, destination)
	}
	return fmt.Errorf("%w: %s", ErrUnreachable, said)
}
