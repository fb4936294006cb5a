package pbslab

import (
	"slices"
	"strings"
	"time"
)

// dependency is one edge, seen from either end.
type dependency struct {
	kind  string // "any", "ok" or "notok"
	array bool   // written as afteranyarray
	id    string // of the job at the other end
}

func (l *Lab) parseDependencies(list string) (all []dependency, ok bool) {
	for clause := range strings.SplitSeq(list, ",") {
		words := strings.Split(clause, ":")
		kind, isAfter := strings.CutPrefix(words[0], "after")
		kind, array := strings.CutSuffix(kind, "array")
		if !isAfter || len(words) < 2 || (array && l.pro()) || !slices.Contains([]string{"any", "ok", "notok"}, kind) {
			return nil, false
		}
		for _, id := range words[1:] {
			all = append(all, dependency{kind, array, l.fullID(id)})
		}
	}
	return all, true
}

func (d dependency) metBy(parent *job) bool {
	// An OpenPBS array counts as a success whatever its elements did.
	failed := parent.failed() && (parent.elements == nil || d.array)
	return d.kind == "any" || (d.kind == "notok") == failed
}

func (l *Lab) dependenciesOf(opts options) (wanted []dependency) {
	for _, setting := range opts.all('W') {
		if list, ok := strings.CutPrefix(setting, "depend="); ok {
			wanted, _ = l.parseDependencies(list)
		}
	}
	return wanted
}

// register refuses on Torque what OpenPBS accepts and then deletes.
func (l *Lab) register(j *job, wanted []dependency) refusal {
	hopeless := false
	for _, d := range wanted {
		parent := l.find(d.id)
		over := parent != nil && parent.state == ended
		switch {
		case !l.pro() && (parent == nil || (over && d.metBy(parent) && !d.array)):
			return torqueError(208, "Invalid Job Dependency")
		case over && d.metBy(parent):
			continue
		case parent == nil || over:
			hopeless = l.pro()
		}
		j.parents = append(j.parents, d)
	}
	for _, d := range j.parents {
		if parent := l.find(d.id); parent != nil && parent.state != ended {
			parent.children = append(parent.children, dependency{d.kind, d.array, j.id})
		}
	}
	if hopeless {
		l.abort(j, "")
	}
	return refusal{}
}

// notifyChildren releases or deletes the jobs that wait for one that has just ended.
func (l *Lab) notifyChildren(parent *job) {
	neverRan := parent.began.IsZero() && parent.elements == nil
	wasWaiting := neverRan && len(parent.parents) > 0
	if l.pro() && neverRan && !wasWaiting {
		return // they stay held for ever
	}
	for _, d := range parent.children {
		child := l.find(d.id)
		switch {
		case child != nil && child.state != ended && l.pro() && wasWaiting:
			l.abort(child, parent.id)
		case child == nil || child.state != waiting:
		case !l.pro() && d.array != (parent.elements != nil): // these stay held too
		case d.metBy(parent):
			child.parents = slices.DeleteFunc(child.parents, func(p dependency) bool { return p.id == parent.id })
		default:
			l.abort(child, parent.id)
		}
	}
}

// abort deletes a job whose dependency can never be met.
func (l *Lab) abort(j *job, because string) {
	if j.state == running {
		j.signal(sigKill)
		return
	}
	if !l.pro() {
		status := 271
		j.comment, j.exitStatus = "Job deleted as result of dependency on job "+because, &status
	}
	for _, e := range j.elements {
		e.state = ended
	}
	j.state, j.finished = ended, time.Now()
	l.notifyChildren(j)
}

func (l *Lab) dependText(j *job) string {
	var clauses []string
	add := func(direction string, edges []dependency) {
		for i, d := range edges {
			id := d.id
			if l.pro() {
				id += "@head"
			}
			switch {
			case i > 0 && edges[i-1].kind == d.kind && edges[i-1].array == d.array:
				clauses[len(clauses)-1] += ":" + id
			case d.array:
				clauses = append(clauses, direction+d.kind+"array:"+id)
			default:
				clauses = append(clauses, direction+d.kind+":"+id)
			}
		}
	}
	add("after", j.whole().parents)
	if l.pro() {
		add("before", j.whole().children)
	} else if j.elements == nil {
		add("before", j.children)
	}
	return strings.Join(clauses, ",")
}
