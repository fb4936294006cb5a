package pbslab

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// torqueConnections is how many unknown IDs Torque's qstat survives: it leaks a connection for each.
const torqueConnections = 9

func (l *Lab) qstat(c call) Reply {
	opts, operands, mistake := getopt(c.args, l.dialect.qstatOptions)
	if mistake != "" {
		return Reply{Stderr: "qstat: " + mistake + "\n" + l.dialect.qstatUsage, Code: 2}
	}
	switch {
	case opts.has('B'):
		return Reply{Stdout: l.print(opts, "Server", []record{l.describeServer()})}
	case opts.has('Q'):
		return l.statQueues(opts, operands)
	}
	return l.statJobs(opts, operands, c.env["TZ"])
}

func (l *Lab) statQueues(opts options, names []string) Reply {
	var records []record
	for _, q := range l.queues() {
		if len(names) == 0 || slices.Contains(names, q.name) {
			records = append(records, l.describeQueue(q))
		}
	}
	switch {
	case records == nil && l.pro():
		return failure(170, "qstat: Unknown queue %s", names[0])
	case records == nil:
		return failure(172, "qstat: Unknown queue MSG=cannot locate queue %s ", names[0])
	}
	return Reply{Stdout: l.print(opts, "Queue", records)}
}

func (l *Lab) statJobs(opts options, operands []string, zone string) (r Reply) {
	xml := opts.has('x') && !l.pro()
	// With no TZ, times are in a zone that is nobody's guess.
	location := time.FixedZone("", 5*3600+45*60)
	if strings.HasPrefix(zone, "UTC") {
		location = time.UTC
	}
	stamp := func(t time.Time) string {
		if xml {
			return strconv.FormatInt(t.Unix(), 10)
		}
		return t.In(location).Format(time.ANSIC)
	}
	if len(operands) == 0 {
		operands = []string{""}
	}
	var all []record
	unknown := 0
	for _, operand := range operands {
		if !l.pro() && unknown == torqueConnections {
			r.add(failure(153, "Too many open connections.\nqstat: Unknown Job Id Error %s", l.fullID(operand)))
			continue
		}
		jobs, problem := l.selectJobs(opts, operand)
		if r.add(problem); problem.Stderr != "" {
			unknown++
			continue
		}
		var records []record
		for _, j := range jobs {
			records = append(records, l.describeJob(j, stamp))
		}
		if xml {
			r.Stdout += "<?xml version=\"1.0\"?>\n" + torqueXML("Job", "Job_Id", records)
		}
		all = append(all, records...)
	}
	switch {
	case xml:
	case !opts.has('f'), l.pro() && opts.has('u') && !opts.has('w'):
		r.Stdout = l.table(all)
		if l.pro() && l.find(operands[0]) == nil && unknown > 0 && all != nil {
			r.Stdout = strings.SplitN(r.Stdout, "\n", 3)[2] // the heading comes with the first operand or not at all
		}
	default:
		r.Stdout = l.print(opts, "Job Id", all)
	}
	return r
}

// selectJobs finds what one operand of qstat names: a job, a queue or, if empty, the server.
func (l *Lab) selectJobs(opts options, operand string) (jobs []*job, problem Reply) {
	history := !l.pro() || opts.has('x')
	if l.pro() && history && l.opts.NoHistory {
		return nil, failure(0, "qstat: PBS is not configured to maintain job history %s", l.fullID(operand))
	}
	wanted := func(j *job) bool { return operand == "" || j.queue.name == operand }
	if operand != "" && operand[0] >= '0' && operand[0] <= '9' {
		switch named := l.find(operand); {
		case named == nil && l.pro():
			return nil, failure(153, "qstat: Unknown Job Id %s", l.fullID(operand))
		case named == nil:
			return nil, failure(153, "qstat: Unknown Job Id Error %s", l.fullID(operand))
		case !history && l.letter(named) == "F":
			return nil, failure(35, "qstat: %s Job has finished, use -x or -H to obtain historical job information", named.id)
		case named.elements == nil:
			return []*job{named}, problem
		case !l.pro() && !opts.has('t'):
			wanted = func(*job) bool { return true }
		default:
			wanted = func(j *job) bool { return j.whole() == named }
		}
	} else if _, ok := l.queue(operand); !ok && operand != "" {
		code := 172
		if l.pro() {
			code = 170
		}
		return nil, failure(code, "qstat: Unknown queue destination %s", operand)
	}
	for _, j := range l.jobs {
		hidden := (j.array != nil && !opts.has('t')) || (j.elements != nil && opts.has('t') && (!l.pro() || opts.has('u'))) ||
			(!history && l.letter(j) == "F") || cmp.Or(opts.last('u'), l.user) != l.user
		if wanted(j) && !hidden {
			jobs = append(jobs, j)
		}
	}
	return jobs, problem
}

func (l *Lab) print(opts options, heading string, records []record) string {
	switch {
	case opts.has('F') && heading == "Job Id":
		return proJSON("Jobs", records)
	case opts.has('F'):
		return proJSON(heading, records)
	case opts.has('1') || opts.has('w'):
		return fullText(heading, records, unwrapped)
	case l.pro():
		return fullText(heading, records, proWidth)
	}
	return fullText(heading, records, torqueWidth)
}

func (l *Lab) qselect(c call) (r Reply) {
	spec := "A:N:u:"
	if l.pro() {
		spec += "x"
	}
	opts, _, mistake := getopt(c.args, spec)
	if mistake != "" {
		return failure(2, "qselect: %s", mistake)
	}
	jobs, r := l.selectJobs(opts, "")
	for _, j := range jobs {
		if cmp.Or(opts.last('N'), j.name) == j.name && (!opts.has('A') || opts.last('A') == j.opts.last('A')) {
			r.Stdout += j.id + "\n"
		}
	}
	return r
}
