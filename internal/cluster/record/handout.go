package record

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/host"
)

const (
	handoutFile = "handout" // in claimsDir, with a number
	stintsFile  = "stints"  // the allocation's journal

	// handoutsAtOnce is how many are read in one round trip by a client that has fallen behind.
	handoutsAtOnce = 64
)

// PooledUnit names a unit of a pooled job.
type PooledUnit struct {
	ID     executor.ID
	Nonce  string
	Number int
}

// Stint is units that run one after another on one share of an allocation.
type Stint struct {
	Share   Share
	Devices []int // the places of its GPUs among the allocation's
	Units   []PooledUnit
	Dropped bool // it begins no more of them

	number int
}

// Reservation keeps a share from the small jobs of other clients, until there is enough of it for a large one.
type Reservation struct {
	Client string // empty if there is none
	Share  Share
	Seen   time.Time
}

// Handout is one file of those that give an allocation its work.
type Handout struct {
	Stints   []*Stint
	Reserves *Reservation
	Closes   bool // the allocation leaves when its stints have ended
}

// Handouts is what an allocation has been given, and what its journal says of that. Hand-outs are numbered and each can
// be written once, so whoever writes one has read all before it.
type Handouts struct {
	Count    int
	Stints   int // that it has been given
	Finished int // of those
	Open     []*Stint
	Broken   map[int]time.Time // since when each stint is known to have died
	Reserved Reservation
	Closed   bool

	Left   time.Duration // as of LeftAt
	LeftAt time.Time     // zero until the allocation has started

	offset int64 // in the journal
}

func (h *Handouts) take(out Handout) {
	for _, s := range out.Stints {
		s.number, h.Stints, h.Open = h.Stints, h.Stints+1, append(h.Open, s)
	}
	if out.Reserves != nil {
		h.Reserved = *out.Reserves
		h.Reserved.Seen = time.Now()
	}
	h.Count, h.Closed = h.Count+1, h.Closed || out.Closes
}

func (j *Job) handoutPath(number int) string {
	return j.Run.path(claimsDir + "/" + numbered(handoutFile, number))
}

func (s Share) String() string {
	return fmt.Sprintf("%d %d %d %d", s.Cores, s.GPUs, int64(s.Memory), int64(s.Disk))
}

func parseShare(fields []string) (s Share) {
	_, _ = fmt.Sscanf(strings.Join(fields, " "), "%d %d %d %d", &s.Cores, &s.GPUs, &s.Memory, &s.Disk)
	return s
}

func (out Handout) bytes(firstStint int) (text []byte) {
	for i, s := range out.Stints {
		text = fmt.Appendf(text, "S %d %s %s,", firstStint+i, s.Share, strings.Join(convert(s.Devices, strconv.Itoa), ","))
		for _, u := range s.Units {
			text = fmt.Appendf(text, " %s/%s/%d", u.ID, u.Nonce, u.Number)
		}
		text = append(text, '\n')
	}
	if r := out.Reserves; r != nil {
		text = fmt.Appendf(text, "R %s %s\n", r.Share, r.Client)
	}
	if out.Closes {
		text = append(text, "Q\n"...)
	}
	return text
}

func parseHandout(text string) (out Handout) {
	for line := range strings.Lines(text) {
		switch f := strings.Fields(line); {
		case len(f) > 6 && f[0] == "S":
			s := &Stint{Share: parseShare(f[2:6])}
			for device := range strings.SplitSeq(f[6], ",") {
				if place, err := strconv.Atoi(device); err == nil {
					s.Devices = append(s.Devices, place)
				}
			}
			for _, word := range f[7:] {
				if parts := strings.Split(word, "/"); len(parts) == 3 && !strings.Contains(word, ".") {
					number, _ := strconv.Atoi(parts[2])
					s.Units = append(s.Units, PooledUnit{executor.ID(parts[0]), parts[1], max(number, 0)})
				}
			}
			out.Stints = append(out.Stints, s)
		case len(f) > 4 && f[0] == "R":
			out.Reserves = &Reservation{Share: parseShare(f[1:5]), Client: strings.Join(f[5:], "")}
		case len(f) == 1 && f[0] == "Q":
			out.Closes = true
		}
	}
	return out
}

// HandOut gives each allocation its next hand-out. Where another client has been quicker, it reads that client's
// instead, and reports that all must be decided again.
func (l *Loaded) HandOut(ctx context.Context, allocations []*Job, outs []Handout) (again bool, err error) {
	if len(allocations) == 0 {
		return false, nil
	}
	files := make([]host.File, len(outs))
	for i, a := range allocations {
		files[i] = host.File{Path: a.handoutPath(a.Handouts.Count), Data: outs[i].bytes(a.Handouts.Stints), Unsynced: true}
	}
	errs, err := l.store.host.Create(ctx, files)
	var contested []*Job
	for i, failure := range errs {
		switch {
		case failure == nil:
			allocations[i].Handouts.take(outs[i])
		case errors.Is(failure, fs.ErrExist):
			contested = append(contested, allocations[i])
		default:
			err = stateDirError(failure)
		}
	}
	return len(contested) > 0, errors.Join(err, l.readHandouts(ctx, contested))
}

func (l *Loaded) readHandouts(ctx context.Context, allocations []*Job) error {
	for ahead := 1; len(allocations) > 0; ahead = min(4*ahead, handoutsAtOnce) {
		var b readBatch
		var behind []*Job
		for _, a := range allocations {
			h := a.Handouts
			for number, last := h.Count, h.Count+ahead-1; number <= last; number++ {
				b.add(host.Span{Path: a.handoutPath(number)}, func(c host.Content) {
					if c.Err != nil || h.Count != number {
						return
					}
					if h.take(parseHandout(string(c.Data))); number == last {
						behind = append(behind, a)
					}
				})
			}
		}
		if err := b.run(ctx, l.store.host); err != nil {
			return err
		}
		allocations = behind
	}
	return nil
}

// FollowStints reads what is new in the allocations' journals, and returns the stints that begin no more units. It reads
// other clients' hand-outs where a journal tells of them or, with all, everywhere.
func (l *Loaded) FollowStints(ctx context.Context, allocations []*Job, all bool) (over []*Stint, err error) {
	var b readBatch
	var behind []*Job
	news := map[*Job][]stintEvent{}
	for _, a := range allocations {
		b.add(host.Span{Path: a.Run.path(stintsFile), Offset: a.Handouts.offset}, func(c host.Content) {
			news[a] = parseStintEvents(string(c.Data), a.Handouts.offset)
			if all || slices.ContainsFunc(news[a], func(e stintEvent) bool { return e.stint >= a.Handouts.Stints }) {
				behind = append(behind, a)
			}
		})
	}
	if err := b.run(ctx, l.store.host); err != nil {
		return nil, err
	}
	if err := l.readHandouts(ctx, behind); err != nil {
		return nil, err
	}
	for _, a := range allocations {
		over = append(over, a.Handouts.apply(news[a])...)
	}
	return over, nil
}

// stintEvent is a line of an allocation's journal.
type stintEvent struct {
	verb  string
	stint int
	left  time.Duration
	end   int64 // the offset after it
}

// parseStintEvents passes over what a full disk has cut short.
func parseStintEvents(text string, offset int64) (events []stintEvent) {
	for line := range strings.Lines(text) {
		e := stintEvent{end: offset + int64(len(line))}
		if _, err := fmt.Sscanf(line, "%s %d %d .\n", &e.verb, &e.stint, &e.left); err == nil && strings.HasSuffix(line, "\n") {
			e.left *= time.Millisecond
			events = append(events, e)
		}
		offset = e.end
	}
	return events
}

func (h *Handouts) apply(events []stintEvent) (over []*Stint) {
	for _, e := range events {
		if e.stint >= h.Stints {
			break // Its hand-out has yet to show.
		}
		h.offset, h.Left, h.LeftAt = e.end, e.left, time.Now()
		i := slices.IndexFunc(h.Open, func(s *Stint) bool { return s.number == e.stint })
		if i < 0 {
			continue
		}
		s := h.Open[i]
		switch e.verb {
		case "D":
			s.Dropped = true
		case "E":
			h.Open, h.Finished = slices.Delete(h.Open, i, i+1), h.Finished+1
		case "K":
			h.Open, h.Broken[s.number] = slices.Delete(h.Open, i, i+1), time.Now()
		default:
			continue
		}
		over = append(over, s)
	}
	return over
}
