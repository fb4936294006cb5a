package leftover_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/muster/muster/internal/testing/leftover"
)

func TestOnlyWhatOutlastsPatienceIsLeft(t *testing.T) {
	const patience = 10 * time.Second
	for name, c := range map[string]struct {
		life, search time.Duration
		want         []string
	}{
		"ends in time":              {life: patience - time.Second},
		"ends in time, slow search": {life: time.Second, search: 3 * patience},
		"ends too late":             {life: patience + time.Second, want: []string{"it"}},
		"never ends, slow search":   {life: time.Hour, search: 3 * patience, want: []string{"it"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				assert.Equal(t, c.want, leftover.After(patience, func() (found []string) {
					if time.Since(start) < c.life {
						found = []string{"it"}
					}
					<-time.After(c.search)
					return found
				}))
			})
		})
	}
}
