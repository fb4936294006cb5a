package clustersim

import (
	"io/fs"
	"path"
	"strings"
	"syscall"
	"time"
)

// Space says what a disk still takes.
type Space int

// The kinds of space.
const (
	Plenty  Space = iota
	NoBytes       // only empty files, as when its blocks are used up
	NoFiles       // nothing, as when its inodes are used up too
)

// cacheLifetime is how long an NFS client believes what it has learnt of a name.
const cacheLifetime = 30 * time.Second

// entry is a file or a directory.
type entry struct {
	children map[string]*entry // nil for a file
	data     []byte
	shownAt  time.Time // until then, only the nodes can see it
	goneAt   time.Time // if not zero, the nodes have removed it, and from then on the clients see that too
	changed  time.Time
}

func newDirectory() *entry { return &entry{children: map[string]*entry{}, changed: time.Now()} }

// disk is the shared file system. The cluster's mutex guards it.
type disk struct {
	root  *entry
	space Space
	delay time.Duration // before clients see what nodes do
}

func pathError(name string, err error) error { return &fs.PathError{Op: "open", Path: name, Err: err} }

func (e *entry) visible(onNode bool) bool {
	if onNode {
		return e.goneAt.IsZero()
	}
	now := time.Now()
	return !now.Before(e.shownAt) && (e.goneAt.IsZero() || now.Before(e.goneAt))
}

func (d *disk) find(name string, onNode bool) *entry {
	e := d.root
	for part := range strings.SplitSeq(strings.Trim(name, "/"), "/") {
		if part == "" {
			continue
		}
		if e = e.children[part]; e == nil || !e.visible(onNode) {
			return nil
		}
	}
	return e
}

func (d *disk) names(dir string, onNode bool) (names []string, err error) {
	e := d.find(dir, onNode)
	if e == nil {
		return nil, pathError(dir, fs.ErrNotExist)
	}
	for name, child := range e.children {
		if child.visible(onNode) && name[0] != '.' {
			names = append(names, name)
		}
	}
	return names, nil
}

func (d *disk) refuses(size int) bool { return d.space == NoFiles || (d.space == NoBytes && size > 0) }

// create is exclusive on the server, so it also fails for a file that the caller cannot see yet.
func (d *disk) create(name string, data []byte, onNode bool) error {
	parent := d.find(path.Dir(name), true)
	switch {
	case parent == nil:
		return pathError(name, fs.ErrNotExist)
	case d.find(name, true) != nil:
		// A refusal makes the client look again, at all that is there by now.
		for _, e := range parent.children {
			if !onNode {
				e.shownAt = time.Time{}
			}
		}
		return pathError(name, fs.ErrExist)
	case d.refuses(len(data)):
		return pathError(name, syscall.ENOSPC)
	}
	e := &entry{data: data, changed: time.Now()}
	if onNode {
		e.shownAt = time.Now().Add(d.delay)
	}
	parent.children[path.Base(name)] = e
	return nil
}

func (d *disk) makeDirs(dir string) *entry {
	e := d.root
	for part := range strings.SplitSeq(strings.Trim(dir, "/"), "/") {
		if e.children[part] == nil {
			e.children[part] = newDirectory()
		}
		e = e.children[part]
	}
	return e
}

func (d *disk) remove(name string, onNode bool) {
	switch e := d.find(name, true); {
	case e == nil:
	case onNode && d.delay > 0:
		e.goneAt = time.Now().Add(d.delay)
	default:
		delete(d.find(path.Dir(name), true).children, path.Base(name))
	}
}

// walk visits every file below the entry.
func (e *entry) walk(name string, visit func(string, *entry)) {
	for part, child := range e.children {
		if child.children != nil {
			child.walk(name+"/"+part, visit)
		} else if child.goneAt.IsZero() {
			visit(name+"/"+part, child)
		}
	}
}
