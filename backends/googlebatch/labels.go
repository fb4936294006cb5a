package googlebatch

import (
	"cmp"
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

const (
	// switchPrefix starts the labels that change what the service does. They count only on the job itself.
	switchPrefix = "goog-batch-"
	// Without skipQuotaCheck, the service counts the quota that a reservation holds against the job that would use it.
	skipQuotaCheck = switchPrefix + "skip-quota-check"
)

// labels returns muster's labels, and the caller's as nearly as Google allows. The record keeps them exactly.
func (d *draft) labels() (onJob, onVMs map[string]string) {
	switches := map[string]string{}
	if d.settings.reserved() {
		switches[skipQuotaCheck] = "true" // the job itself may have two more labels than its VMs
	}
	labels := map[string]string{namespaceLabel: d.names.namespace, idLabel: string(d.id)}
	if d.job.Name != "" {
		labels[ownLabelPrefix+"name"] = labelValue(d.job.Name)
	}
	isSwitch := func(key string) bool { return strings.HasPrefix(key, switchPrefix) && labelValue(key) == key }
	// The switches come first, so that no other label takes their place.
	keys := slices.SortedFunc(maps.Keys(d.job.Labels), func(a, b string) int {
		return cmp.Or(oneIf(isSwitch(b))-oneIf(isSwitch(a)), cmp.Compare(a, b))
	})
	for i, key := range keys {
		if len(labels)+len(switches) >= maxLabels-spareLabels+oneIf(d.settings.reserved()) {
			d.note("%d labels are over Google's limit, and only muster shows them", len(d.job.Labels)-i)
			break
		}
		value := d.job.Labels[key]
		if isSwitch(key) {
			switches[key] = labelValue(value)
			continue
		}
		legalKey, legalValue := labelKey(key), labelValue(value)
		if legalKey != key || legalValue != value {
			d.note("label %.64q appears in Google Cloud as %s=%s", key, legalKey, legalValue)
		}
		labels[legalKey] = legalValue
	}
	maps.Copy(switches, labels)
	return switches, labels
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
