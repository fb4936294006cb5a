package googlebatch

import (
	"maps"
	"slices"
	"strings"
	"unicode"
)

const (
	maxLabels      = 61 // on the allocation policy, through which labels reach the bill
	maxLabelLength = 63
	spareLabels    = 1 // for placeholderLabel
)

// labels returns muster's labels, and the caller's as nearly as Google allows. The record keeps them exactly.
func (d *draft) labels() map[string]string {
	labels := map[string]string{namespaceLabel: d.names.namespace, idLabel: string(d.id)}
	if d.job.Name != "" {
		labels[ownLabelPrefix+"name"] = labelValue(d.job.Name)
	}
	for i, key := range slices.Sorted(maps.Keys(d.job.Labels)) {
		if len(labels) == maxLabels-spareLabels {
			d.note("%d labels are over Google's limit, and only muster shows them", len(d.job.Labels)-i)
			break
		}
		value := d.job.Labels[key]
		legalKey, legalValue := labelKey(key), labelValue(value)
		if legalKey != key || legalValue != value {
			d.note("label %.64q appears in Google Cloud as %s=%s", key, legalKey, legalValue)
		}
		labels[legalKey] = legalValue
	}
	return labels
}

// labelValue, unlike a key, may be empty or start with anything.
func labelValue(text string) string {
	legal := strings.Map(func(r rune) rune {
		if r = unicode.ToLower(r); r == '-' || unicode.IsLower(r) || unicode.IsDigit(r) || unicode.Is(unicode.Lo, r) {
			return r
		}
		return '_'
	}, text)
	return shorten(legal, maxLabelLength)
}

// labelKey ends a key that had to change with a digest of the original, which keeps such keys apart.
func labelKey(text string) string {
	const digits = 8
	key := labelValue(text)
	reserved := slices.ContainsFunc([]string{"batch-", "goog-", "google-", ownLabelPrefix}, func(prefix string) bool {
		return strings.HasPrefix(key, prefix)
	})
	if reserved || strings.IndexFunc(key, unicode.IsLetter) != 0 {
		key = "x_" + key
	}
	if key == text {
		return key
	}
	return shorten(key, maxLabelLength-1-digits) + "_" + digest(text, digits)
}

// shorten cuts text to that many bytes, between characters.
func shorten(text string, size int) string {
	return strings.ToValidUTF8(text[:min(len(text), size)], "")
}
