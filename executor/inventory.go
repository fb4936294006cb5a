package executor

import (
	"context"
	"fmt"
	"time"

	"github.com/muster/muster/internal/deepcopy"
	"github.com/muster/muster/internal/lazy"
	"github.com/muster/muster/resources"
)

const (
	inventoryLifetime = 10 * time.Minute
	// A failed discovery is not repeated at once, or every Submit in an outage would wait for it first.
	discoveryRest = 10 * time.Second
)

// newInventory returns the site's own inventory if it has one, and otherwise shares one discovery among all callers.
func newInventory(b Backend, fixed *resources.Inventory) *lazy.Value[resources.Inventory] {
	discover := func(ctx context.Context) (resources.Inventory, error) {
		inv, err := b.Inventory(ctx)
		if err != nil {
			return inv, fmt.Errorf("discovering the inventory: %w", err)
		}
		return inv, nil
	}
	if fixed != nil {
		own := deepcopy.Of(*fixed)
		discover = func(context.Context) (resources.Inventory, error) { return own, nil }
	}
	return lazy.New(discover, lazy.Keep{Value: inventoryLifetime, Failure: discoveryRest})
}
