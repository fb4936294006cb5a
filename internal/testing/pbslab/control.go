package pbslab

import (
	"cmp"
	"strings"
)

// each applies f to the live jobs among the operands, and complains of the rest.
func (l *Lab) each(command string, operands []string, f func(*job)) (r Reply) {
	if len(operands) == 0 {
		return failure(2, "usage: %s job_identifier...", command)
	}
	for _, id := range operands {
		switch j := l.find(id); {
		case j == nil && l.pro():
			r.add(failure(153, "%s: Unknown Job Id %s", command, id))
		case j == nil:
			r.add(failure(153, "%s: nonexistent job id: %s", command, id))
		case j.state == ended && l.pro():
			r.add(failure(35, "%s: Job has finished %s", command, j.id))
		case j.state == ended && j.elements != nil:
		case j.state == ended:
			r.add(failure(170, "%s: Request invalid for state of job MSG=invalid state for job - COMPLETE %s", command, j.id))
		default:
			f(j)
		}
	}
	return r
}

func (l *Lab) qdel(c call) Reply { return l.each("qdel", c.args, l.delete) }

func (l *Lab) delete(j *job) {
	if j.state == ended || j.deleted {
		return
	}
	j.deleted = true
	switch {
	case j.elements != nil:
		for _, e := range j.elements {
			l.delete(e)
		}
	case j.state == waiting:
		l.end(j)
	case l.pro():
		j.comment += " and terminated by " + l.user + "@" + headFQDN
		l.terminate(j)
	default:
		l.terminate(j)
	}
}

// qalter replaces a job's parents or its children, and can neither clear them nor take more than one job. The jobs at
// the other end keep their side of the old dependency.
func (l *Lab) qalter(c call) Reply {
	opts, operands, _ := getopt(c.args, "W:")
	list, isDependency := strings.CutPrefix(opts.last('W'), "depend=")
	child, isChild := strings.CutPrefix(list, "beforeany:")
	wanted, isParents := l.parseDependencies(list)
	switch {
	case !isDependency || len(operands) != 1:
	case isParents:
		return l.each("qalter", operands, func(j *job) {
			j.parents = nil
			l.register(j, wanted)
		})
	case isChild && l.find(child) == nil:
		return l.each("qalter", operands, func(j *job) {
			j.children = []dependency{{kind: "any", id: l.fullID(child)}}
			l.abort(j, "")
		})
	}
	return failure(2, "qalter: illegal -W value")
}

// qrls lifts the user's own hold, never that of a dependency.
func (l *Lab) qrls(c call) Reply {
	return l.each("qrls", c.args, func(j *job) { j.userHold = false })
}

func (l *Lab) qsig(c call) Reply {
	opts, operands, mistake := getopt(c.args, "s:")
	if mistake != "" {
		return failure(2, "qsig: %s", mistake)
	}
	name := strings.TrimPrefix(cmp.Or(opts.last('s'), sigTerm), "SIG")
	return l.each("qsig", operands, func(j *job) { j.signal(name) })
}
