// Package round rounds amounts to the units that schedulers count in.
package round

// Up returns the least multiple of unit that is not below n, or n itself if that multiple would overflow. Neither may
// be negative.
func Up[T ~int | ~int64](n, unit T) T {
	if up := n + (unit-n%unit)%unit; up >= n {
		return up
	}
	return n
}
