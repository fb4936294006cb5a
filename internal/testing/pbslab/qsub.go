package pbslab

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// refusal is the reply to a submission that fails. Its zero Code means that there is none.
type refusal = Reply

func (l *Lab) qsub(c call) Reply {
	opts, operands, mistake := getopt(c.args, l.dialect.qsubOptions)
	if mistake != "" {
		return Reply{Stderr: "qsub: " + mistake + "\n" + l.dialect.qsubUsage, Code: 2}
	}
	s := &submission{name: "STDIN", script: c.stdin, arguments: strings.Join(c.args, " "), workDir: c.dir, submitted: time.Now()}
	if len(operands) > 0 {
		text, err := os.ReadFile(resolve(c.dir, operands[0]))
		if err != nil {
			return failure(1, "qsub: script file:: No such file or directory")
		}
		s.name, s.script = filepath.Base(operands[0]), string(text)
	}
	prefix := "#PBS"
	if opts.has('C') {
		prefix = opts.last('C')
	}
	s.opts = append(l.directives(s.script, prefix), opts...)
	s.name = cmp.Or(s.opts.last('N'), s.name)

	if r := l.checkOptions(s); r.Code != 0 {
		return r
	}
	indices, r := l.parseArray(s)
	if r.Code != 0 {
		return r
	}
	if l.pro() {
		s.request, r = proRequest(s.opts)
	} else {
		s.request, r = l.torqueRequest(s.opts)
	}
	if r.Code != 0 {
		return r
	}
	if r := l.admit(s); r.Code != 0 {
		return r
	}
	s.variables = l.variables(s, c)
	s.number = l.next
	l.next++

	j := &job{submission: s, id: l.fullID(strconv.Itoa(s.number)), userHold: s.opts.has('h')}
	if indices != nil {
		j.id = l.fullID(fmt.Sprintf("%d[]", s.number))
	}
	for _, i := range indices {
		j.elements = append(j.elements, &job{submission: s, id: l.fullID(fmt.Sprintf("%d[%d]", s.number, i)), index: i, array: j})
	}
	if r := l.register(j, l.dependenciesOf(s.opts)); r.Code != 0 {
		return r
	}
	for _, each := range append([]*job{j}, j.elements...) {
		l.jobs = append(l.jobs, each)
		l.byID[each.id] = each
	}
	return Reply{Stdout: j.id + "\n"}
}

func resolve(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// directives are those before the script's first command.
func (l *Lab) directives(script, prefix string) (all options) {
	for line := range strings.Lines(script) {
		if rest, ok := strings.CutPrefix(line, prefix+" "); ok && prefix != "" {
			opts, _, _ := getopt(strings.Fields(rest), l.dialect.qsubOptions)
			all = append(all, opts...)
		} else if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			break
		}
	}
	return all
}

// usage is how the client refuses an option.
func (l *Lab) usage(problem string) refusal {
	if l.pro() {
		return Reply{Stderr: problem + "\n" + l.dialect.qsubUsage, Code: 2}
	}
	return Reply{Stderr: "[" + problem + "]\n\n" + l.dialect.qsubUsage, Code: 2}
}

func (l *Lab) illegal(letter byte) refusal {
	return l.usage(fmt.Sprintf("qsub: illegal -%c value", letter))
}

// torqueError is how Torque's server refuses a job.
func torqueError(code int, message string) refusal {
	return failure(code, "qsub: submit error (%s)", message)
}

var (
	torqueName = regexp.MustCompile(`^[!-~]{1,256}$`)
	proName    = regexp.MustCompile(`^[\w+.-]+$`)
)

func (l *Lab) checkOptions(s *submission) refusal {
	switch {
	case l.pro() && len(s.name) > 230:
		return failure(2, "qsub: Job name is too long ")
	case l.pro() && !proName.MatchString(s.name), !torqueName.MatchString(s.name):
		return l.illegal('N')
	case s.opts.has('I'):
		return failure(1, "qsub: standard input and output must be a terminal for interactive job submission")
	case !l.pro() && s.opts.has('J') && !s.opts.has('P'):
		return l.usage("The -J option can only be used in conjunction with -P")
	}
	for _, o := range s.opts {
		_, missing := os.Stat(resolve(s.workDir, o.value))
		priority, err := strconv.Atoi(o.value)
		switch {
		case o.letter == 'p' && (err != nil || priority < -1024 || priority > 1023),
			o.letter == 'r' && o.value != "y" && o.value != "n",
			o.letter == 'j' && !slices.Contains([]string{"oe", "eo", "n"}, o.value),
			o.letter == 'm' && o.value != "n" && strings.Trim(o.value, "abefj") != "",
			o.letter == 'd' && missing != nil:
			return l.illegal(o.letter)
		case o.letter == 'w' && missing != nil:
			return failure(3, "qsub: Requested working directory '%s' is not a valid directory\n"+
				"Please specify a valid working directory.", o.value)
		case o.letter == 'W':
			if r := l.checkAttribute(o.value); r.Code != 0 {
				return r
			}
		}
	}
	return refusal{}
}

func (l *Lab) checkAttribute(setting string) refusal {
	switch name, value, _ := strings.Cut(setting, "="); {
	case name == "depend":
		if _, ok := l.parseDependencies(value); ok {
			return refusal{}
		}
		if l.pro() {
			return l.illegal('W')
		}
		return l.usage(fmt.Sprintf("qsub: illegal -W dependency value: '%s'", value))
	case name == "group_list" || name == "umask" || (name == "x" && !l.pro()):
		return refusal{}
	case l.pro():
		return failure(154, "qsub: Error (15002) submitting job")
	}
	return torqueError(154, "Undefined attribute  MSG=detected presence of an unknown attribute")
}

var arrayRange = regexp.MustCompile(`^(\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?$`)

func (l *Lab) parseArray(s *submission) (indices []int, r refusal) {
	letter, malformed := byte('t'), torqueError(235, "Bad Job Array Request")
	tooLarge := torqueError(235, fmt.Sprintf("Bad Job Array Request MSG=Requested array size too large, limit is %d", l.opts.MaxArray))
	if l.pro() {
		letter, malformed = 'J', l.illegal('J')
		tooLarge = failure(3, "qsub: Array job exceeds server or queue size limit")
	}
	if !s.opts.has(letter) {
		return nil, r
	}
	var throttle string
	s.indices, throttle, _ = strings.Cut(s.opts.last(letter), "%")
	s.throttle, _ = strconv.Atoi(throttle)
	ranges := strings.Split(s.indices, ",")
	for _, text := range ranges {
		m := arrayRange.FindStringSubmatch(text)
		if m == nil {
			return nil, malformed
		}
		first, _ := strconv.Atoi(m[1])
		last, _ := strconv.Atoi(cmp.Or(m[2], m[1]))
		step, _ := strconv.Atoi(cmp.Or(m[3], "1"))
		if last < first || (l.pro() && (last == first || len(ranges) > 1)) || (!l.pro() && m[3] != "") {
			return nil, malformed
		}
		if len(indices)+(last-first)/step >= l.opts.MaxArray {
			return nil, tooLarge
		}
		for i := first; i <= last; i += step {
			indices = append(indices, i)
		}
	}
	if l.pro() && s.opts.last('r') == "n" {
		return nil, l.usage("qsub:  cannot submit non-rerunable Array Job")
	}
	return indices, r
}

// admit applies the queue's limits and defaults.
func (l *Lab) admit(s *submission) refusal {
	name, _, _ := strings.Cut(s.opts.last('q'), "@")
	q, known := l.queue(cmp.Or(name, l.dialect.defaultQueue))
	s.queue = q
	queued, cpus := 0, 0
	for _, j := range l.jobs {
		if j.queue.name == q.name && j.state != ended && j.elements == nil {
			queued++
		}
	}
	for _, c := range s.chunks {
		cpus += c.cores
	}
	either := func(torqueCode int, torque string, proCode int, pro string) refusal {
		if l.pro() {
			return failure(proCode, "qsub: %s", pro)
		}
		return torqueError(torqueCode, torque)
	}
	who := fmt.Sprintf("user %s@%s, queue %s", l.user, headFQDN, q.name)
	switch {
	case !known:
		return either(172, "Unknown queue MSG=requested queue not found", 170, "Unknown queue")
	case q.disabled:
		return either(175, "Queue is not enabled MSG=queue is disabled: "+who, 173, "Queue is not enabled")
	case q.maxWalltime > 0 && s.walltime > q.maxWalltime, l.pro() && q.maxCPUs > 0 && cpus > q.maxCPUs:
		return either(190, "Job exceeds queue resource limits MSG=cannot satisfy queue max walltime requirement",
			188, "Job violates queue and/or server resource limits")
	case q.maxJobs > 0 && queued >= q.maxJobs:
		return either(228, "Maximum number of jobs already in queue for user MSG=total number of current user's jobs "+
			"exceeds the queue limit: "+who, 38, "would exceed queue generic's per-user limit")
	}
	if !l.pro() && q.name == l.dialect.defaultQueue {
		s.walltime = cmp.Or(s.walltime, torqueDefaultWalltime)
	}
	if s.walltime = cmp.Or(s.walltime, q.maxWalltime); s.walltime > 0 {
		s.list.set("walltime", clock(s.walltime))
	}
	return refusal{}
}

// Like the real commands, this does not keep a value's commas apart from the list's.
var variableEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", "\\\n")

func (l *Lab) variables(s *submission, c call) []attribute {
	var r record
	for _, name := range []string{"HOME", "LANG", "LOGNAME", "PATH", "SHELL"} {
		r.set("PBS_O_"+name, c.env[name])
	}
	r.set("PBS_O_WORKDIR", c.dir)
	r.set("PBS_O_QUEUE", s.queue.name)
	r.set("PBS_O_HOST", headFQDN)
	if l.pro() {
		r.set("PBS_O_SYSTEM", "Linux")
	} else {
		r.set("PBS_O_SERVER", headFQDN)
	}
	if s.opts.has('V') {
		for name, value := range c.env {
			r.set(name, variableEscaper.Replace(value))
		}
	}
	for _, v := range splitVariables(s.opts.last('v')) {
		r.set(v.name, variableEscaper.Replace(cmp.Or(v.value, c.env[v.name])))
	}
	return r.attributes
}
