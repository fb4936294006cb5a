package googlebatch

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/transfer"
)

// Fetch reads an archive for each output, which holds its sums too. See stage.sh.
func (b *backend) Fetch(ctx context.Context, id string, outputs []*transfer.Output) error {
	v, err := b.read(ctx, executor.ID(id))
	if err != nil {
		return err
	}
	if !v.Files || v.Work == nil {
		return invalid("Outputs", "are not those of this job, which has none", "pass the job as it was submitted")
	}
	w := b.workspace(v.id, v.Work)
	return firstErrors(each(outputs, func(o *transfer.Output) error {
		object := w.dir() + "out." + o.SumsName()
		err := transfer.ReceiveFrom([]*transfer.Output{o}, func(to io.Writer) error {
			archive, err := w.open(ctx, object, 0)
			if isAbsent(err) {
				return nil // Receive knows whether it may be missing.
			} else if err != nil {
				return err
			}
			defer archive.Close()
			_, err = io.Copy(to, archive)
			return err
		})
		if err == nil && o.Certain {
			b.contents.noteFetched(ctx, o, object)
		}
		return err
	}))
}

// noteFetched keeps an output from being sent back as an input. A directory that also has the user's files is not the same.
func (s *contentStore) noteFetched(ctx context.Context, o *transfer.Output, object string) {
	tree, err := transfer.Scan(ctx, o.Location)
	if err != nil || tree.Small() || tree.Entries() != o.Entries() {
		return
	}
	if content, err := s.digest(ctx, tree); err == nil {
		remember(s, &s.fetched, content, keptOutput{object, o.Name()})
	}
}

// firstErrors joins no more than people can read.
func firstErrors(errs []error) error {
	const most = 20
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	return errors.Join(errs[:min(len(errs), most)]...)
}
