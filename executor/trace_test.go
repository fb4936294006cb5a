package executor_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
)

type traceKey struct{}

// tracer notes the trace of each record.
type tracer struct {
	slog.Handler
	mu     sync.Mutex
	traces map[string][]string // by message
}

func (*tracer) Enabled(context.Context, slog.Level) bool { return true }
func (h *tracer) WithAttrs([]slog.Attr) slog.Handler     { return h }

func (h *tracer) Handle(ctx context.Context, r slog.Record) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	trace, _ := ctx.Value(traceKey{}).(string)
	h.traces[r.Message] = append(h.traces[r.Message], trace)
	return nil
}

func TestLogRecordsHaveTheCallersContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, h := newStub(), &tracer{traces: map[string][]string{}}
		for _, method := range []string{"Inventory", "Submit", "Status"} {
			b.hooks[method] = func(context.Context) error { return executor.ErrUnavailable }
		}
		ex, err := executor.New(b, executor.Options{Logger: slog.New(h)})
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(context.WithValue(t.Context(), traceKey{}, "mine"), time.Minute)
		defer cancel()
		id, _ := ex.Submit(ctx, keyed("k"))
		_, err = executor.Wait(ctx, ex, id)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NoError(t, ex.Close())

		assert.Len(t, h.traces, 3)
		for message, traces := range h.traces {
			assert.NotContains(t, traces, "", message)
		}
	})
}
