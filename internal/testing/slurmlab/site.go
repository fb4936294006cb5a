package slurmlab

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/testing/testtool"
)

var (
	daemonPrograms     = []string{"slurmctld", "slurmd", "munged", "munge"}
	accountingPrograms = []string{"slurmdbd", "mariadbd", "mariadb", "mariadb-install-db"}
	clientPrograms     = []string{"sacct", "sacctmgr", "salloc", "sbatch", "scancel", "scontrol", "sdiag", "sinfo", "squeue", "srun"}

	// A lab's directory holds Unix sockets, and is written unquoted in configuration files.
	usableTempDir = regexp.MustCompile(`^/[A-Za-z0-9/._-]{1,40}$`)
)

// site is what a lab needs to know of this machine.
type site struct {
	user, host, address string
	programs            map[string]string
}

func surveySite(ctx context.Context, accounting bool) (s site, err error) {
	if runtime.GOOS != "linux" {
		return s, errors.New("the Slurm daemons need Linux")
	}
	if s.programs, err = findPrograms(accounting); err != nil {
		return s, err
	}
	me, err := user.Current()
	if err != nil {
		return s, err
	}
	s.user = me.Username
	s.host, s.address, err = loopbackName(ctx)
	return s, err
}

func findPrograms(accounting bool) (map[string]string, error) {
	names, packages := daemonPrograms, "slurmctld slurmd slurm-client munge"
	if accounting {
		names, packages = slices.Concat(names, accountingPrograms), packages+" slurmdbd mariadb-server"
	}
	programs := map[string]string{}
	for _, name := range slices.Concat(names, clientPrograms) {
		wanted := name
		if slices.Contains(clientPrograms, name) {
			wanted = filepath.Join(programs["slurmctld"], "../../bin", name)
		}
		path, err := testtool.Find(wanted)
		if err != nil {
			return nil, fmt.Errorf("%w (Debian's packages: %s)", err, packages)
		}
		programs[name] = path
	}
	return programs, nil
}

// loopbackName insists on loopback, as Slurm can listen only on every address or on that of the host's name.
func loopbackName(ctx context.Context) (host, address string, err error) {
	name, err := os.Hostname()
	if err != nil {
		return "", "", err
	}
	ips, err := net.DefaultResolver.LookupIP(ctx, "ip4", name)
	if err != nil || !ips[0].IsLoopback() {
		return "", "", fmt.Errorf("the host name must resolve to loopback: put \"127.0.0.1 %s\" first in /etc/hosts", name)
	}
	host, _, _ = strings.Cut(name, ".")
	return host, ips[0].String(), nil
}

func makeDir() (string, error) {
	parent := os.TempDir()
	if !usableTempDir.MatchString(parent) {
		parent = "/tmp"
	}
	return os.MkdirTemp(parent, "slurmlab")
}

// The ports of a block, which lies below the kernel's ephemeral range.
const (
	guardPort = iota
	controllerPort
	accountingPort
	databasePort
	firstNodePort
	blockSize = 16

	firstBlock = 12000
	blocks     = 1200
)

// portBlock is a run of ports that other labs leave alone, even while a daemon is down, as its first is taken.
type portBlock struct {
	base  int
	guard net.Listener
}

func reservePorts(address string) (*portBlock, error) {
	var err error
	for range 100 {
		b := &portBlock{base: firstBlock + rand.IntN(blocks)*blockSize}
		if err = b.reserve(address); err == nil {
			return b, nil
		}
	}
	return nil, fmt.Errorf("no free ports: %w", err)
}

func (b *portBlock) reserve(address string) (err error) {
	if b.guard, err = net.Listen("tcp4", net.JoinHostPort(address, b.port(guardPort))); err != nil {
		return err
	}
	for i := guardPort + 1; i < blockSize; i++ {
		if listening(address, b.port(i)) {
			b.release()
			return fmt.Errorf("port %s is taken", b.port(i))
		}
	}
	return nil
}

func (b *portBlock) port(offset int) string { return strconv.Itoa(b.base + offset) }

func (b *portBlock) release() { _ = b.guard.Close() }

// listening tries to bind, so that it talks to nobody else's server.
func listening(address, port string) bool {
	probe, err := net.Listen("tcp4", net.JoinHostPort(address, port))
	if err != nil {
		return true
	}
	_ = probe.Close()
	return false
}
