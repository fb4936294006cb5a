package jobscript_test

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	comment    = regexp.MustCompile(`(?m)(^|\s)#( .*)?$`)
	function   = regexp.MustCompile(`(?m)^\s*(_m_\w+)\(\)`)
	assignment = regexp.MustCompile(`(_m_\w+)(?:=| [-+]= )`)
	reading    = regexp.MustCompile(`\$\{?(_m_\w+)|\$\(\((?:[^()]|\([^()]*\))*\)\)`)
	anyName    = regexp.MustCompile(`_m_\w+`)
	headList   = regexp.MustCompile(`(?m)^# (Reads|Sets): (.*(?:\n#  +.*)*)`)
)

// A variable that a file's head does not list starts with the file's name, so no two files can share one unawares.
func TestHeadsListWhatEachFileReadsAndSets(t *testing.T) {
	files, err := filepath.Glob("*.sh")
	require.NoError(t, err)
	for _, file := range slices.DeleteFunc(files, func(f string) bool { return f == "submit.sh" }) {
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		own, code := "_m_"+strings.TrimSuffix(file, ".sh")+"_", comment.ReplaceAllString(string(data), "")
		for _, m := range function.FindAllStringSubmatch(code, -1) {
			assert.True(t, strings.HasPrefix(m[1], own) || m[1] == "_m_job_start", "%s defines %s", file, m[1])
		}
		sets, reads := map[string]bool{}, map[string]bool{}
		for _, m := range assignment.FindAllStringSubmatch(code, -1) {
			sets[m[1]] = true
		}
		for _, use := range reading.FindAllString(code, -1) {
			for _, name := range anyName.FindAllString(use, -1) {
				reads[name] = true
			}
		}
		maps.DeleteFunc(reads, func(name string, _ bool) bool { return sets[name] })
		listed := map[string][]string{}
		for _, m := range headList.FindAllStringSubmatch(string(data), -1) {
			listed[m[1]] = slices.Sorted(slices.Values(anyName.FindAllString(m[2], -1)))
		}
		for list, names := range map[string]map[string]bool{"Reads": reads, "Sets": sets} {
			maps.DeleteFunc(names, func(name string, _ bool) bool { return strings.HasPrefix(name, own) })
			assert.Equal(t, strings.Join(slices.Sorted(maps.Keys(names)), " "), strings.Join(listed[list], " "), "%s: %s", file, list)
		}
	}
}
