//go:build !linux

package slurmlab

import (
	"errors"
	"syscall"
)

const pauseSignal, resumeSignal syscall.Signal = 0, 0

func startDaemon(daemonSpec) (*daemon, error) { return nil, errors.ErrUnsupported }
