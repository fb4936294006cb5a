package headercases

import "strings"

// Huge returns scripts, by name, that are all to be refused: too large, or as costly as they can be within the limits.
// array is the option that a range of indices follows.
func Huge(prefix, array string) map[string]string {
	const start, mebibyte = "#!/bin/sh\n", 1 << 20
	directive := start + prefix + " "
	return map[string]string{
		"file":        start + strings.Repeat("x", 5*mebibyte),
		"value":       directive + "-A " + strings.Repeat("x", 2*mebibyte),
		"words":       directive + strings.Repeat("-V ", 20_000),
		"directives":  start + strings.Repeat(prefix+" -A x\n", 20_000),
		"mistakes":    start + strings.Repeat(prefix+" --"+strings.Repeat("x", 60)+"\n", 5000),
		"near misses": start + strings.Repeat(" # "+prefix[1:]+" -A x\n", 20_000),
		"late":        start + strings.Repeat("x <<<((\n"+prefix+" -A x\n", 20_000),
		"array":       directive + array + "0-999999999",
		"ranges":      directive + array + strings.Repeat("0-99999,", 1000) + "1",
	}
}
