// Package gpuname recognizes one GPU model across the spellings of drivers, schedulers and clouds.
package gpuname

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Same reports whether a and b name one model: "t4", "nvidia-tesla-t4" and "Tesla T4" do.
//
// Case, punctuation and brand words are ignored. A name with no memory size means the model's usual size, so "a100"
// is the 40 GB part and not "a100-80gb". A MIG slice is a model of its own. A form factor (SXM, PCIe) tells two
// names apart only if both state one. The empty name matches nothing.
func Same(a, b string) bool {
	if a == "" || b == "" {
		return false
	}
	if strings.EqualFold(a, b) {
		return true
	}
	x, y := parse(a), parse(b)
	if x.chip == "" && x.slice == "" {
		return false
	}
	return x.chip == y.chip && x.gigabytes == y.gigabytes && x.slice == y.slice &&
		(x.form == y.form || x.form == "" || y.form == "")
}

// Related reports whether a and b name the same chip, whatever its memory, form factor or slice. It is for hints.
func Related(a, b string) bool {
	chip := parse(a).chip
	return chip != "" && chip == parse(b).chip
}

// Known reports whether a label, such as a node's property, is recognizably the name of a GPU model.
func Known(name string) bool {
	// A bare number, such as 4000, could be anything.
	chip := parse(name).chip
	return (usualGigabytes[chip] != 0 && (chip[0] > '9' || strings.Contains(strings.ToLower(name), "tx"))) || familyPattern.MatchString(strings.ToLower(name))
}

type model struct {
	chip      string // "a100", "2080ti", "gtxtitan"
	gigabytes int    // 0: not stated, and no usual size is known
	form      string // "sxm", "pcie" or ""
	slice     string // a MIG profile such as "1g.5gb"
}

var (
	brands = []string{"nvidia", "tesla", "geforce", "quadro", "amd", "radeon", "instinct"}
	filler = []string{"gpu", "sku", "mig", "generation", "gb", "hbm2", "hbm2e", "hbm3", "hbm3e"}

	slicePattern  = regexp.MustCompile(`(?:^|[^a-z0-9])((?:\dc\.)?\dg[._]\d+gb(?:[+._]me)?)(?:$|[^a-z0-9])`)
	memoryPattern = regexp.MustCompile(`^(\d{1,3})(g|gb|gib)?$`)
	formPattern   = regexp.MustCompile(`^(sxm|pcie)\d?$`)
	familyPattern = regexp.MustCompile(`^(nvidia|geforce|quadro|tesla)?[_-]?(([rg]tx[_-]?a?\d{3,4}|(gtx[_-]?)?titan([_-]?(xp?|v|z|rtx|black))?$)|` +
		`(k20[xmc]?|k40[mc]?|k80|m40|m60|m20[5-9][05]|g[bh]200|mi[1-3]\d0[xa]?)$)`)
	// "RTX A6000" and "GTX 1080" go by their numbers too. "GTX Titan" does not: there are several Titans.
	seriesPattern = regexp.MustCompile(`^[rg]tx(a?\d)`)
)

func parse(name string) model {
	var m model
	name = strings.ToLower(name)
	if at := slicePattern.FindStringSubmatchIndex(name); at != nil {
		m.slice = strings.NewReplacer("_", ".", "+", ".").Replace(name[at[2]:at[3]])
		name = name[:at[2]] + name[at[3]:]
	}
	var chip strings.Builder
	for _, word := range strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune(" _-.:/", r) }) {
		for _, brand := range brands {
			word = strings.TrimPrefix(word, brand)
		}
		size := memoryPattern.FindStringSubmatch(word)
		switch {
		case slices.Contains(filler, word):
		case formPattern.MatchString(word):
			m.form = strings.TrimRight(word, "0123456789")
		case size != nil && m.gigabytes == 0 && isMemory(chip.String(), size[2]):
			m.gigabytes, _ = strconv.Atoi(size[1]) // at most three digits
		default:
			chip.WriteString(word)
		}
	}
	m.chip = seriesPattern.ReplaceAllString(chip.String(), "$1")
	if m.gigabytes == 0 {
		m.gigabytes = usualGigabytes[m.chip]
	}
	return m
}

// isMemory tells the 80 of "a100_80" and "a100-80g" from the 680 of "gtx-680" and the 10g of "a-10g".
func isMemory(chipSoFar, unit string) bool {
	return len(unit) > 1 || usualGigabytes[chipSoFar] != 0
}
