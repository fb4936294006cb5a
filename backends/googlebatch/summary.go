package googlebatch

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/staging"
	"github.com/muster/muster/internal/summary"
)

// summaryVariable carries the command and the directory for people, since both are buried in the job's script.
const summaryVariable = internalPrefix + "SUMMARY"

func (d *draft) summary() string {
	return base64.RawURLEncoding.EncodeToString([]byte(summary.Command(d.job) + "\x00" + d.job.Dir))
}

// summary is empty for a job of an earlier release.
func (v *snapshot) summary() (s summary.Summary) {
	spec := groupOf(v.job).GetTaskSpec()
	text, _ := base64.RawURLEncoding.DecodeString(spec.GetEnvironment().GetVariables()[summaryVariable])
	s.Command, s.Dir, _ = strings.Cut(string(text), "\x00")
	for _, runnable := range spec.GetRunnables() {
		if c := runnable.GetContainer(); !v.Supervised && c.GetEntrypoint() != "" {
			s.Command = summary.Command(executor.Job{Command: slices.Concat([]string{c.GetEntrypoint()}, c.GetCommands())})
		}
	}
	return s
}

// Summary has a task's arguments only for a job with a WorkBucket.
func (b *backend) Summary(ctx context.Context, id executor.ID) (summary.Summary, error) {
	v, err := b.readOrExpect(ctx, id)
	if err != nil {
		return summary.Summary{}, err
	}
	s := v.summary()
	if v.Work == nil {
		return s, nil
	}
	m, err := b.workspace(v.id, v.Work).manifest(ctx)
	if err != nil {
		return s, fmt.Errorf("reading the job's list of files: %w", err)
	}
	_, index := id.Split()
	if position, isTask := v.position(index); isTask {
		s.Arguments = summary.ArgumentsIn(m.Arguments, position)
	}
	s.Outputs = staging.OutputsIn(m.Outputs)
	return s, nil
}
