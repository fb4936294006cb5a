package slurmlab

import (
	"io"
	"os"
	"os/exec"
)

type daemonSpec struct {
	args, env  []string
	dir        string
	log        *os.File
	removesDir bool // at its end
}

// daemon is a process that runs under a keeper: a copy of this program that adopts whatever the daemon starts,
// however it detaches, and kills it all when its leash closes. The kernel closes that if this process dies.
type daemon struct {
	process *os.Process
	keeper  *exec.Cmd
	leash   io.Closer
}

// kill returns when the daemon and all its descendants are gone.
func (d *daemon) kill() error {
	if d.keeper.ProcessState != nil {
		return nil
	}
	_ = d.leash.Close()
	if d.process != nil {
		defer d.process.Release() //nolint:errcheck // it only frees a descriptor
	}
	return d.keeper.Wait()
}
