package slurmlab

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

type node struct{ name, hardware, gpu string }

const gpusPerNode = 4

var nodes = []node{
	{name: "c1", hardware: "CoresPerSocket=8 RealMemory=64000 TmpDisk=100000 Features=intel,ib"},
	{name: "c2", hardware: "CoresPerSocket=8 RealMemory=64000 Features=amd,ib"},
	{name: "g1", hardware: "CoresPerSocket=4 RealMemory=32000 Features=intel,gtx680", gpu: "gtx680"},
	{name: "g2", hardware: "CoresPerSocket=4 RealMemory=32000 Features=intel,gtxtitan", gpu: "gtxtitan"},
}

func (l *Lab) writeFiles(config Config) error {
	var errs []error
	for _, dir := range []string{"bin", "dev", "log", "run", "spool", "state"} {
		errs = append(errs, os.Mkdir(l.path(dir), 0o700))
	}
	for name, path := range l.site.programs {
		errs = append(errs, os.Symlink(path, l.Program(name)))
	}
	for name, text := range config.Files {
		errs = append(errs, l.writeLines(name, text))
	}
	var gres []string
	for _, n := range nodes {
		if n.gpu == "" {
			continue
		}
		for i := range gpusPerNode { // Slurm wants a device for each
			errs = append(errs, os.Symlink(os.DevNull, l.path("dev", fmt.Sprintf("%s-%d", n.gpu, i))))
		}
		gres = append(gres, fmt.Sprintf("NodeName=%s Name=gpu Type=%s File=%s-[0-%d]", n.name, n.gpu, l.path("dev", n.gpu), gpusPerNode-1))
	}
	return errors.Join(append(errs,
		l.writeLines("munge.key", rand.Text(), rand.Text()),
		l.writeLines("gres.conf", gres...),
		l.writeLines("slurm.conf", l.slurmConf(config)...),
	)...)
}

var releaseYear = regexp.MustCompile(`(\d+)\.\d+\.\d+`)

// avoidCgroups needs slurm.conf, without which even a question about the version may look for a controller.
//
// From 21.08 slurmd always loads a cgroup plugin, and that for v2 creates cgroups as it loads. Older releases cannot
// disable it, but their plugin for v1 stays inert.
func (l *Lab) avoidCgroups(ctx context.Context) error {
	version, err := l.Run(ctx, "slurmd", "-V")
	match := releaseYear.FindStringSubmatch(version)
	if match == nil {
		return errors.Join(fmt.Errorf("slurmd -V printed no version: %q", version), err)
	}
	switch year, _ := strconv.Atoi(match[1]); {
	case year >= 24:
		return l.writeLines("cgroup.conf", "CgroupPlugin=disabled")
	case year >= 21:
		return l.writeLines("cgroup.conf", "CgroupPlugin=cgroup/v1")
	}
	return nil
}

func (l *Lab) writeLines(name string, lines ...string) error {
	return os.WriteFile(l.path(name), []byte(strings.Join(lines, "\n")+"\n"), 0o600)
}

func (l *Lab) slurmConf(config Config) []string {
	s := l.site
	lines := []string{
		"ClusterName=lab",
		fmt.Sprintf("SlurmctldHost=%s(%s)", s.host, s.address),
		"SlurmctldPort=" + l.ports.port(controllerPort),
		"CommunicationParameters=NoCtldInAddrAny,NoInAddrAny",
		"SlurmUser=" + s.user,
		"SlurmdUser=" + s.user,
		"AuthType=auth/munge",
		"AuthInfo=socket=" + l.path("run/munge.sock"),
		"StateSaveLocation=" + l.path("state"),
		"SlurmdSpoolDir=" + l.path("spool/%n"),
		"SlurmctldPidFile=" + l.path("run/slurmctld.pid"),
		"SlurmdPidFile=" + l.path("run/slurmd-%n.pid"),
		"SlurmctldLogFile=" + l.path("log/slurmctld.log"),
		"SlurmdLogFile=" + l.path("log/slurmd-%n.log"),
		"SlurmdParameters=config_overrides",
		"ProctrackType=proctrack/linuxproc",
		"TaskPlugin=task/none",
		"MpiDefault=none",
		"MailProg=/bin/true",
		"SelectType=select/cons_tres",
		"SelectTypeParameters=CR_Core_Memory",
		"SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=2",
		"DefMemPerCPU=1000",
		"GresTypes=gpu",
		"ReturnToService=2",
		"KillWait=5",
	}
	for _, n := range nodes {
		line := fmt.Sprintf("NodeName=%s Sockets=2 ThreadsPerCore=1 %s", n.name, n.hardware)
		if n.gpu != "" {
			line += fmt.Sprintf(" Gres=gpu:%s:%d", n.gpu, gpusPerNode)
		}
		lines = append(lines, line)
	}
	lines = append(lines,
		"PartitionName=cpu Nodes=c[1-2] MaxTime=03:00:00 Default=YES",
		"PartitionName=gpu Nodes=g[1-2] MaxTime=03:00:00",
	)
	if config.Accounting {
		lines = append(lines,
			"AccountingStorageType=accounting_storage/slurmdbd",
			"AccountingStorageHost="+s.address,
			"AccountingStoragePort="+l.ports.port(accountingPort),
			"AccountingStoragePass="+l.path("run/munge.sock"),
		)
	}
	return l.keepOnLoopback(override(lines, config.Conf))
}

// keepOnLoopback gives every node an address, and a port in the lab's block, so that Slurm looks up no name.
// Host names must differ, unless Slurm was built for several daemons on a host.
func (l *Lab) keepOnLoopback(lines []string) []string {
	next := firstNodePort
	for i, line := range lines {
		if strings.HasPrefix(line, "NodeName=") {
			lines[i] += fmt.Sprintf(" NodeHostname=127.0.0.%d NodeAddr=%s Port=%s", next, l.site.address, l.ports.port(min(next, blockSize-1)))
			next++
		}
	}
	return lines
}

func override(lines, changes []string) []string {
	for _, change := range changes {
		if i := slices.IndexFunc(lines, func(line string) bool { return settingOf(line) == settingOf(change) }); i >= 0 {
			lines[i] = change
		} else {
			lines = append(lines, change)
		}
	}
	return lines
}

func settingOf(line string) string {
	first, _, _ := strings.Cut(strings.ToLower(line), " ")
	key, _, _ := strings.Cut(first, "=")
	if key == "nodename" || key == "partitionname" {
		return first
	}
	return key
}
