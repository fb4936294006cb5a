package cluster

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// These are stored: in paths, and in the names by which jobs are found again.
func TestNames(t *testing.T) {
	assert.Equal(t, "default", namespaceDir(""))
	assert.Equal(t, "default-37a8eec1ce19687d132f", namespaceDir("default"))
	assert.NotEqual(t, strings.ToLower(namespaceDir("A")), strings.ToLower(namespaceDir("a")))
	for text, want := range map[string]string{
		"Train ResNet-50": "train-resnet-50-", "../$(x)\n": "x-", "2024 run": "run-", "日本語": "", "42": "",
		"a name that goes on and on": "a-name-that-goes-on-",
	} {
		assert.Equal(t, want, label(text))
	}
}
