package pbslab

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var sizeSyntax = regexp.MustCompile(`^(\d{1,12})([kmgt]?)b?$`)

// parseSize reads a bare number as bytes, and refuses fractions and "gib".
func parseSize(s string) (int64, bool) {
	m := sizeSyntax.FindStringSubmatch(strings.ToLower(s))
	if m == nil {
		return 0, false
	}
	n, _ := strconv.ParseInt(m[1], 10, 64)
	if m[2] != "" {
		n <<= 10 * (1 + strings.Index("kmgt", m[2]))
	}
	return n, true
}

func proSize(n int64) string {
	unit := 0
	for ; n > 0 && n%1024 == 0 && unit < 4; unit++ {
		n /= 1024
	}
	return strconv.FormatInt(n, 10) + []string{"b", "kb", "mb", "gb", "tb"}[unit]
}

// parseClock reads seconds, then minutes, hours and days from the right, up to so many fields.
func parseClock(s string, fields int) (seconds int, ok bool) {
	parts := strings.Split(s, ":")
	if len(parts) > fields {
		return 0, false
	}
	for i, part := range parts {
		n, err := strconv.ParseUint(part, 10, 31)
		if err != nil {
			return 0, false
		}
		seconds += int(n) * []int{1, 60, 3600, 86400}[len(parts)-1-i]
	}
	return seconds, true
}

func clock(seconds int) string {
	return fmt.Sprintf("%02d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
}

func positive(s string) (int, bool) {
	n, err := strconv.ParseUint(s, 10, 31)
	return int(n), err == nil && n > 0
}
