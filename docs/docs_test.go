package docs_test

import (
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/backends"
)

const module = "github.com/muster/muster/"

// importable is what the code in the manual may use.
var importable = []string{
	"bufio", "context", "encoding/json", "errors", "fmt", "io", "log", "log/slog", "os", "os/exec", "strconv", "strings",
	"testing", "testing/synctest", "time",
	module + "backends", module + "backends/googlebatch", module + "backends/local", module + "backends/pbs",
	module + "backends/slurm", module + "backends/slurm/slurmtest", module + "executor", module + "executor/executortest",
	module + "resources", module + "retry",
}

func pages(t *testing.T) map[string]string {
	t.Helper()
	names, err := filepath.Glob("*.md")
	require.NoError(t, err)
	texts := map[string]string{}
	for _, name := range append(names, "../README.md", "../CONTRIBUTING.md") {
		text, err := os.ReadFile(name)
		require.NoError(t, err)
		texts[name] = strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	return texts
}

// asFile makes a file of a block that is only the statements of a function.
func asFile(block string) string {
	if regexp.MustCompile(`(?m)^package `).MatchString(block) {
		return block
	}
	var file strings.Builder
	file.WriteString("package manual\n")
	for _, p := range importable {
		fmt.Fprintf(&file, "import %q\n", p)
	}
	const head = "func _(ctx context.Context, ex executor.Executor, job executor.Job, id executor.ID, t *testing.T) error {\n{\n"
	return file.String() + head + block + "}\nreturn nil\n}\n"
}

func compiledPackages(t *testing.T, files *token.FileSet) types.Importer {
	t.Helper()
	list := exec.CommandContext(t.Context(), "go", append([]string{"list", "-export", "-deps", "-f", "{{.ImportPath}}={{.Export}}"}, importable...)...)
	list.Stderr = os.Stderr
	out, err := list.Output()
	require.NoError(t, err)
	exports := map[string]string{}
	for line := range strings.Lines(string(out)) {
		name, file, _ := strings.Cut(strings.TrimSpace(line), "=")
		exports[name] = file
	}
	return importer.ForCompiler(files, "gc", func(name string) (io.ReadCloser, error) { return os.Open(exports[name]) })
}

func TestCodeInTheManualCompiles(t *testing.T) {
	files := token.NewFileSet()
	compiled := compiledPackages(t, files)
	check := func(block string) error {
		source := asFile(block)
		file, err := parser.ParseFile(files, "", source, 0)
		if err != nil {
			return err
		}
		var errs []error
		config := types.Config{Importer: compiled, Error: func(err error) {
			// An excerpt may leave things unused; a whole file may not.
			if source == block || !strings.Contains(err.Error(), "and not used") {
				errs = append(errs, err)
			}
		}}
		_, _ = config.Check("manual", files, []*ast.File{file}, nil)
		return errors.Join(errs...)
	}
	require.ErrorContains(t, check("job.Walltime = time.Hour\n"), "no field or method Walltime")

	blocks := 0
	for name, text := range pages(t) {
		for _, m := range regexp.MustCompile("(?ms)^```go\n(.*?)^```").FindAllStringSubmatch(text, -1) {
			assert.NoError(t, check(m[1]), "%s:\n%s", name, m[1])
			blocks++
		}
	}
	assert.Greater(t, blocks, 10)
}

// anchors returns the names by which links reach a page's headings.
func anchors(text string) (names []string) {
	for _, m := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(text, -1) {
		plain := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(m[1]), "")
		names = append(names, strings.ReplaceAll(plain, " ", "-"))
	}
	return names
}

func TestLinksLeadSomewhere(t *testing.T) {
	texts := pages(t)
	for name, text := range texts {
		text = regexp.MustCompile("(?s)```.*?```|`[^`]*`").ReplaceAllString(text, "")
		for _, m := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(text, -1) {
			target := path.Join(path.Dir(name), cmp.Or(m[1], path.Base(name)))
			_, err := os.Stat(target)
			if assert.NoError(t, err, name) && m[2] != "" {
				assert.Contains(t, anchors(texts[strings.TrimPrefix(target, "../docs/")]), m[2], "%s links to %s", name, target)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		if path.Dir(name) == "." {
			assert.Contains(t, texts["../README.md"], "(docs/"+name+")", "the README lists every page")
		}
	}
}

func TestSettingsInTheManualAreValid(t *testing.T) {
	blocks, file := 0, filepath.Join(t.TempDir(), "config.toml")
	for name, text := range pages(t) {
		for _, m := range regexp.MustCompile("(?ms)^```toml\n(.*?)^```").FindAllStringSubmatch(text, -1) {
			require.NoError(t, os.WriteFile(file, []byte(m[1]), 0o600))
			sites, err := backends.Sites(file)
			assert.NoError(t, err, "%s:\n%s", name, m[1])
			assert.NotEmpty(t, sites, name)
			blocks++
		}
	}
	assert.Greater(t, blocks, 5)
}

func TestTheMapHasEveryPackage(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "../...").Output()
	require.NoError(t, err)
	page := pages(t)["architecture.md"]
	for line := range strings.Lines(string(out)) {
		if name := strings.TrimPrefix(strings.TrimSpace(line), module); !strings.HasPrefix(name, "examples/") {
			assert.True(t, strings.Contains(page, "`"+name+"`"), "architecture.md lacks %s", name)
		}
	}
}
