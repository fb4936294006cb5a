package googlebatch

import (
	"context"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/staging"
	"github.com/muster/muster/internal/summary"
	"github.com/muster/muster/internal/transfer"
)

//go:embed stage.sh
var stageScript string

// tasksPerList is how many tasks' files one object lists. Each task reads all of its list.
const tasksPerList = 100

// sentInput is a file or directory of this machine, as the bucket has it.
type sentInput struct {
	staging.Link
	tree    *transfer.Tree
	content string
	entry   string // its name within the archive
}

// send comes before the job is created, so a job that exists has all its inputs.
func (b *backend) send(ctx context.Context, d *draft) error {
	if d.work == nil {
		return nil
	}
	inputs, err := b.scanInputs(ctx, d)
	if err != nil {
		return err
	}
	distinct, byLocation := map[string]*sentInput{}, map[string]*sentInput{}
	for _, in := range inputs {
		if distinct[in.content] == nil {
			distinct[in.content] = in
		}
		byLocation[in.Target] = distinct[in.content]
	}
	w, contents := b.workspace(d.id, d.work), slices.Sorted(maps.Keys(distinct))
	err = w.begin(ctx, manifest{Contents: contents, Outputs: staging.Outputs(d.job), Arguments: summary.Arguments(d.job)})
	if isAbsent(err) {
		return invalid("Options.WorkBucket", "there is no bucket gs://"+w.Bucket, "create it, or name another")
	}
	if err == nil {
		err = untilError(ctx, contents, func(ctx context.Context, content string) (err error) {
			in := distinct[content]
			in.entry, err = b.contents.hold(ctx, w, content, in.tree)
			return err
		})
	}
	if err == nil && d.hasFiles {
		var lists []int
		for first := 0; first < d.count(); first += tasksPerList {
			lists = append(lists, first/tasksPerList)
		}
		err = untilError(ctx, lists, func(ctx context.Context, n int) error {
			return w.put(ctx, w.dir()+"files."+strconv.Itoa(n), d.fileList(n, byLocation))
		})
	}
	if err != nil {
		b.abandon(ctx, d)
		return fmt.Errorf("sending the job's files to WorkBucket: %w", err)
	}
	d.sent = true
	return nil
}

func (b *backend) scanInputs(ctx context.Context, d *draft) (inputs []*sentInput, err error) {
	links, err := d.localInputs()
	if err != nil {
		return nil, err
	}
	for _, link := range links {
		inputs = append(inputs, &sentInput{Link: link})
	}
	return inputs, untilError(ctx, inputs, func(ctx context.Context, in *sentInput) (err error) {
		if in.tree, err = transfer.Scan(ctx, in.Target); err == nil {
			in.content, err = b.contents.digest(ctx, in.tree)
		}
		if err != nil && ctx.Err() == nil {
			return invalid(in.Field, err.Error(), "make it readable, and leave it unchanged during Submit")
		}
		return err
	})
}

// fileList returns the shell with which some of the tasks see to their files. It is kept out of the job itself, which
// has a size limit and comes with every poll.
func (d *draft) fileList(n int, inputs map[string]*sentInput) []byte {
	var list strings.Builder
	list.WriteString(withoutComments(staging.Library + stageScript))
	fmt.Fprintf(&list, "_m_files_dir=%s _m_files_many='' _m_stage_contents=%s _m_stage_run=%s\n", shell.Quote(d.job.Dir), contentsMount, d.work.Run)
	fmt.Fprintf(&list, "_m_stage_job() { :%s; }\n", d.fileCalls(d.job.Inputs, d.job.Outputs, inputs, d.hasTasks()))
	for position := n * tasksPerList; position < min((n+1)*tasksPerList, d.count()); position++ {
		index, own := 0, ""
		if d.hasTasks() {
			index = d.job.Only[position]
			own = d.fileCalls(d.job.Tasks[index].Inputs, d.job.Tasks[index].Outputs, inputs, false)
		}
		fmt.Fprintf(&list, "_m_stage_task_%d() { _m_files_of %d; _m_stage_job%s; }\n", position, index, own)
	}
	return []byte(list.String())
}

func (d *draft) fileCalls(inputs, outputs []executor.File, sent map[string]*sentInput, shared bool) string {
	var calls strings.Builder
	call := func(function string, f executor.File, more ...string) {
		optional := ""
		if f.Optional {
			optional = "1"
		}
		calls.WriteString("; " + function + " " + shell.Join(append([]string{f.Path, optional}, more...)))
	}
	for _, f := range inputs {
		if in := sent[f.Location]; in != nil {
			call("_m_stage_sent", f, in.content, in.entry, strconv.FormatBool(shared))
		} else if inBucket(f) {
			call("_m_stage_mounted", f, d.mounted(f, false))
		}
	}
	for _, f := range outputs {
		target := ""
		if inBucket(f) {
			target = d.mounted(f, true)
		}
		call("_m_stage_output", f, transfer.Tag(f.Path), target)
	}
	return calls.String()
}
