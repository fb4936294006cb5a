package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// format is the version of a record. A record is lines of JSON: a preamble, a header, then the events.
const format = 1

// preamble keeps its shape in every version. It is short, so that checking whether a record is still the same is cheap.
type preamble struct {
	Format int    `json:"format"`
	Nonce  string `json:"nonce"`
}

// storedHeader has its free text escaped, since JSON cannot hold bytes that are not UTF-8.
type storedHeader struct {
	Owner       string            `json:"owner"`
	Host        string            `json:"host"`
	Fingerprint string            `json:"fingerprint"`
	Key         string            `json:"key,omitzero"`
	Name        string            `json:"name,omitzero"`
	Labels      map[string]string `json:"labels,omitzero"`
	Resources   resources.Request `json:"resources"`
	Submitted   time.Time         `json:"submitted"`
	Command     string            `json:"command,omitzero"`
	Dir         string            `json:"dir,omitzero"`
	Stdout      string            `json:"stdout,omitzero"`
	Stderr      string            `json:"stderr,omitzero"`
	Tasks       []int             `json:"tasks,omitzero"`
	Waits       bool              `json:"waits,omitzero"`
}

func (s *storedHeader) recode(f func(string) string) {
	s.Key, s.Name, s.Stdout, s.Stderr = f(s.Key), f(s.Name), f(s.Stdout), f(s.Stderr)
	s.Command, s.Dir = f(s.Command), f(s.Dir)
	if s.Labels != nil {
		labels := make(map[string]string, len(s.Labels))
		for key, value := range s.Labels {
			labels[f(key)] = f(value)
		}
		s.Labels = labels
	}
}

func escape(s string) string {
	if utf8.ValidString(s) {
		return strings.ReplaceAll(s, "%", "%25")
	}
	return url.PathEscape(s)
}

func unescape(s string) string {
	if plain, err := url.PathUnescape(s); err == nil {
		return plain
	}
	return s
}

func encodeHeader(h Header) ([]byte, error) {
	stored := storedHeader{
		Owner: h.Owner, Host: h.Host, Fingerprint: h.Fingerprint, Key: h.Key, Name: h.Name, Labels: h.Labels,
		Resources: h.Resources, Submitted: h.Submitted, Stdout: h.Stdout, Stderr: h.Stderr, Tasks: h.Tasks, Waits: h.Waits,
		Command: h.Command, Dir: h.Dir,
	}
	stored.recode(escape)
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	err := errors.Join(encoder.Encode(preamble{Format: format, Nonce: h.Nonce}), encoder.Encode(stored))
	return lines.Bytes(), err
}

// ErrDamaged means that a record cannot be understood.
var ErrDamaged = errors.New("the record is damaged: Forget removes it")

// errNewer is no damage, so Forget leaves such a record alone.
var errNewer = errors.New("the record was written by a newer version of muster")

// decodeHeader also returns the preamble's line, and how many bytes it has read.
func decodeHeader(id executor.ID, data []byte) (h Header, first []byte, n int, err error) {
	first, rest, _ := bytes.Cut(data, []byte("\n"))
	second, rest, whole := bytes.Cut(rest, []byte("\n"))
	var p preamble
	var s storedHeader
	if json.Unmarshal(first, &p) == nil && p.Format > format {
		return h, nil, 0, fmt.Errorf("%w, in format %d", errNewer, p.Format)
	}
	if p.Format != format || !whole || json.Unmarshal(second, &s) != nil ||
		!isToken(s.Owner) || !slices.IsSorted(s.Tasks) || (s.Tasks != nil && len(s.Tasks) == 0) {
		return h, nil, 0, ErrDamaged
	}
	s.recode(unescape)
	return Header{
		ID: id, Nonce: p.Nonce, Owner: s.Owner, Host: s.Host, Fingerprint: s.Fingerprint, Key: s.Key, Name: s.Name,
		Labels: s.Labels, Resources: s.Resources, Submitted: s.Submitted, Stdout: s.Stdout, Stderr: s.Stderr,
		Tasks: s.Tasks, Waits: s.Waits, Command: s.Command, Dir: s.Dir,
	}, bytes.Clone(first), len(data) - len(rest), nil
}

// isToken keeps a record from naming a path.
func isToken(s string) bool {
	return s != "" && strings.Trim(s, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == ""
}

// applyEvents applies the whole lines and returns their length. A damaged line is passed over: its unit stays as it
// was, and is lost if no later line ends it.
func applyEvents(j *Job, data []byte) int {
	data = data[:bytes.LastIndexByte(data, '\n')+1]
	for line := range bytes.Lines(data) {
		var e Event
		if json.Unmarshal(line, &e) == nil && e.Progress.plausible() && e.Rest.plausible() {
			j.Apply(e)
		}
	}
	return len(data)
}

func (p *Progress) plausible() bool {
	return p == nil || p.State == executor.Pending || p.State == executor.Running || p.State.Done()
}
