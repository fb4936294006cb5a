package record

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster/jobscript"
	"github.com/muster/muster/internal/host"
)

// bareEnviron is for a scheduler that can only replace the submitter's environment with a file's.
const bareEnviron = "PATH=/usr/local/bin:/usr/bin:/bin\x00"

// Contents is what a new job's directory holds beside its intent.
type Contents struct {
	Script          jobscript.Script
	UserScript      string   // Job.Script
	Arguments       []byte   // the tasks', for people
	Inputs, Outputs []byte   // lists
	Hooks           string   // of the library that the intent names
	Env             []string // for [Job.Native]
	Doom            *Record  // the verdict of a job that must never run
}

// Native is what a scheduler needs to make one submission.
type Native struct {
	Name       string // for people; it need not be unique, and may be changed
	Tag        string // holds the submission's Mark, and is plain enough to be any scheduler's name for a job
	Script     string
	ScriptFile string // holds Script, and its path holds the Mark. Empty if there is none
	Log        string
	EnvFile    string
	Dir        string // the job's
	OwnFiles   bool   // the options name the job's files, in place of Log
}

// Native returns that of a submission. env is what the script needs of the submitter's environment.
func (j *Job) Native(submission int, env []string) Native {
	s := j.Submissions[submission]
	n := Native{
		Name: j.NativeName(submission), Tag: j.Tag + strconv.Itoa(submission), Log: j.logOfSubmission(submission),
		ScriptFile: j.Run.path(jobKind.name(submission)), EnvFile: j.Run.shared(environFile), Dir: "/", OwnFiles: j.OwnFiles,
	}
	script := jobscript.Submitted{
		Run: string(j.Run), Library: j.Run.shared(j.Library), Launch: j.Run.path(j.launchName()), Log: n.Log,
		First: s.First, Array: j.IsArray(submission), Login: j.Login, Shell: j.Shell, Env: env,
	}
	if j.Format == 1 {
		n.ScriptFile, n.EnvFile, script.Library = "", j.Run.path(environFile), script.Launch
	}
	if len(j.Dirs) > 0 {
		n.Dir = j.Dirs[0]
	}
	n.Script = script.String()
	return n
}

// script need not outlast a crash: the scheduler keeps a copy, and until it has one, [Store.PutScript] can make it again.
func (n Native) script(path string) host.File {
	return host.File{Path: path, Data: []byte(n.Script), Unsynced: true}
}

// PutScript makes a ScriptFile that is missing or damaged. Publish makes only the first, since most spares are never
// submitted.
func (s *Store) PutScript(ctx context.Context, n Native) error {
	if n.ScriptFile == "" {
		return nil
	}
	file := n.script(n.ScriptFile)
	errs, err := s.host.Create(ctx, []host.File{file})
	if err != nil || errs[0] == nil {
		return err
	}
	if !errors.Is(errs[0], fs.ErrExist) {
		return stateDirError(errs[0])
	}
	contents, err := s.host.Read(ctx, []host.Span{{Path: file.Path}})
	if err != nil || contents[0].Err != nil || jobscript.IsWhole(string(contents[0].Data)) {
		return err
	}
	return replace(ctx, s.host, file, true)
}

// NativeName returns the name that a submission is given where the scheduler leaves that free.
func (j *Job) NativeName(submission int) string {
	switch {
	case j.Format == 1:
		return j.Tag + strconv.Itoa(submission)
	case strings.TrimSpace(j.Name) == "":
		return string(j.ID)
	}
	// A scheduler's listings have a line for each job, and its accounts have little room.
	const most = 200
	name := strings.Join(strings.FieldsFunc(j.Name, unicode.IsControl), " ")
	return strings.ToValidUTF8(name[:min(len(name), most)], "")
}

// Publish stores a job, whole or not at all. It fails with fs.ErrExist if the ID is taken.
func (s *Store) Publish(ctx context.Context, j *Job, c Contents) error {
	intent, err := j.encode()
	if err != nil {
		return err
	}
	files := []host.File{{Path: intentFile, Data: intent}}
	add := func(name string, data []byte, mode fs.FileMode) {
		files = append(files, host.File{Path: j.Nonce + "/" + name, Data: data, Mode: mode})
	}
	add(launchFile, []byte(c.Script.Launch()), 0)
	// Nothing creates a directory later, so that nothing brings back a job that has been forgotten.
	add(mailDir, nil, fs.ModeDir)
	if j.Pack != nil || j.Handouts != nil {
		add(claimsDir, nil, fs.ModeDir)
	}
	if c.UserScript != "" {
		add(scriptFile, []byte(c.UserScript), 0)
	}
	if j.Files {
		add(workDir, nil, fs.ModeDir)
	}
	for name, list := range map[string][]byte{argumentsFile: c.Arguments, inputsFile: c.Inputs, outputsFile: c.Outputs} {
		if list != nil {
			add(name, list, 0)
		}
	}
	for i, text := range slices.Collect(c.Script.TaskFiles()) {
		add(fmt.Sprintf("%s/%d.sh", tasksDir, i), text, 0)
	}
	if c.Doom != nil {
		for _, claim := range j.BlockingClaims(c.Doom) {
			add(claim.Name, c.Doom.bytes(), 0)
			claim.keep()
		}
		j.Count()
	} else if !j.Pooled() {
		files = append(files, j.Native(0, c.Env).script(j.Nonce+"/"+jobKind.name(0)))
	}
	if j.Deferred {
		add(mail(deferredMail), nil, 0)
	}
	if !j.Pooled() {
		if err := s.shared.ensure(ctx, s.host, j, c.Hooks); err != nil {
			return stateDirError(err)
		}
	}
	if err := s.host.Publish(ctx, path.Dir(string(j.Run)), files); err != nil {
		return stateDirError(err)
	}
	return nil
}

// Adopt spares the store a read of a job that has just been published, unless it has read the job meanwhile.
func (l *Loaded) Adopt(j *Job) *Job {
	if known := l.store.jobs[j.ID]; known != nil && known.Nonce == j.Nonce {
		j = known
	}
	l.store.jobs[j.ID] = j
	l.use(j)
	return j
}

// sharedFiles remembers which of the files that jobs share this process has found whole.
type sharedFiles struct{ checked sync.Map }

// ensure also makes the files new, since a purge goes by age and they must last as long as the newest job's own.
func (s *sharedFiles) ensure(ctx context.Context, h host.Host, j *Job, hooks string) error {
	paths := []string{j.Run.shared(j.Library), j.Run.shared(environFile)}
	if _, checked := s.checked.Load(paths[0]); checked {
		if errs, err := h.Touch(ctx, paths); err != nil || errors.Join(errs...) == nil {
			return err
		}
	}
	contents, err := h.Read(ctx, convert(paths, func(p string) host.Span { return host.Span{Path: p} }))
	if err != nil {
		return err
	}
	for i, text := range []string{jobscript.Library(hooks), bareEnviron} {
		if c := contents[i]; c.Err != nil || string(c.Data) != text {
			if err := replace(ctx, h, host.File{Path: paths[i], Data: []byte(text)}, c.Err == nil); err != nil {
				return err
			}
		}
	}
	if _, err = h.Touch(ctx, paths); err == nil {
		s.checked.Store(paths[0], true)
	}
	return err
}

// replace makes a file that is damaged or missing, unless another process does so first.
func replace(ctx context.Context, h host.Host, f host.File, damaged bool) error {
	var err error
	if damaged {
		_, err = h.Delete(ctx, []string{f.Path})
	} else {
		// This makes the directory, if it is the first.
		err = h.Publish(ctx, path.Dir(f.Path), []host.File{{Path: path.Base(f.Path), Data: f.Data}})
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	errs, err := h.Create(ctx, []host.File{f})
	if err == nil && !errors.Is(errs[0], fs.ErrExist) {
		return errs[0]
	}
	return err
}

// MarkParents keeps the job's parents from being forgotten while it lives.
func (s *Store) MarkParents(ctx context.Context, j *Job) error {
	if len(j.Parents) == 0 {
		return nil
	}
	_, err := s.host.Create(ctx, convert(j.Parents, func(p Parent) host.File {
		return host.File{Path: RunOf(j.Run.jobsDir(), p.ID, p.Nonce).path(mail(neededByMail + "." + string(j.ID)))}
	}))
	return err
}

// Confirm records the scheduler's ID for a submission that this process has just made. A receipt that is lost, to a
// full disk or a crash, does no harm: the submission is still found by its mark.
func (s *Store) Confirm(ctx context.Context, j *Job, submission int, native string) error {
	w := j.PutReceipt(time.Now(), submission, native)
	file := w.file()
	file.Unsynced = true
	errs, err := s.host.Create(ctx, []host.File{file})
	if err != nil || errs[0] != nil {
		return err
	}
	return s.Hold(ctx, func(*Loaded) error {
		w.keep()
		return nil
	})
}

// CheckRival explains why Publish found an ID taken that has no job. Listing makes a network file system look again.
func (s *Store) CheckRival(ctx context.Context, id executor.ID) error {
	return s.Hold(ctx, func(l *Loaded) error {
		debris, err := l.Debris(ctx, []executor.ID{id})
		if err == nil && len(debris) > 0 {
			return fmt.Errorf("job %s: %w, or has been purged: forget the job to free its key", id, ErrDamaged)
		}
		return err
	})
}
