package executortest

import (
	"strings"

	"github.com/muster/muster/executor"
)

// awkwardReason is as long as a reason can be, and holds what a record or a shell might misread.
var awkwardReason = " \n\"quoted\" 'text' $(exit 1) `x` \\n %s é\x00\r\nend\nstate succeeded\n\n" + strings.Repeat(" ", 1024)

func (c *checkContext) needCancelReasons() {
	c.Helper()
	plan, err := c.ex.Plan(c.ctx, c.acting(act{}))
	c.ok(err, "Plan")
	if !plan.KeepsCancelReason {
		c.Skip("the backend does not declare KeepsCancelReason")
	}
}

// cancelBecause cancels with a reason, and returns the reason as it must be kept.
func (c *checkContext) cancelBecause(reason string, id executor.ID) string {
	c.Helper()
	ctx := executor.WithCancelReason(c.ctx, reason)
	c.ok(c.ex.Cancel(ctx, id), "Cancel")
	return executor.CancelReason(ctx)
}

func (c *checkContext) endsBecause(id executor.ID, reason string, want bool) {
	c.Helper()
	s := c.ends(id, executor.Canceled, "")
	equal(c, "whether "+describe(s)+" has the cancel's reason as its Message", s.Message == reason, want)
}

func checkCancelReason(c *checkContext) {
	c.needCancelReasons()
	early := c.submit(c.acting(holding))
	plain := c.cancelBecause("no longer needed", early)
	canceled := c.submit(c.acting(holding))
	c.cancel(canceled)
	c.cancelBecause(plain, canceled)
	late := c.submit(c.acting(holding))
	c.ready(late)
	awkward := c.reopened().cancelBecause(awkwardReason, late)

	other := c.reopened()
	other.endsBecause(early, plain, true)
	other.endsBecause(canceled, plain, false)
	other.endsBecause(late, awkward, true)
}

func checkTaskCancelReason(c *checkContext, pack executor.Pack) {
	c.needCancelReasons()
	job := c.actingTasks(holding, holding)
	job.Pack = pack
	id := c.submit(job)
	c.cancel(id.Task(0))
	reason := c.cancelBecause(awkwardReason, id)

	other := c.reopened()
	other.ends(id, executor.Canceled, "")
	other.endsBecause(id.Task(0), reason, false)
	other.endsBecause(id.Task(1), reason, true)
}
