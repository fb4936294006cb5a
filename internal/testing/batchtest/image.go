package batchtest

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/testing/testtool"
)

// Image is a container image.
type Image struct {
	Root       string // its files; mount points are created in it
	Entrypoint []string
	SizeGB     int64 // once unpacked; the boot disk must hold it
}

// Busybox builds an image that has those programs in /bin, or skips the test where containers cannot run. Call it
// before [Start], so that the image outlives the server.
func Busybox(t testing.TB, programs ...string) Image {
	t.Helper()
	NeedMounts(t)
	path, err := testtool.Find("busybox")
	if err != nil {
		testtool.Lacks(t, err)
	}
	file, err := elf.Open(path)
	require.NoError(t, err)
	defer file.Close()
	if file.Section(".interp") != nil {
		testtool.Lacks(t, fmt.Errorf("%s is not a static build", path))
	}
	root := t.TempDir()
	require.NoError(t, os.Mkdir(root+"/bin", 0o755))
	// Written here, the file could be inherited by another goroutine's child, and could then not be executed.
	require.NoError(t, exec.Command("cp", path, root+"/bin/busybox").Run())
	for _, program := range programs {
		require.NoError(t, os.Symlink("busybox", root+"/bin/"+program))
	}
	return Image{Root: root}
}
