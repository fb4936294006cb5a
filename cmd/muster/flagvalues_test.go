package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/gpuname"
	"github.com/muster/muster/resources"
)

func FuzzStagingFlagsLoseNothing(f *testing.F) {
	for _, text := range []string{"a", "a=b", "day=1/a=b", "/data/ref/", "../up", "gs://bucket/name", "{arg}.txt=in", "=", ""} {
		f.Add(text, false)
		f.Add(text, true)
	}
	f.Fuzz(func(t *testing.T, text string, output bool) {
		file, err := parseStaging(output)(text)
		switch {
		case err != nil:
			assert.True(t, text == "" || strings.HasPrefix(text, "=") || strings.HasSuffix(text, "="), "only an empty name is refused")
		case !strings.Contains(text, "="):
			assert.Equal(t, text, file.Location)
			assert.Contains(t, filepath.ToSlash(text), file.Path)
		case output:
			assert.Equal(t, text, file.Path+"="+file.Location)
			assert.NotContains(t, file.Path, "=")
		default:
			assert.Equal(t, text, file.Location+"="+file.Path)
			assert.NotContains(t, file.Path, "=")
		}
	})
}

func FuzzGPULists(f *testing.F) {
	for _, text := range []string{"2", "a100", "a100:2", "a100|h100:1", "NVIDIA A100 | t4", "a100||h100", "|:1", "gpu:a100:2"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		gpu, err := parseGPUs(text)
		if err != nil {
			return
		}
		again, err := parseGPUs(fmt.Sprintf("%s:%d", gpu.Type, gpu.Count))
		require.NoError(t, err)
		assert.Equal(t, gpu, again)
		if _, err := (resources.Request{GPU: gpu}).Validate(); err != nil {
			assert.ErrorIs(t, err, resources.ErrInvalid)
		} else if gpu.Type != "" {
			assert.Len(t, gpuname.Split(gpu.Type), strings.Count(gpu.Type, "|")+1, "no model of the list is dropped")
			assert.NotContains(t, gpuname.Split(gpu.Type), "")
		}
	})
}
