// Package reach lets a function get at the backend that has a job. The request travels in the context of a call of
// Status, so it passes through any wrapper around the executor, and the Executor interface needs no new method.
package reach

import "context"

// Visit is given the backend, which may be of any type and stays open meanwhile, and the ID that it knows the job by.
type Visit func(ctx context.Context, backend any, id string) error

type key struct{}

// With has the executor that answers a Status call about one job also call visit, if it has that job.
func With(ctx context.Context, visit Visit) context.Context {
	return context.WithValue(ctx, key{}, visit)
}

// Visitor returns what With has put in the context, or nil.
func Visitor(ctx context.Context) Visit {
	visit, _ := ctx.Value(key{}).(Visit)
	return visit
}
