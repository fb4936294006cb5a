package retry_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/executor/executortest"
	"github.com/muster/muster/resources"
	"github.com/muster/muster/retry"
)

func TestLimits(t *testing.T) {
	bubble(t, "a full queue sends the job on, or else is waited for", func(t *testing.T) {
		full := executortest.New(t, executortest.Options{MaxQueued: 1, Outcome: inTurn(outcome{Run: time.Hour})})
		_, err := full.Submit(t.Context(), plainJob())
		require.NoError(t, err)
		assert.Equal(t, "1:succeeded", story(mustRun(t, plainJob(), retry.Policy{}, full, fake(t, success))))
		assert.Equal(t, "0:succeeded", story(mustRun(t, plainJob(), retry.Policy{}, full)))
	})
	onEachKind(t, "a blocked job moves at once", func(t *testing.T, kind backendKind) {
		began, blocked := time.Now(), stuck
		blocked.Blocked = true
		r := mustRun(t, keyedJob(), retry.Policy{MaxWait: time.Hour}, kind(fake(t, blocked)), fake(t, success))
		assert.Equal(t, "0:canceled 1:succeeded", story(r))
		assert.Less(t, time.Since(began), 2*time.Minute)
	})
	bubble(t, "growth stops at a QOS's limit", func(t *testing.T) {
		ex := executortest.New(t, executortest.Options{Outcome: inTurn(outcome{Run: 190 * time.Minute}), Site: executor.Site{Inventory: &resources.Inventory{
			Queues:   []resources.Queue{{Name: "all", Default: true}},
			Accounts: []resources.Account{{Name: "a", Default: true, DefaultQOS: "q"}},
			QOS:      []resources.QOS{{Name: "q", Limits: []resources.Limit{{Name: "MaxWall", Of: "minutes", Amount: 200}}}},
		}}})
		assert.Equal(t, 200*time.Minute, mustRun(t, plainJob(), retry.Policy{MaxWalltime: 24 * time.Hour}, ex).Status.Resources.Walltime)
	})
}
