package executor

import (
	"context"
	"strings"
)

type cancelReasonKey struct{}

// WithCancelReason returns a context that gives [Executor.Cancel] a reason. Where [Plan.KeepsCancelReason] is true,
// the reason becomes the Status.Message of each job without tasks, and each task, that the call cancels. It is stored
// with the job, so any program can read it later. The first cancel of a job or task decides its message. Elsewhere
// the cancel works as usual, and the reason is not kept.
//
// A reason never makes a cancel fail. It may be any text: bytes that are not UTF-8 become U+FFFD, and whatever lies
// past 1,024 bytes is cut off. The reason travels in the context so that it passes through executors that wrap another.
func WithCancelReason(ctx context.Context, reason string) context.Context {
	reason = strings.ToValidUTF8(reason, "\uFFFD")
	if len(reason) > maxReasonBytes {
		reason = strings.ToValidUTF8(reason[:maxReasonBytes], "") // the cut may fall inside a character
	}
	return context.WithValue(ctx, cancelReasonKey{}, reason)
}

// CancelReason returns the reason that [WithCancelReason] put in the context, as it will be kept, or "".
// A backend that declares [Capabilities.KeepsCancelReason] calls it in Cancel.
func CancelReason(ctx context.Context) string {
	reason, _ := ctx.Value(cancelReasonKey{}).(string)
	return reason
}
