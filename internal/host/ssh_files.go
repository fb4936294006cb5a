package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"
)

// ask makes the round trip of a request that has one result for each of paths.
func (h *sshHost) ask(ctx context.Context, r request, paths []string) ([]result, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	for _, p := range paths {
		if !path.IsAbs(p) || strings.Contains(p, "\x00") {
			return nil, fmt.Errorf("%q is not an absolute path on %s", p, h.destination)
		}
	}
	c, err := h.connect(ctx)
	if err != nil {
		return nil, err
	}
	answer, err := c.awaitFiles(ctx, c.enqueue(r, true))
	if err == nil && len(answer.results) != len(paths) {
		return nil, errGarbled
	}
	return answer.results, err
}

const endRequest = "frame end"

func (h *sshHost) List(ctx context.Context, dirs []string) ([]Listing, error) {
	var r request
	for _, dir := range dirs {
		r.call("list", word(dir))
	}
	results, err := h.ask(ctx, append(r, endRequest), dirs)
	if err != nil {
		return nil, err
	}
	listings := make([]Listing, len(dirs))
	for i, res := range results {
		if listings[i].Err = res.err("list", dirs[i]); listings[i].Err == nil {
			listings[i].Names = strings.FieldsFunc(string(res.data), func(r rune) bool { return r == 0 })
		}
	}
	return listings, nil
}

func (h *sshHost) Read(ctx context.Context, spans []Span) ([]Content, error) {
	// Beyond any file, and well within the shell's arithmetic.
	const far = 1 << 60
	var r request
	paths := make([]string, len(spans))
	for i, s := range spans {
		paths[i] = s.Path
		if s.Offset == 0 && s.Limit == 0 {
			r.call("read_whole", word(s.Path))
		} else {
			r.call("read_span", word(s.Path), fmt.Sprint(min(max(s.Offset, -far), far), min(s.Limit, far)))
		}
	}
	results, err := h.ask(ctx, append(r, endRequest), paths)
	if err != nil {
		return nil, err
	}
	contents := make([]Content, len(spans))
	for i, res := range results {
		contents[i] = res.content(spans[i])
	}
	return contents, nil
}

func (r result) content(span Span) Content {
	if err := r.err("read", span.Path); err != nil {
		return Content{Err: err}
	}
	size, err := strconv.ParseInt(strings.TrimPrefix(r.status, "ok "), 10, 64)
	if err != nil {
		return Content{Data: r.data, Size: int64(len(r.data))} // read whole
	}
	if _, length := span.within(size); length != int64(len(r.data)) {
		return Content{Err: &fs.PathError{Op: "read", Path: span.Path, Err: errors.New("the file shrank, or could not be read")}}
	}
	return Content{Data: r.data, Size: size}
}

func (h *sshHost) Revalidate(ctx context.Context, dirs []string) error {
	_, err := h.onAll(ctx, "revalidate", dirs)
	return err
}

func (h *sshHost) Touch(ctx context.Context, paths []string) ([]error, error) {
	return h.onAll(ctx, "touch", paths)
}

func (h *sshHost) Delete(ctx context.Context, paths []string) ([]error, error) {
	return h.onAll(ctx, "delete", paths)
}

// onAll gives all the paths to the function OP_all of remote.sh.
func (h *sshHost) onAll(ctx context.Context, op string, paths []string) ([]error, error) {
	results, err := h.ask(ctx, request{op + "_all " + words(paths), endRequest}, paths)
	return pathErrors(op, paths, results), err
}

func octal(mode fs.FileMode) string { return strconv.FormatUint(uint64(mode), 8) }

func (h *sshHost) Publish(ctx context.Context, dir string, files []File) error {
	dir = path.Clean(dir)
	parent, name := path.Dir(dir), path.Base(dir)
	stage := path.Join(parent, scratchDir, scratchName())
	dirs := []string{path.Join(stage, name)}
	for _, inner := range directories(files) {
		dirs = append(dirs, path.Join(stage, name, inner))
	}
	var r request
	r.call("stage", word(dir), words(dirs))
	for _, f := range files {
		if !f.Mode.IsDir() {
			r.call("put", word(path.Join(stage, name, f.Path)), octal(f.mode()), format(f.Data))
		}
	}
	r.call("publish", word(stage), word(parent), word(name))
	results, err := h.ask(ctx, append(r, endRequest), []string{dir})
	if err != nil {
		return err
	}
	return results[0].err("publish", dir)
}

func (h *sshHost) Create(ctx context.Context, files []File) ([]error, error) {
	var r request
	var paths, drafts []string
	for _, f := range files {
		draft := f.Path
		if len(f.Data) > 0 {
			draft = path.Join(path.Dir(f.Path), "."+scratchName())
			drafts = append(drafts, draft)
		}
		paths = append(paths, f.Path)
		r.call("create", word(f.Path), word(draft), octal(f.mode()), format(f.Data))
	}
	if len(drafts) > 0 {
		r.call(`printf '%s\000'`, words(drafts), "| xargs -0 rm -f")
	}
	results, err := h.ask(ctx, append(r, endRequest), paths)
	return pathErrors("create", paths, results), err
}

func (h *sshHost) Remove(ctx context.Context, dirs []string) ([]error, error) {
	var r request
	name := scratchName()
	var scratches []string
	swept := map[string]bool{}
	for i, dir := range dirs {
		dir = path.Clean(dir)
		scratch := path.Join(path.Dir(dir), scratchDir)
		if !swept[scratch] {
			swept[scratch], scratches = true, append(scratches, scratch)
			r.call("sweep", word(scratch), strconv.FormatInt(abandonedBefore(), 10), name)
		}
		hidden := name + "-" + strconv.Itoa(i)
		r.call("hide", word(dir), word(scratch), hidden, word(path.Join(path.Dir(dir), hiddenPrefix+hidden)))
	}
	r.call("purge", name, words(scratches))
	results, err := h.ask(ctx, r, dirs)
	return pathErrors("remove", dirs, results), err
}

func pathErrors(op string, paths []string, results []result) []error {
	var errs []error
	for i, res := range results {
		errs = append(errs, res.err(op, paths[i]))
	}
	return errs
}
