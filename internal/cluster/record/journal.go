package record

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/resources"
)

// journal is what one slot of a pack has done, as far as it has been read. docs/protocol.md lists its lines.
type journal struct {
	unit, slot int
	offset     int64 // of the first line not read

	next, limit int // the tasks that it holds and has not begun
	current     int // the task that has begun and has no outcome, or -1

	clock slotClock

	archived [2]map[int32]extent // by stream, and by the number of the file that was moved to the archive

	// Format 1 uses a ring of files again and again, and says only how long each was.
	unarchived map[int32]int // the task whose output is in each place of the ring
	size       int64         // of the archive
}

// extent is a part of an archive.
type extent struct{ at, length int64 }

func newJournal(unit, slot int) *journal {
	return &journal{unit: unit, slot: slot, current: -1, archived: [2]map[int32]extent{{}, {}}, unarchived: map[int32]int{}}
}

func (s *journal) file(suffix string) string { return fmt.Sprintf("%d.%d.%s", s.unit, s.slot, suffix) }

// read takes in the whole lines of what follows the offset.
func (p *Pack) read(s *journal, data []byte) {
	if end := p.job.Units[s.unit].Outcome(); end != nil && end.cuts != nil {
		data = data[:min(int64(len(data)), max(end.cuts[s.slot]-s.offset, 0))]
	}
	for line := range bytes.Lines(data) {
		// A network file system can show NULs where data has yet to arrive.
		if line[len(line)-1] != '\n' || bytes.IndexByte(line, 0) >= 0 {
			return
		}
		s.offset += int64(len(line))
		if fields := strings.SplitN(strings.TrimSpace(string(line)), " ", 7); !s.clock.take(fields) {
			s.clock.lines = 0
			p.apply(s, fields)
		}
	}
}

// numbers reads the first fields as numbers, of which there must be that many.
func numbers(fields []string, count int) (values [4]int64, ok bool) {
	if len(fields) < count {
		return values, false
	}
	for i := range count {
		var err error
		if values[i], err = strconv.ParseInt(fields[i], 10, 64); err != nil {
			return values, false
		}
	}
	return values, true
}

// apply passes over a line that it does not understand.
func (p *Pack) apply(s *journal, fields []string) {
	var v [4]int64
	aboutTask := func(count int) (ok bool) {
		v, ok = numbers(fields[1:], count)
		return ok && v[0] >= 0 && v[0] < int64(p.job.Tasks)
	}
	switch verb, old := fields[0], p.job.Format == 1; {
	case verb == "H" && aboutTask(2):
		s.next, s.limit = int(v[0]), min(int(v[1]), p.job.Tasks)
	case verb == "B" && old && aboutTask(3):
		p.begin(s, int(v[0]), v[1], [2]int32{int32(v[2]), int32(v[2])})
	case verb == "B" && aboutTask(4):
		p.begin(s, int(v[0]), v[1], [2]int32{int32(v[2]), int32(v[3])})
	case verb == "U" && aboutTask(3):
		if t := p.task(int(v[0])); t.slot == s && t.ending == nil {
			t.cpuTime, t.peak = time.Duration(v[1])*time.Millisecond, resources.Bytes(v[2])
		}
	case verb == "X" && aboutTask(1):
		p.unbegin(s, int(v[0]))
	case verb == "E" && aboutTask(3) && len(fields) >= 6:
		if t := p.task(int(v[0])); t.slot == s {
			t.closed, t.wrote = true, [2]bool{fields[5] == "1" || fields[5] == "2", fields[5] == "1" || fields[5] == "3"}
			if old && t.wrote[Stdout] {
				s.unarchived[t.files[Stdout]] = int(v[0])
			}
			p.end(s, int(v[0]), v[1], int(v[2]), fields[4], strings.Join(fields[6:], ""))
		}
	case verb == "A" && len(fields) == 5 && fields[4] == ".":
		place, stream, named := outputNamed(fields[1])
		if v, ok := numbers(fields[2:], 2); ok && named && v[0] >= 0 && v[1] >= 0 {
			s.archived[stream][place] = extent{at: v[0], length: v[1]}
		}
	case old && len(fields) == 2:
		name, ours := strings.CutPrefix(fields[1], s.file(""))
		place, stream, named := outputNamed(name)
		if v, ok := numbers(fields, 1); ok && ours && named && v[0] >= 0 {
			s.archiveRing(place, stream, v[0])
		}
	}
}

// outputNamed reads the name of an output file in a slot's directory.
func outputNamed(name string) (place int32, stream Stream, ok bool) {
	digits, suffix, _ := strings.Cut(name, ".")
	number, err := strconv.ParseInt(digits, 10, 32)
	stream, known := streamNamed(suffix)
	return int32(number), stream, known && err == nil
}

// archiveRing keeps the extent under the task's number, since the place will be used again.
func (s *journal) archiveRing(place int32, stream Stream, length int64) {
	if n, found := s.unarchived[place]; found {
		if s.archived[stream][int32(n)] = (extent{at: s.size, length: length}); stream == Stderr {
			delete(s.unarchived, place)
		}
	}
	s.size += length
}
