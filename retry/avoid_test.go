package retry_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/executor/executortest"
	"github.com/muster/muster/internal/hostlist"
	"github.com/muster/muster/resources"
	"github.com/muster/muster/retry"
)

func TestAvoidFailedNodes(t *testing.T) {
	bubble(t, "while another node is left", func(t *testing.T) {
		nodes := []string{"c1", "c2", "c3"}
		var tried []string
		ex := executortest.New(t, executortest.Options{
			Site: executor.Site{Inventory: &resources.Inventory{Queues: []resources.Queue{{Nodes: []resources.NodeType{{Names: nodes, Count: 3}}}}}},
			Outcome: func(job executor.Job, _ int) outcome {
				avoided, _ := hostlist.Expand(job.AvoidNodes...)
				node := nodes[slices.IndexFunc(nodes, func(n string) bool { return !slices.Contains(avoided, n) })]
				if tried = append(tried, strings.Join(avoided, ",")); len(tried) < 4 {
					return outcome{Nodes: node, Cause: executor.NodeFailure}
				}
				return outcome{}
			},
		})
		for range 2 {
			assert.Len(t, mustRun(t, keyedJob(), retry.Policy{Attempts: 4, AvoidFailedNodes: true}, ex).Attempts, 4)
		}
		assert.Equal(t, []string{"", "c1", "c1,c2", "c3"}, tried)
	})
}

func TestABlockedJobMovesWithoutMaxWait(t *testing.T) {
	bubble(t, "if Quota is retried", func(t *testing.T) {
		blocked := stuck
		blocked.Blocked, blocked.WaitCause = true, executor.Quota
		assert.Equal(t, "0:canceled 1:succeeded", story(mustRun(t, keyedJob(), retry.Policy{}, fake(t, blocked), fake(t, success))))
	})
}
