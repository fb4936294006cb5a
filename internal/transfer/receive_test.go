//go:build unix

package transfer_test

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/transfer"
)

// archive makes one of entries such as "0/out/", "0/out/a=text", "0/out/b->target" and "0/out/c=>first name".
func archive(entries ...string) []byte {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, entry := range entries {
		h, text := &tar.Header{Name: entry, Mode: 0o755, Typeflag: tar.TypeDir}, ""
		if name, target, found := strings.Cut(entry, "->"); found {
			h.Name, h.Linkname, h.Typeflag = name, target, tar.TypeSymlink
		} else if name, target, found := strings.Cut(entry, "=>"); found {
			h.Name, h.Linkname, h.Typeflag = name, target, tar.TypeLink
		} else if h.Name, text, found = strings.Cut(entry, "="); found {
			h.Typeflag, h.Size = tar.TypeReg, int64(len(text))
		}
		_ = w.WriteHeader(h)
		_, _ = w.Write([]byte(text))
	}
	_ = w.Close()
	return b.Bytes()
}

func texts(t testing.TB, dir string) map[string]string {
	found := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil && e.Type().IsRegular() {
			data, _ := os.ReadFile(path)
			found[path[len(dir)+1:]] = string(data)
		}
		return err
	}))
	return found
}

func FuzzNothingIsWrittenOutside(f *testing.F) {
	for _, entries := range [][]string{
		{"0/out/../secret=x"}, {"../secret=x"}, {"/secret=x"}, {"0/other=x"}, {"0/out->..", "0/out/secret=x"},
		{"0/out/", "0/out/up->..", "0/out/up/secret=x"}, {"0/out/", "0/out/s->../secret", "0/out/s=x"},
		{"0/out/", "0/out/s->../secret", "0/out/copy=>0/out/s"}, {"0/out/", "0/out/copy=>../secret"},
	} {
		f.Add(archive(entries...))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "secret"), []byte("not for the far side"), 0o600))
		_ = transfer.Receive(bytes.NewReader(data), []*transfer.Output{{Path: "out", Location: filepath.Join(dir, "out")}})
		for name, text := range texts(t, dir) {
			assert.Equal(t, name == "secret", text == "not for the far side", name)
			assert.Regexp(t, `^(secret|out)(/|$)`, name)
		}
	})
}

func TestWhatIsFetchedIsChecked(t *testing.T) {
	sums := fmt.Sprintf("0.%s=%x  /w/a\n\\%x  /w/b\\n\n", transfer.Tag("out"), sha256.Sum256([]byte("one")), sha256.Sum256([]byte("two")))
	whole := archive(sums, "0/out/", "0/out/a=one", "0/out/b=two")
	for name, c := range map[string]struct {
		data    []byte
		problem string
		b       string
	}{
		"whole":      {whole, "", "two"},
		"two parts":  {append(archive(sums), archive("0/out/", "0/out/a=one", "0/out/b=two")...), "", "two"},
		"changed":    {archive(sums, "0/out/", "0/out/a=one", "0/out/b=TWO"), "not what the job left", "before"},
		"purged":     {archive(sums, "0/out/", "0/out/a=one"), "not all there", "before"},
		"cut":        {whole[:bytes.Index(whole, []byte("two"))+1], "unexpected EOF", "before"},
		"cut neatly": {bytes.Split(whole, []byte("0/out/b"))[0], "not all there", "before"},
	} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "b"), []byte("before"), 0o600))
		err := transfer.Receive(bytes.NewReader(c.data), []*transfer.Output{{Path: "out", Location: dir, Certain: true}})
		if c.problem == "" {
			require.NoError(t, err, name)
		} else {
			require.ErrorContains(t, err, c.problem, name)
		}
		assert.Equal(t, map[string]string{"a": "one", "b": c.b}, texts(t, dir), name)
	}
}

func TestANewDirectoryOfManyFilesHoldsOnlyWholeOnes(t *testing.T) {
	sums, entries, want := "0."+transfer.Tag("out")+"=", []string{"0/out/"}, map[string]string{}
	for i := range 300 {
		text := fmt.Sprint("text ", i, ".")
		sums += fmt.Sprintf("%x  /w/%d\n", sha256.Sum256([]byte(text)), i)
		entries, want[fmt.Sprint("out/", i)] = append(entries, fmt.Sprintf("0/out/%d=%s", i, text)), text
	}
	whole := archive(append([]string{sums}, entries...)...)
	receive := func(dir string, data []byte) error {
		return transfer.Receive(bytes.NewReader(data), []*transfer.Output{{Path: "out", Location: dir + "/out", Certain: true}})
	}

	dir := t.TempDir()
	require.NoError(t, receive(dir, whole))
	assert.Equal(t, want, texts(t, dir))

	dir = t.TempDir()
	require.ErrorContains(t, receive(dir, whole[:bytes.Index(whole, []byte("text 2."))+3]), "unexpected EOF")
	assert.Equal(t, map[string]string{"out/0": "text 0.", "out/1": "text 1."}, texts(t, dir))
	require.NoError(t, receive(dir, whole))
	assert.Equal(t, want, texts(t, dir))
}
