package pbslab

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	torqueDefaultWalltime = 3600
	maxChunks             = 10000
)

// settings returns the name=value pairs of the -l options; the last of a name counts.
func settings(opts options) (r record) {
	for _, list := range opts.all('l') {
		for _, a := range splitVariables(list) {
			r.set(a.name, a.value)
		}
	}
	return r
}

// Torque takes these and, with its own scheduler, does nothing about them.
var torqueIgnored = []string{"cput", "epilogue", "feature", "gres", "naccesspolicy", "ncpus", "procs", "prologue", "select"}

func (l *Lab) torqueRequest(opts options) (request, refusal) {
	q := request{spread: true, exclusive: opts.has('n'), chunks: []chunk{{cores: 1}}}
	given := settings(opts)
	if given.get("nodes") != "" {
		if given.get("ncpus") != "" {
			return q, failure(4, "qsub: Jobs may not mix -l nodes with -l size or -l ncpus")
		}
		if given.get("procs") != "" {
			return q, l.illegal('l')
		}
	}
	for _, a := range given.attributes {
		ok := true
		switch a.name {
		case "nodes":
			var r refusal
			if q.chunks, r = l.torqueNodes(a.value); r.Code != 0 {
				return q, r
			}
			q.list.set("nodect", strconv.Itoa(len(q.chunks)))
		case "gpus":
			a = attribute{"gres", "gpus:" + a.value}
		case "walltime":
			q.walltime, ok = parseClock(a.value, 4)
		case "mem", "pmem", "vmem", "pvmem", "file":
			_, ok = parseSize(a.value)
		default:
			if !slices.Contains(torqueIgnored, a.name) {
				return q, torqueError(189, "Unknown resource type  Resource_List."+a.name)
			}
		}
		if !ok {
			return q, torqueError(168, "Illegal attribute or resource value for Resource_List."+a.name)
		}
		q.list.set(a.name, a.value)
	}
	if len(q.chunks) == 1 {
		q.dataLimit, _ = parseSize(given.get("mem"))
	}
	return q, refusal{}
}

var gpuModes = []string{"shared", "exclusive", "exclusive_thread", "exclusive_process", "default", "reseterr"}

func (l *Lab) torqueNodes(spec string) (chunks []chunk, r refusal) {
	syntax := torqueError(27, "Command syntax invalid MSG=Invalid Syntax")
	for clause := range strings.SplitSeq(spec, "+") {
		words := strings.Split(clause, ":")
		c, count := chunk{cores: 1}, 1
		if n, err := strconv.Atoi(words[0]); err == nil {
			count, words = n, words[1:]
		}
		ok := count > 0
		for _, word := range words {
			switch name, value, assigned := strings.Cut(word, "="); {
			case !ok:
			case name == "ppn":
				c.cores, ok = positive(value)
			case name == "gpus":
				c.gpus, ok = positive(value)
			case assigned:
				ok = false
			case c.gpus > 0 && word == "prohibited":
				return nil, torqueError(68, "Invalid gpu mode requested. Prohibited mode is not allowed. "+
					"Check the spelling of the mode request for errors")
			case c.gpus == 0 || !slices.Contains(gpuModes, word):
				c.labels = append(c.labels, word)
			}
		}
		if !ok {
			return nil, syntax
		}
		chunks = append(chunks, slices.Repeat([]chunk{c}, min(count, maxChunks))...)
	}
	if l.place(request{chunks: chunks, spread: true}, emptied(l.nodes)) == nil {
		return nil, torqueError(190, "Job exceeds queue resource limits MSG=cannot locate feasible nodes "+
			"(nodes file is empty, all systems are busy, or no nodes have the requested feature)")
	}
	return chunks, r
}

// The site has defined ngpus, gpu_model, and two resources that its scheduler does not look at.
var proChunkResources = []string{
	"arch", "fpgas", "gpu_model", "host", "mem", "mpiprocs", "ncpus", "ngpus", "ompthreads", "unsched", "vmem", "vnode",
}

func proRequest(opts options) (q request, r refusal) {
	given := settings(opts)
	spec, place := given.get("select"), given.get("place")
	if place != "" && spec == "" {
		return q, failure(7, `qsub: Cannot have "place" without "select"`)
	}
	var loose []string
	for _, a := range given.attributes {
		ok := true
		switch {
		case a.name == "nodes" && spec != "":
			return q, failure(6, "qsub: Cannot be used with select or place: nodes")
		case a.name == "nodes":
			if loose, r = proOldNodes(a.value); r.Code != 0 {
				return q, r
			}
		case slices.Contains(proChunkResources, a.name) && spec != "":
			return q, failure(5, `qsub: "-lresource=" cannot be used with "select" or "place", resource is: %s`, a.name)
		case slices.Contains(proChunkResources, a.name):
			_, ok = new(chunk).setPro(a.name, a.value)
			loose = append(loose, a.name+"="+a.value)
		case a.name == "walltime":
			q.walltime, ok = parseClock(a.value, 3)
		case a.name == "place":
			for word := range strings.SplitSeq(a.value, ":") {
				q.spread = q.spread || word == "scatter"
				q.exclusive = q.exclusive || word == "excl" || word == "exclhost"
				ok = ok && slices.Contains([]string{"free", "pack", "scatter", "vscatter", "excl", "exclhost", "shared"}, word)
			}
		case a.name != "select" && a.name != "cput":
			return q, failure(187, "qsub: Unknown resource Resource_List.%s", a.name)
		}
		if !ok {
			return q, failure(166, "qsub: Illegal attribute or resource value Resource_List.%s", a.name)
		}
	}
	switch {
	case spec == "" && loose == nil:
		spec, place = "1:ncpus=1", "pack"
	case spec == "":
		spec, place = "1:"+strings.Join(loose, ":"), "pack"
	case place == "":
		place = "free"
	}
	if r = q.proSelect(spec); r.Code == 0 {
		q.list.set("place", place)
		q.list.set("select", spec)
	}
	return q, r
}

func proOldNodes(spec string) (resources []string, r refusal) {
	for _, word := range strings.Split(spec, ":")[1:] {
		switch name, value, assigned := strings.Cut(word, "="); {
		case name == "ppn":
			resources = append(resources, "ncpus="+value, "mpiprocs="+value)
		case assigned:
			return nil, failure(241, "qsub: node(s) specification error")
		default:
			return nil, failure(187, "qsub: Unknown resource: %s", word)
		}
	}
	return resources, r
}

func (q *request) proSelect(spec string) refusal {
	var total chunk
	for clause := range strings.SplitSeq(spec, "+") {
		words := strings.Split(clause, ":")
		c, count := chunk{cores: 1}, 1
		if n, err := strconv.Atoi(words[0]); err == nil {
			count, words = min(n, maxChunks), words[1:]
		}
		if count < 1 {
			return failure(166, "qsub: Illegal attribute or resource value")
		}
		for _, word := range words {
			name, value, _ := strings.Cut(word, "=")
			if name == "walltime" {
				return failure(4, `qsub: Resource invalid in "select" specification: walltime`)
			}
			if !slices.Contains(proChunkResources, name) {
				return failure(187, "qsub: Unknown resource: %s", name)
			}
			shown, ok := c.setPro(name, value)
			if !ok {
				return failure(166, "qsub: Illegal attribute or resource value select.%s", name)
			}
			c.text += shown
		}
		if !strings.Contains(c.text, "ncpus") {
			c.text = ":ncpus=1" + c.text
		}
		q.chunks = append(q.chunks, slices.Repeat([]chunk{c}, count)...)
		total.cores += count * c.cores
		total.ranks += count * c.ranks
		total.gpus += count * c.gpus
		total.memory += int64(count) * c.memory
	}
	if total.memory > 0 {
		q.list.set("mem", proSize(total.memory))
	}
	for _, a := range []struct {
		name string
		n    int
	}{{"mpiprocs", total.ranks}, {"ncpus", total.cores}, {"ngpus", total.gpus}, {"nodect", len(q.chunks)}} {
		if a.n > 0 {
			q.list.set(a.name, strconv.Itoa(a.n))
		}
	}
	return refusal{}
}

// setPro applies one resource, and returns it as exec_vnode shows it.
func (c *chunk) setPro(name, value string) (shown string, ok bool) {
	switch name {
	case "ncpus":
		c.cores, ok = positive(value)
	case "ngpus":
		c.gpus, ok = positive(value)
	case "mpiprocs":
		c.ranks, ok = positive(value)
		return "", ok
	case "mem":
		c.memory, ok = parseSize(value)
		return fmt.Sprintf(":mem=%dkb", c.memory>>10), ok
	case "gpu_model", "host", "vnode":
		c.labels = append(c.labels, value)
		return "", true
	default:
		return "", true
	}
	return ":" + name + "=" + value, ok
}
