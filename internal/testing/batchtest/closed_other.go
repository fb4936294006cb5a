//go:build !linux

package batchtest

import "os"

// readClosed takes every file to be closed, since no job with a volume runs here.
func readClosed(name string) (data []byte, closed bool) {
	data, err := os.ReadFile(name)
	return data, err == nil
}
