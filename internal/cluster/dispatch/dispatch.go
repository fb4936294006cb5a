// Package dispatch decides which of a pool's jobs go to which allocation, and how many allocations the rest need. It
// reads no file, clock or queue.
//
// A hand-out binds nobody: a unit's claim alone decides who runs it. So a unit may be handed out again whenever that
// seems useful, and nothing here can make one run twice.
package dispatch

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/muster/muster/internal/cluster/record"
)

const (
	// stintTime is how long a stint of short units should take. A stint costs a file and a shell, and holds its share.
	stintTime    = 500 * time.Millisecond
	shortestUnit = 2 * time.Millisecond
	longestStint = 256

	// A reservation outlives a dead client by no more than its lifetime.
	reservationLifetime = time.Minute
	// overtakings, for each core of an allocation, is how many stints may pass the oldest unit before it reserves a share.
	overtakings = 2
	// mostHandouts bounds what a client that joins late has to read.
	mostHandouts = 10_000
)

// Work is a unit that is ready to run.
type Work struct {
	record.PooledUnit
	Share record.Share
	Span  time.Duration
}

// Planner remembers what one client has learnt of a pool.
type Planner struct {
	Client   string
	Capacity record.Share

	length    int               // of the next stints
	stuck     record.PooledUnit // the oldest that found no room
	overtaken int               // stints since then
	stints    map[*record.Handouts]int
}

// Learn takes note of a stint whose units ran for that long in all.
func (p *Planner) Learn(units int, took time.Duration) {
	if units > 0 {
		suits := int(stintTime / max(took/time.Duration(units), shortestUnit))
		// A few short units say little of the next hundred.
		p.length = min(suits, max(p.length, 4*units), longestStint)
	}
}

// room is what an allocation has to give.
type room struct {
	*record.Handouts
	free    record.Share
	devices []int
	left    time.Duration
	foreign bool // another client has a reservation
	out     record.Handout
}

func (p *Planner) roomOf(h *record.Handouts, now time.Time) *room {
	r := &room{Handouts: h, free: p.Capacity, left: h.Left}
	if !h.LeftAt.IsZero() {
		r.left -= now.Sub(h.LeftAt)
	}
	for device := range p.Capacity.GPUs {
		r.devices = append(r.devices, device)
	}
	for _, s := range h.Open {
		r.free = r.free.Less(s.Share)
		r.devices = slices.DeleteFunc(r.devices, func(device int) bool { return slices.Contains(s.Devices, device) })
	}
	if c := h.Reserved.Client; c != "" && c != p.Client && now.Sub(h.Reserved.Seen) < reservationLifetime {
		r.free, r.foreign = r.free.Less(h.Reserved.Share), true
	}
	return r
}

func (r *room) inTime(w Work) bool { return !r.Closed && w.Span <= r.left }

func (r *room) takes(w Work) bool {
	return r.inTime(w) && r.free.Holds(w.Share) && w.Share.GPUs <= len(r.devices)
}

// HasRoom reports whether one of the allocations has a core to spare.
func (p *Planner) HasRoom(now time.Time, allocations []*record.Handouts) bool {
	return slices.ContainsFunc(allocations, func(h *record.Handouts) bool { return p.roomOf(h, now).free.Cores > 0 })
}

// Plan returns a hand-out for each allocation, of which some may be empty. The work comes oldest first.
func (p *Planner) Plan(now time.Time, work []Work, allocations []*record.Handouts) []record.Handout {
	rooms, counts := make([]*room, len(allocations)), map[*record.Handouts]int{}
	for i, h := range allocations {
		if before, known := p.stints[h]; known {
			p.overtaken += h.Stints - before
		}
		rooms[i], counts[h] = p.roomOf(h, now), h.Stints
	}
	p.stints = counts
	// Filling the fullest first lets the others go idle and leave.
	byRoom := slices.Clone(rooms)
	slices.SortStableFunc(byRoom, func(x, y *room) int { return cmp.Compare(x.free.Cores, y.free.Cores) })

	var stuck bool
	var reserved *room
	placed := make([]bool, len(work))
	for i, w := range work {
		if placed[i] {
			continue
		}
		if at := slices.IndexFunc(byRoom, func(r *room) bool { return r.takes(w) }); at >= 0 {
			slots := len(rooms) * p.Capacity.Cores / w.Share.Cores
			byRoom[at].place(work[i:], placed[i:], min(p.length, (len(work)+slots-1)/slots))
		} else if !stuck && slices.ContainsFunc(rooms, func(r *room) bool { return r.inTime(w) }) {
			stuck, reserved = true, p.reserve(w, rooms)
		} else if !slices.ContainsFunc(rooms, func(r *room) bool { return r.free.Cores > 0 }) {
			break
		}
	}
	outs := make([]record.Handout, len(rooms))
	for i, r := range rooms {
		p.settleReservation(r, r == reserved, now)
		// An idle allocation that is too short for all the work only keeps a longer one from its seat.
		tooShort := len(work) > 0 && len(r.Open) == 0 && !r.foreign && !slices.ContainsFunc(work, r.inTime)
		r.out.Closes = !r.Closed && (tooShort || r.Count >= mostHandouts)
		outs[i] = r.out
	}
	return outs
}

// place makes a stint of the first unit, and of later ones like it up to that length.
func (r *room) place(work []Work, placed []bool, length int) {
	share := work[0].Share
	s := &record.Stint{Share: share, Devices: r.devices[:share.GPUs]}
	for i := 0; i < len(work) && len(s.Units) < max(length, 1); i++ {
		if !placed[i] && work[i].Share == share && r.inTime(work[i]) {
			s.Units, placed[i] = append(s.Units, work[i].PooledUnit), true
		}
	}
	r.free, r.devices, r.out.Stints = r.free.Less(share), r.devices[share.GPUs:], append(r.out.Stints, s)
}

// reserve keeps younger units out of one room once the oldest has been overtaken often enough, and returns that room.
func (p *Planner) reserve(w Work, rooms []*room) *room {
	if p.stuck != w.PooledUnit {
		p.stuck, p.overtaken = w.PooledUnit, 0
	}
	rooms = slices.DeleteFunc(slices.Clone(rooms), func(r *room) bool { return r.foreign || !r.inTime(w) })
	if p.overtaken < overtakings*p.Capacity.Cores || len(rooms) == 0 {
		return nil
	}
	r := slices.MaxFunc(rooms, func(x, y *room) int { return cmp.Compare(x.free.Cores, y.free.Cores) })
	if i := slices.IndexFunc(rooms, func(r *room) bool { return r.Reserved.Client == p.Client }); i >= 0 {
		r = rooms[i]
	}
	r.free, r.out.Reserves = r.free.Less(w.Share), &record.Reservation{Client: p.Client, Share: w.Share}
	return r
}

// settleReservation leaves one in the hand-out only if it is news.
func (p *Planner) settleReservation(r *room, reserved bool, now time.Time) {
	switch mine := r.Reserved.Client == p.Client; {
	case mine && !reserved:
		r.out.Reserves = &record.Reservation{}
	case mine && r.Reserved.Share == r.out.Reserves.Share && now.Sub(r.Reserved.Seen) < reservationLifetime/2:
		r.out.Reserves = nil
	}
}

// Allocations returns how many more the work would fill, beside those that have started, if it all ran at once.
func (p *Planner) Allocations(now time.Time, work []Work, started []*record.Handouts) int {
	work = slices.Clone(work)
	for _, h := range started {
		r := p.roomOf(h, now)
		work = slices.DeleteFunc(work, func(w Work) bool {
			fits := r.free.Holds(w.Share) && (h.LeftAt.IsZero() || r.inTime(w))
			if fits {
				r.free = r.free.Less(w.Share)
			}
			return fits
		})
	}
	var cores, gpus, memory, disk float64
	part := func(share, whole int64) float64 { return float64(share) / float64(max(whole, 1)) }
	for _, w := range work {
		cores, gpus = cores+part(int64(w.Share.Cores), int64(p.Capacity.Cores)), gpus+part(int64(w.Share.GPUs), int64(p.Capacity.GPUs))
		memory, disk = memory+part(int64(w.Share.Memory), int64(p.Capacity.Memory)), disk+part(int64(w.Share.Disk), int64(p.Capacity.Disk))
	}
	const rounding = 1e-9
	return int(math.Ceil(max(cores, gpus, memory, disk) - rounding))
}
