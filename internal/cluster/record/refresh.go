package record

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/internal/host"
)

// maxRecordBytes is far above what any record holds, the node list of the largest job included.
const maxRecordBytes = 4 << 20

// refresh reads what is new in the jobs' directories. It returns the error of each that cannot be listed.
func (s *Store) refresh(ctx context.Context, jobs []*Job) (map[*Job]error, error) {
	failures := map[*Job]error{}
	if err := s.look(ctx, jobs, failures); err != nil {
		return nil, err
	}
	// A script tidies up after its verdict. A listing is no snapshot, and may show only the tidying.
	doubtful := slices.DeleteFunc(slices.Clone(jobs), func(j *Job) bool { return !j.Purged || j.Done() || failures[j] != nil })
	if err := s.look(ctx, doubtful, failures); err != nil {
		return nil, err
	}
	return failures, s.showResults(ctx, jobs)
}

func (s *Store) look(ctx context.Context, jobs []*Job, failures map[*Job]error) error {
	if len(jobs) == 0 {
		return nil
	}
	dirs := make([]string, 0, 2*len(jobs))
	for _, j := range jobs {
		// Mail comes last: a verdict that is seen has its cancel seen too.
		dirs = append(dirs, string(j.Run), j.Run.path(mailDir))
	}
	began := time.Now()
	listings, err := s.host.List(ctx, dirs)
	if err != nil {
		return err
	}
	var b readBatch
	for i, j := range jobs {
		records, letters := listings[2*i], listings[2*i+1]
		if records.Err != nil {
			failures[j] = records.Err
			continue
		}
		j.Purged = !slices.Contains(records.Names, j.launchName())
		for n := range j.Units {
			// Unlike other records, this one is removed when the unit proves to be alive.
			u := &j.Units[n]
			u.wasMissing, u.Missing = u.Missing, nil
		}
		j.noticeMail(letters.Names, &b)
		claimed := j.noticeRecords(records.Names, &b)
		if j.Pack != nil {
			j.Pack.noticeJournals(claimed, &b)
		}
	}
	if err := b.run(ctx, s.host); err != nil {
		return err
	}
	for _, j := range jobs {
		if failures[j] == nil {
			// The script of a plain job removes its own files after its verdict, which may since have been damaged.
			tidied := j.Format > 1 && j.Kind == jobscript.Plain && j.Units[0].Verdict != nil
			j.ReadAt, j.Purged = began, j.Purged && !tidied
			j.Count()
		}
	}
	return nil
}

// showResults makes a network file system look again at the directories of jobs and tasks that have just ended, so
// that their files can be read by whoever hears of the end.
func (s *Store) showResults(ctx context.Context, jobs []*Job) error {
	dirs := map[string]bool{}
	for _, j := range jobs {
		if ended := j.ended(); ended > j.shown {
			j.shown = ended
			for _, dir := range j.Dirs {
				dirs[dir] = true
			}
		}
	}
	if len(dirs) == 0 {
		return nil
	}
	return s.host.Revalidate(ctx, slices.Sorted(maps.Keys(dirs)))
}

// splitNumber reads a name that is a number, a dot and a kind.
func splitNumber(name string) (number int, k kind, ok bool) {
	digits, suffix, _ := strings.Cut(name, ".")
	number, err := strconv.Atoi(digits)
	return number, kind(suffix), err == nil && number >= 0
}

// place returns where the record of that kind and number is kept, or nil if it is none or of no use.
func (j *Job) place(k kind, n int) **Record {
	switch {
	case k == receiptKind && n < len(j.Receipts):
		return &j.Receipts[n]
	case n >= len(j.Units):
		return nil
	case k == claimKind:
		return &j.Units[n].Claim
	case j.Units[n].Outcome() != nil:
		return nil
	case k == verdictKind:
		return &j.Units[n].Verdict
	case k == secondVerdictKind:
		return &j.Units[n].secondVerdict
	case k == exitKind:
		return &j.Units[n].Exit
	}
	return nil
}

// noticeRecords asks for the records that have not been read, and returns the units that have a claim.
func (j *Job) noticeRecords(names []string, b *readBatch) (claimed map[int]bool) {
	claimed, inNames := map[int]bool{}, companions(names)
	read := func(name string, keep func(*Record)) { b.addRecord(j.Run.path(name), inNames, keep) }
	var measured []int
	defer func() { j.noticeUsage(measured, b) }()
	for _, name := range names {
		n, k, ok := splitNumber(name)
		if ok && k == usageKind && n < len(j.Units) && j.Units[n].Outcome() == nil {
			measured = append(measured, n)
		}
		if ok && k == voidKind && j.Pack != nil && n < j.Tasks && j.Pack.voids[n] == nil {
			read(name, func(r *Record) { j.Pack.voids[n] = r })
		}
		if ok && k == format1Missing && n < len(j.Units) && j.Units[n].Outcome() == nil {
			read(name, j.Units[n].keepMissing)
		}
		if !ok || j.place(k, n) == nil || (*j.place(k, n)).Whole() {
			continue
		}
		read(name, into(j.place(k, n)))
		if (k != claimKind && k != verdictKind && k != exitKind) || j.Units[n].Claim != nil || claimed[n] {
			continue
		}
		if claimed[n] = true; k != claimKind {
			// A listing may have a verdict and lack the claim that came before. Even a claim that was purged was taken.
			b.add(host.Span{Path: j.Run.path(claimKind.name(n)), Limit: maxRecordBytes}, func(c host.Content) {
				into(&j.Units[n].Claim)(parse(string(c.Data)))
			})
		}
	}
	return claimed
}

func (j *Job) noticeMail(names []string, b *readBatch) {
	j.Dependents, j.signals = nil, 0
	inNames := companions(names)
	read := func(name string, keep func(*Record)) { b.addRecord(j.Run.path(mail(name)), inNames, keep) }
	for _, name := range names {
		var n, turn int
		// A new turn has removed what said that the one before was ending.
		if j.Requeues && strings.HasPrefix(name, turnMail) {
			if _, err := fmt.Sscanf(name, turnMail+".%d.%d", &n, &turn); err == nil && n >= 0 && n < len(j.Units) && turn > j.Units[n].Turns {
				j.Units[n].Turns, j.Units[n].Stop, j.Units[n].Exit = turn, nil, nil
			}
		}
	}
	for _, name := range names {
		subject, rest, _ := strings.Cut(name, ".")
		n, err := strconv.Atoi(rest)
		hasNumber := err == nil && n >= 0
		switch open := hasNumber && n < len(j.Units) && j.Units[n].Outcome() == nil; {
		case name == cancelMail && !j.Cancel.Whole():
			read(name, into(&j.Cancel))
		case name == withdrawnMail:
			j.CancelSent = true
		case name == deferredMail:
			j.Deferred = true
		case subject == signalMail:
			j.signals++
		case subject == neededByMail:
			j.Dependents = append(j.Dependents, executor.ID(rest))
		case subject == cancelMail && hasNumber && n < j.Tasks && !j.taskCancels[n].Whole():
			read(name, func(r *Record) { j.taskCancels[n] = r })
		case subject == stopMail && open && !j.Units[n].Stop.Whole():
			read(name, into(&j.Units[n].Stop))
		case subject == missingMail && open:
			read(name, j.Units[n].keepMissing)
		}
	}
	slices.Sort(j.Dependents)
}

// keepMissing remembers since when this process has known of the same record.
func (u *Unit) keepMissing(r *Record) {
	if u.Missing = r; u.wasMissing != nil && u.wasMissing.Time.Equal(r.Time) {
		u.Missing = u.wasMissing
	}
}

// into keeps a record in its place. One that cannot be read counts as damaged, and is tried again.
func into(place **Record) func(*Record) {
	return func(r *Record) {
		if *place == nil || (r.Whole() && !(*place).Whole()) {
			*place = r
		}
	}
}

// readBatch gathers reads for one round trip. They are made, and their results used, in the order of adding.
type readBatch struct {
	spans []host.Span
	uses  []func(host.Content)
}

func (b *readBatch) add(span host.Span, use func(host.Content)) {
	b.spans, b.uses = append(b.spans, span), append(b.uses, use)
}

// addRecord takes the text of an empty record from its companion, if it has one.
func (b *readBatch) addRecord(file string, inNames map[string]string, keep func(*Record)) {
	b.add(host.Span{Path: file, Limit: maxRecordBytes}, func(c host.Content) {
		switch {
		case errors.Is(c.Err, fs.ErrNotExist):
		case c.Err == nil && len(c.Data) == 0:
			keep(parse(inNames[path.Base(file)]))
		default:
			keep(parse(string(c.Data)))
		}
	})
}

func (b *readBatch) run(ctx context.Context, h host.Host) error {
	if len(b.spans) == 0 {
		return nil
	}
	contents, err := h.Read(ctx, b.spans)
	if err != nil {
		return err
	}
	for i, use := range b.uses {
		use(contents[i])
	}
	return nil
}
