// Package containertest builds a tiny image from this machine's busybox, with no network, and checks that an executor
// runs jobs in it as every backend must.
package containertest

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/testing/testtool"
)

// Config is the image's configuration, as the OCI specification names it.
type Config struct {
	Env, Entrypoint, Cmd []string
	WorkingDir           string
}

// ImageConfig returns the configuration of the image that [Archive] builds.
func ImageConfig() Config {
	return Config{
		Env: []string{"PATH=/bin", "FROM_IMAGE=yes"}, WorkingDir: "/work",
		Entrypoint: []string{"/bin/printf", "[%s]\n", "entry point"}, Cmd: []string{"default"},
	}
}

// Archive writes the image as "docker save" would, and returns its name as Job.Image takes it.
func Archive(t testing.TB) string {
	t.Helper()
	testtool.Require(t, "busybox")
	path, _ := testtool.Find("busybox")
	program, err := os.ReadFile(path)
	require.NoError(t, err)
	if file, err := elf.NewFile(bytes.NewReader(program)); err != nil || file.Section(".interp") != nil {
		testtool.Lacks(t, errors.New("busybox is not a static Linux program: install busybox-static"))
	}
	applets, err := exec.CommandContext(t.Context(), path, "--list").Output()
	require.NoError(t, err)

	files := []entry{
		{name: "bin/"}, {name: "etc/"}, {name: "tmp/"}, {name: "work/"}, {name: "bin/busybox", data: program},
		{name: "etc/passwd", data: []byte("root:x:0:0::/root:/bin/sh\n")}, {name: "etc/group", data: []byte("root:x:0:\n")},
	}
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			files = append(files, entry{name: "bin/" + applet, link: "busybox"})
		}
	}
	layer := pack(t, files...)
	config, err := json.Marshal(ImageConfig())
	require.NoError(t, err)
	archive := filepath.Join(t.TempDir(), "image.tar")
	require.NoError(t, os.WriteFile(archive, pack(t,
		entry{name: "manifest.json", data: []byte(`[{"Config":"config.json","RepoTags":["localhost/tiny:1"],"Layers":["layer.tar"]}]`)},
		entry{name: "config.json", data: fmt.Appendf(nil, `{"architecture":%q,"os":"linux","config":%s,"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`,
			runtime.GOARCH, config, sha256.Sum256(layer))},
		entry{name: "layer.tar", data: layer},
	), 0o600))
	return "docker-archive:" + archive
}

// entry is a file, a link or, if its name ends with a slash, a directory.
type entry struct {
	name, link string
	data       []byte
}

func pack(t testing.TB, entries ...entry) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, e := range entries {
		header := &tar.Header{Name: e.name, Linkname: e.link, Mode: 0o755, Size: int64(len(e.data))}
		if e.link != "" {
			header.Typeflag = tar.TypeSymlink
		}
		require.NoError(t, w.WriteHeader(header))
		_, err := w.Write(e.data)
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return out.Bytes()
}
