package qsubscript

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/backends/pbs/internal/qsubopt"
	"github.com/muster/muster/internal/directive"
	"github.com/muster/muster/internal/getopt"
	"github.com/muster/muster/internal/suggest"
	"github.com/muster/muster/resources"
)

// limit is one item of a -l list, or of a chunk in one.
type limit struct {
	qsubopt.Setting
	from getopt.Option
}

func (l limit) value() string { return getopt.Unquote(l.Value) }

func (l limit) quoted() string { return suggest.Quote(l.String()) }

// maxLimitBytes bounds all -l lists together. It has room for the names of a few thousand hosts.
const maxLimitBytes = 64 << 10

// addLimits records the items of one -l.
func (r *reader) addLimits(o getopt.Option) bool {
	if r.limitBytes += len(o.Value); r.limitBytes > maxLimitBytes {
		r.Invalid(o, fmt.Sprintf("the resources are over the limit of %d bytes", maxLimitBytes), "give a count in place of a list of nodes")
		return false
	}
	settings, err := qsubopt.Settings(o.Value)
	if err != nil {
		r.Invalid(o, err.Error(), "write name=value,name=value with no spaces")
		return false
	}
	for _, s := range settings {
		l := limit{s, o}
		switch earlier, repeated := r.limits[s.Name]; {
		case r.Full():
			return false
		case (!s.HasValue && r.torque()) || (s.HasValue && s.Value == ""):
			r.Invalid(o, l.quoted()+" has no value", "write name=value with no spaces")
			return false
		case !repeated:
			r.unread = append(r.unread, s.Name)
		case !r.torque() && o.Line > 0 && earlier.Value != s.Value:
			r.Invalid(o, fmt.Sprintf("PBS Pro keeps the %s of line %d and ignores this one", s.Name, earlier.from.Line), "keep one of them")
		}
		r.limits[s.Name] = l
	}
	return true
}

// take returns a resource, and keeps it from being passed on as a native option.
func (r *reader) take(name string) (limit, bool) {
	l, ok := r.limits[name]
	if ok {
		r.unread = slices.DeleteFunc(r.unread, func(n string) bool { return n == name })
	}
	return l, ok
}

// request fills in the job's resources.
func (r *reader) request() {
	if l, ok := r.take("walltime"); ok {
		r.walltime(l)
	}
	if r.torque() {
		r.torqueRequest()
	} else {
		r.proRequest()
	}
	for _, name := range r.unread {
		if l := r.limits[name]; !r.Full() && r.passable(l) {
			r.keep(l.from, l.String())
		}
	}
	if !r.Any() {
		r.Validate(r.job.Resources, func(field string) getopt.Option {
			if o, ok := r.source[field]; ok {
				return o
			}
			return r.source["Nodes"]
		})
	}
}

var (
	torqueResources = strings.Fields(`walltime nodes mem pmem vmem pvmem cput pcput file ncpus procs arch nice host other
		software feature naccesspolicy qos gres advres partition prologue epilogue cpuclock deadline depend ddisk dmem
		flags gattr geometry gmetric hostlist image jgroup jobflags latency loglevel mics minprocspeed minpreempttime
		minwclimit nallocpolicy nodemask nodeset opsys os pref procs_bitmap queuejob reqattr retrycount retrycc rmtype sid
		signal stagein spriority subnode subnode_list taskdistpolicy template termsig termtime tid trig var vcores wcrequeue`)
	proResources = strings.Fields(`walltime select place nodes ncpus ngpus mpiprocs ompthreads mem pmem vmem pvmem cput
		pcput file nice arch host vnode software min_walltime max_walltime soft_walltime`)

	// borrowed maps what people write, from habit with other schedulers, to PBS's resource.
	borrowed = map[string]string{"time": "walltime", "h_rt": "walltime", "memory": "mem", "h_vmem": "mem"}

	sizes = strings.Fields("mem pmem vmem pvmem file")
	times = strings.Fields("cput pcput min_walltime max_walltime soft_walltime")
)

// passable checks a resource that the model lacks. Torque has a fixed list of them; PBS Pro's sites add their own,
// so there only a near miss is refused.
func (r *reader) passable(l limit) bool {
	known := proResources
	if r.torque() {
		known = torqueResources
	}
	meant, slip := suggest.Slip(l.Name, known)
	if name, ok := borrowed[l.Name]; ok {
		meant, slip = name, true
	} else if !r.torque() && len(meant) <= 4 && !strings.EqualFold(meant, l.Name) {
		slip = false // short names are all alike: gmem, hmem, cost, site
	}
	switch {
	case slices.Contains(sizes, l.Name):
		r.size(l)
	case slices.Contains(times, l.Name):
		r.duration(l)
	case slices.Contains(known, l.Name):
	case slip:
		r.Invalid(l.from, "there is no resource "+suggest.Quote(l.Name), fmt.Sprintf("did you mean %q?", meant))
	case r.torque():
		r.Invalid(l.from, "Torque has no resource "+suggest.Quote(l.Name), "if the site has added it, give it in Job.Native")
	case !resourceName.MatchString(l.Name):
		r.Invalid(l.from, l.quoted()+" is not a resource", "write name=value")
	}
	return !r.Any()
}

var (
	resourceName = regexp.MustCompile(`^[A-Za-z][\w.-]*$`)
	digits       = regexp.MustCompile(`^\d+$`)
	sizePattern  = regexp.MustCompile(`^(\d+)([kmgtp]?)([bw]?)$`)
	timePattern  = regexp.MustCompile(`^(?:(?:(?:(\d+):)?(\d+):)?(\d+):)?(\d+)(?:\.(\d)\d*)?$`)
)

// count reads a number of cores, processes or GPUs.
func (r *reader) count(l limit, least int) int {
	n := directive.Number(l.value())
	if !digits.MatchString(l.value()) || n < least {
		r.Invalid(l.from, "qsub refuses "+l.quoted(), fmt.Sprintf("write a whole number, %d or more", least))
	}
	return n
}

func (r *reader) size(l limit) resources.Bytes {
	m := sizePattern.FindStringSubmatch(strings.ToLower(l.value()))
	if m == nil {
		hint := `write a whole number and kb, mb, gb or tb, as in "1536mb"`
		if strings.Contains(l.Value, ":") {
			hint = `put a comma before the next resource, not ":"`
		}
		r.Invalid(l.from, "qsub refuses "+l.quoted(), hint)
		return 0
	}
	b, err := resources.ParseBytes(m[1] + m[2] + "b")
	switch {
	case err != nil:
		r.Invalid(l.from, l.quoted()+" is too large", "check the unit")
	case r.torque() && b > 0 && m[1][0] == '0':
		r.Invalid(l.from, "Torque reads "+l.quoted()+" in octal", "remove the leading 0")
	case b > 0 && b < resources.MiB && m[2] == "":
		r.Invalid(l.from, "PBS reads "+l.quoted()+" as bytes", fmt.Sprintf("did you mean %smb or %[1]sgb?", m[1]))
	case m[3] == "w":
		b = directive.Times(b, 8)
	}
	return b
}

func (r *reader) walltime(l limit) {
	seconds, ok := r.duration(l)
	if ok && seconds == 0 {
		r.Invalid(l.from, l.quoted()+" leaves the job no time", "give a time, or remove it for the site's default")
	}
	r.job.Resources.Walltime, r.source["Walltime"] = seconds, l.from
}

func (r *reader) duration(l limit) (time.Duration, bool) {
	m := timePattern.FindStringSubmatch(l.value())
	if m == nil || (m[1] != "" && !r.torque()) {
		hint := `write HH:MM:SS, as in "36:00:00"`
		if strings.Contains(l.Value, "=") {
			hint = `put a comma before the next resource, not ":"`
		}
		r.Invalid(l.from, "qsub refuses "+l.quoted(), hint)
		return 0, false
	}
	d := directive.Duration(m[1], m[2], m[3], m[4])
	if m[5] >= "5" {
		d += time.Second
	}
	return d, true
}

// perNode divides a total among the job's nodes, rounding up.
func (r *reader) perNode(total resources.Bytes) resources.Bytes {
	nodes := resources.Bytes(max(r.job.Resources.Nodes, 1))
	return total/nodes + min(total%nodes, 1)
}
