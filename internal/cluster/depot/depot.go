// Package depot keeps the inputs that a cluster's nodes cannot reach, once for each content, and brings outputs back.
// depot.sh is its far end, and describes its files.
package depot

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/internal/staging"
	"github.com/muster/muster/internal/transfer"
)

//go:embed depot.sh
var source string

// script leaves out the comments, since a far shell reads its request a byte at a time.
var script = regexp.MustCompile(`(?m)^\t*#.*\n|^\t+`).ReplaceAllString(source, "")

// Depot is that of one namespace. It is safe for concurrent use.
type Depot struct {
	host    host.Host
	dir     func(context.Context) (string, error)
	sending *semaphore.Weighted // keeps jobs that are submitted together from each sending what they share
	sweptAt atomic.Int64
}

// New touches nothing. dir returns a directory beside the jobs' own.
func New(h host.Host, dir func(context.Context) (string, error)) *Depot {
	return &Depot{host: h, dir: dir, sending: semaphore.NewWeighted(1)}
}

// call runs a function of depot.sh.
func (d *Depot) call(ctx context.Context, s host.Script, args ...string) error {
	dir, err := d.dir(ctx)
	if err != nil {
		return err
	}
	s.Text, s.Args = script, append([]string{dir}, args...)
	return d.host.Stream(ctx, s)
}

func reading(text string) host.Script {
	return host.Script{Size: int64(len(text)), Stdin: func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	}}
}

// input is one Location.
type input struct {
	field string
	tree  *transfer.Tree
	key   string // its stamp at first, and then its digest
	stamp string // empty if it is not worth remembering
	copy  string // in the depot
}

// Send points the links at copies in the depot, which the job then uses. It returns a file that lists those.
func (d *Depot) Send(ctx context.Context, job executor.ID, links []*staging.Link) (list []byte, err error) {
	if len(links) == 0 {
		return nil, nil
	}
	byLocation := map[string]*input{}
	var inputs []*input
	for _, link := range links {
		if byLocation[link.Target] == nil {
			in := &input{field: link.Field}
			if in.tree, err = transfer.Scan(ctx, link.Target); err != nil {
				return nil, in.refuse(ctx, err)
			}
			if !in.tree.Small() {
				in.stamp = in.tree.Stamp()
			}
			in.key, byLocation[link.Target], inputs = in.stamp, in, append(inputs, in)
		}
	}
	dir, err := d.dir(ctx)
	if err == nil {
		err = d.sending.Acquire(ctx, 1)
	}
	if err != nil {
		return nil, err
	}
	defer d.sending.Release(1)
	if err := d.place(ctx, string(job), inputs); err != nil {
		var marks strings.Builder
		for _, in := range inputs {
			if in.copy != "" {
				fmt.Fprintf(&marks, "%s.users/%s\n", in.copy, job)
			}
		}
		// After an outage the Submit is repeated. Otherwise a sweep gets what this misses.
		if marks.Len() > 0 && !errors.Is(err, executor.ErrUnavailable) {
			_ = d.call(ctx, reading(marks.String()), "let_go")
		}
		return nil, err
	}
	for _, link := range links {
		link.Target, link.Root, link.Local = dir+"/"+byLocation[link.Target].copy, dir, false
	}
	for _, in := range inputs {
		list = append(list, in.copy+"\n"...)
	}
	return list, nil
}

func (in *input) refuse(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return refusal.Invalid(in.field, "cannot be sent: "+err.Error(), "")
}

// place finds each input by its stamp, else by its content, and else sends it.
func (d *Depot) place(ctx context.Context, job string, inputs []*input) (err error) {
	batch := strings.ToLower(rand.Text()[:10])
	if inputs, err = d.claim(ctx, job, batch, inputs); err != nil {
		return err
	}
	var stamps strings.Builder
	for _, in := range inputs {
		if in.key, err = in.tree.Digest(ctx); err != nil {
			return in.refuse(ctx, err)
		}
		if in.stamp != "" && in.tree.Settled() {
			fmt.Fprintln(&stamps, in.stamp, in.key)
		}
	}
	if inputs, err = d.claim(ctx, job, batch, inputs); err == nil {
		err = d.upload(ctx, job, batch, inputs)
	}
	if err == nil && stamps.Len() > 0 {
		_ = d.call(ctx, reading(stamps.String()), "remember") // Without that, the next Submit only reads them again.
	}
	return err
}

var copyName = regexp.MustCompile(`^[0-9a-f]+/[a-z2-7]+$`)

// claim returns the inputs of which the depot has no copy by their present key.
func (d *Depot) claim(ctx context.Context, job, batch string, inputs []*input) (rest []*input, err error) {
	var keys, answer strings.Builder
	var asked []*input
	for _, in := range inputs {
		if in.key == "" {
			rest = append(rest, in)
		} else {
			asked = append(asked, in)
			keys.WriteString(in.key + "\n")
		}
	}
	if len(asked) == 0 {
		return rest, nil
	}
	s := reading(keys.String())
	s.Stdout = &answer
	if err := d.call(ctx, s, "claim", job, batch); err != nil {
		return nil, fmt.Errorf("StateDir: %w", err)
	}
	copies := strings.Split(answer.String(), "\n")
	for i, in := range asked {
		if len(copies) == len(asked)+1 && copyName.MatchString(copies[i]) {
			in.copy = copies[i]
		} else {
			rest = append(rest, in)
		}
	}
	return rest, nil
}

func (d *Depot) upload(ctx context.Context, job, batch string, inputs []*input) error {
	var archive transfer.Archive
	var names strings.Builder
	added := map[string]bool{}
	for _, in := range inputs {
		if in.copy = in.key + "/" + batch; !added[in.copy] {
			added[in.copy] = true
			archive.Add(in.copy, in.tree)
			names.WriteString(in.copy + " ")
		}
	}
	size, err := archive.Size()
	if err != nil || len(inputs) == 0 {
		return err
	}
	names.WriteString("\n")
	err = d.call(ctx, host.Script{Size: int64(names.Len()) + size, Stdin: func(w io.Writer) error {
		if _, err := io.WriteString(w, names.String()); err != nil {
			return err
		}
		return archive.Write(ctx, w)
	}}, "receive", job)
	if err != nil {
		return fmt.Errorf("sending the inputs to StateDir: %w", err)
	}
	return nil
}

// sweepPause is how often one process looks for what has been left behind.
const sweepPause = time.Hour

// Release lets go of what some runs use, each given as JOB/NONCE. It must come before their directories are removed.
func (d *Depot) Release(ctx context.Context, runs []string) error {
	if len(runs) == 0 {
		return nil
	}
	if now := time.Now(); now.Sub(time.Unix(d.sweptAt.Load(), 0)) > sweepPause {
		d.sweptAt.Store(now.Unix())
		_ = d.call(ctx, host.Script{}, "sweep") // The next one gets what this misses.
	}
	return d.call(ctx, reading(strings.Join(runs, "\n")), "release")
}

// Fetch brings outputs from the directory in which a job has kept them. With remember, the depot learns where each large
// one came from, so that it need not be sent back.
func (d *Depot) Fetch(ctx context.Context, work string, outputs []*transfer.Output, remember bool) error {
	var names strings.Builder
	for _, o := range outputs {
		names.WriteString(o.SumsName() + "\x00" + o.Name() + "\x00")
	}
	err := transfer.ReceiveFrom(outputs, func(w io.Writer) error {
		s := reading(names.String())
		s.Stdout = w
		return d.call(ctx, s, "send", work)
	})
	if err != nil || !remember {
		return err
	}
	names.Reset()
	for _, o := range outputs {
		// A directory that held files before is more than the output.
		if tree, err := transfer.Scan(ctx, o.Location); o.Certain && err == nil && !tree.Small() && tree.Entries() == o.Entries() {
			names.WriteString(tree.Stamp() + "\x00" + o.Name() + "\x00")
		}
	}
	if names.Len() > 0 {
		_ = d.call(ctx, reading(names.String()), "note_fetched", work) // Without that, they are only sent back.
	}
	return nil
}
