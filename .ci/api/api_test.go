package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/exp/apidiff"
)

func compile(t *testing.T, source string) *types.Package {
	t.Helper()
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "p.go", "package p; "+source, 0)
	require.NoError(t, err)
	p, err := new(types.Config).Check(module+"p", files, []*ast.File{file}, nil)
	require.NoError(t, err)
	return p
}

// TestTheListingAgreesWithApidiff takes the Go team's tool as the judge of each change.
func TestTheListingAgreesWithApidiff(t *testing.T) {
	const sealed = "type I interface{ m() }; type T int; "
	for breaks, changes := range map[bool][][2]string{
		true: {
			{"func F() {}", ""},
			{"func F(int) {}", "func F(int, ...int) {}"},
			{"func F([]int) {}", "func F(...int) {}"},
			{"func F() {}", "func F() error { return nil }"},
			{"func F[T any](T) {}", "func F[T comparable](T) {}"},
			{"const C = 1", "const C = 2"},
			{"const C = 1", "const C int = 1"},
			{"const C = 1", "var C = 1"},
			{"var V int", "var V int64"},
			{"var V chan int", "var V <-chan int"},
			{"type T string", "type T []byte"},
			{"type T [2]int", "type T [3]int"},
			{"type T = int", "type T int"},
			{"type T struct{ A int }", "type T struct{ A uint }"},
			{"type T struct{ A int }", "type T struct{ A int; B []int }"},
			{"type T struct{ a u }; type u struct{}", "type T struct{ a u }; type u struct{ f func() }"},
			{"type T struct{ A int }", "type T struct{ u }; type u struct{ A int }"},
			{"type T struct{ *u }; type u struct{ A int }", "type T struct{ *u }; type u struct{}"},
			{"type T struct{ u }; type u struct{ A int }", "type T struct{ u; v }; type u struct{ A int }; type v u"},
			{"type T struct{ u }; type u int; func (u) M() {}", "type T struct{ u }; type u int"},
			{"type T int; func (T) M() {}", "type T int; func (*T) M() {}"},
			{"type I interface{ A() }", "type I interface{ A(); B() }"},
			{"type I interface{ A() }", "type I interface{ A(); b() }"},
			{"type I interface{ J }; type J interface{}", "type I interface{ J }; type J interface{ A() }"},
			{"type I interface{ A(); b() }", "type I interface{ b() }"},
			{sealed + "func (T) m() {}", sealed},
			{"func F() u { return u{} }; type u struct{ A int }", "func F() u { return u{} }; type u struct{}"},
			{"type T = u; type u struct{ A int }", "type T = u; type u struct{}"},
		},
		false: {
			{"", "func F() {}; type T int; const C = 1"},
			{"func F(a func(b byte)) {}", "func F(c func(d uint8)) {}"},
			{"func F[T any](T) {}", "func F[U any](U) {}"},
			{"type T struct{ A int }", "type T struct{ B, c string; A int }"},
			{"type T struct{ a []int }", "type T struct{}"},
			{"type T int", "type T int; func (T) M() {}"},
			{"type T int; func (*T) M() {}", "type T int; func (T) M() {}"},
			{"type I interface{ a() }", "type I interface{ a(); B() }"},
			{"type T = u; type u struct{ A int }; var V T", "type T = v; type v struct{ A int }; var V v"},
			{"type T = u; type u struct{ A int }; var V T", "type T struct{ A int }; var V T"},
		},
	} {
		for _, change := range changes {
			before, after := compile(t, change[0]), compile(t, change[1])
			judged := slices.ContainsFunc(apidiff.Changes(before, after).Changes, func(c apidiff.Change) bool { return !c.Compatible })
			assert.Equal(t, breaks, judged, "apidiff: %q", change)
			lost := broken(list([]*types.Package{before}), list([]*types.Package{after}))
			assert.Equal(t, breaks, len(lost) > 0, "%q: %q", change, lost)
		}
	}
}

func TestTheListingCannotBeRewrittenOverABreak(t *testing.T) {
	const a, b, c = "pkg p, func A()", "pkg p, func B()", "pkg p, func C()"
	dir := t.TempDir()
	file := filepath.Join(dir, releasedFile)
	holds := func(lines ...string) {
		t.Helper()
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.Equal(t, text(lines), string(data))
	}
	require.Error(t, check(dir, []string{a}, true), "there is nothing to compare with")
	require.NoError(t, os.WriteFile(file, []byte(text([]string{a, b})), 0o600))
	require.ErrorContains(t, check(dir, []string{a, c}, true), b)
	require.NoError(t, check(dir, []string{a, b, c}, false))
	holds(a, b)
	require.NoError(t, check(dir, []string{a, b, c}, true))
	holds(a, b, c)

	if _, err := exec.LookPath("git"); err != nil {
		t.Skip(err)
	}
	commit := func() {
		for _, args := range [][]string{{"init"}, {"add", "."}, {"-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m", "t"}} {
			out, err := exec.Command("git", append([]string{"-C", dir}, args...)...).CombinedOutput()
			require.NoError(t, err, "%s", out)
		}
	}
	commit()
	require.NoError(t, os.WriteFile(file, []byte(text([]string{a, c})), 0o600))
	commit()
	require.ErrorContains(t, check(dir, []string{a, c}, false), b)
}
