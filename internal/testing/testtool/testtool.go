// Package testtool decides what becomes of a test that needs something this machine lacks: it is skipped, or, where
// MUSTER_REQUIRE_TOOLS=1 says that nothing may be skipped, it fails.
package testtool

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
)

// Require ends the test unless [Find] finds every program.
func Require(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := Find(program); err != nil {
			Lacks(t, err)
		}
	}
}

// Lacks ends the test, for want of what err describes.
func Lacks(t testing.TB, err error) {
	t.Helper()
	if whole() {
		t.Fatalf("%v, and MUSTER_REQUIRE_TOOLS=1 forbids skipping", err)
	}
	t.Skip(err)
}

// Dear skips a test that starts thousands of processes, unless nothing may be skipped.
func Dear(t testing.TB) {
	t.Helper()
	if !whole() && !Long() {
		t.Skip("this test is dear, and runs with MUSTER_REQUIRE_TOOLS=1")
	}
}

func whole() bool { return os.Getenv("MUSTER_REQUIRE_TOOLS") == "1" }

// Find returns the path of a program in PATH or in the directories of daemons, which an ordinary user's PATH lacks.
func Find(program string) (string, error) {
	for _, dir := range []string{"", "/usr/local/sbin", "/usr/sbin", "/sbin"} {
		if path, err := exec.LookPath(filepath.Join(dir, program)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed: %w", program, exec.ErrNotFound)
}

// Long reports whether MUSTER_TEST_LONG=1 asks for the dearest tests at their full size, for which CI has no time.
func Long() bool { return os.Getenv("MUSTER_TEST_LONG") == "1" }

// Size returns the usual value, or the other in a [Long] run.
func Size[T any](usual, long T) T {
	if Long() {
		return long
	}
	return usual
}

// AtOnce is for the TestMain of tests that wait far more than they compute. It lets that many run in parallel, however
// few the cores. An explicit -parallel still wins.
func AtOnce(tests int) { _ = flag.Set("test.parallel", strconv.Itoa(tests)) }
