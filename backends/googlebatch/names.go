package googlebatch

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"strings"

	"github.com/muster/muster/executor"
)

// muster's own labels, which are all that its filters ever mention. Jobs in users' projects have them, so neither
// they nor the job ids may change.
const (
	ownLabelPrefix   = "muster_"
	namespaceLabel   = ownLabelPrefix + "namespace"
	idLabel          = ownLabelPrefix + "id"
	placeholderLabel = ownLabelPrefix + "withdrawn"
)

const taskGroup = "group0"

// names translates between muster's IDs and Batch's, within one namespace.
type names struct {
	parent    string
	namespace string // a digest, since the namespace is any text
}

func namesFor(opts Options) names {
	return names{
		parent:    fmt.Sprintf("projects/%s/locations/%s", opts.Project, opts.Region),
		namespace: digest(opts.Site.Namespace, 16),
	}
}

func digest(text string, digits int) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])[:digits]
}

func (n names) jobID(id executor.ID) string { return "muster-" + string(id) + "-" + n.namespace }

func (n names) job(id executor.ID) string { return n.parent + "/jobs/" + n.jobID(id) }

func (n names) group(id executor.ID) string { return n.job(id) + "/taskGroups/" + taskGroup }

// idOf undoes job. It ignores the project, which replies may give as its number.
func (n names) idOf(jobName string) (executor.ID, bool) {
	rest, ours := strings.CutPrefix(path.Base(jobName), "muster-")
	id, here := strings.CutSuffix(rest, "-"+n.namespace)
	return executor.ID(id), ours && here
}

// filter selects those jobs, or with none the whole namespace.
func (n names) filter(ids []executor.ID) string {
	filter := fmt.Sprintf("labels.%s=%q", namespaceLabel, n.namespace)
	if len(ids) == 0 {
		return filter
	}
	terms := make([]string, len(ids))
	for i, id := range ids {
		terms[i] = fmt.Sprintf("labels.%s=%q", idLabel, id)
	}
	return filter + " AND (" + strings.Join(terms, " OR ") + ")"
}
