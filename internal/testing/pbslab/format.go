package pbslab

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// record is a job, queue, node or server as the commands print it.
type record struct {
	name       string
	attributes []attribute
}

// attribute is named "name" or "name.resource".
type attribute struct{ name, value string }

// set replaces or appends an attribute. The servers have no empty ones.
func (r *record) set(name, value string) {
	if value == "" {
		return
	}
	if i := slices.IndexFunc(r.attributes, func(a attribute) bool { return a.name == name }); i >= 0 {
		r.attributes[i].value = value
		return
	}
	r.attributes = append(r.attributes, attribute{name, value})
}

func (r *record) get(name string) string {
	for _, a := range r.attributes {
		if a.name == name {
			return a.value
		}
	}
	return ""
}

// The last column before a line is wrapped.
const (
	torqueWidth = 77
	proWidth    = 78
	unwrapped   = 1 << 20
)

// fullText is the form of qstat -f.
func fullText(heading string, records []record, width int) string {
	var b strings.Builder
	for _, r := range records {
		fmt.Fprintf(&b, "%s: %s\n", heading, r.name)
		for _, a := range r.attributes {
			b.WriteString(wrap(a, width) + "\n")
		}
		b.WriteString("\n")
	}
	return b.String()
}

// wrap breaks a value before a part between commas that would not fit, and within one that is too long for a line.
// Like the real commands it leaves the commas out of the count.
func wrap(a attribute, width int) string {
	const indent, tab = "\n\t", 8
	var b strings.Builder
	b.WriteString("    " + a.name + " = ")
	column := b.Len()
	for i, part := range strings.Split(a.value, ",") {
		if i > 0 {
			b.WriteByte(',')
		}
		if column+len(part) < width {
			b.WriteString(part)
			column += len(part)
			continue
		}
		if i > 0 {
			b.WriteString(indent)
			column = tab + 1
		}
		for _, c := range []byte(part) {
			b.WriteByte(c)
			if column++; column > width {
				b.WriteString(indent)
				column = tab
			}
		}
	}
	return b.String()
}

// groups yields the attributes in runs that share the name before the dot.
func (r *record) groups(yield func(name string, members []attribute) bool) {
	for rest := r.attributes; len(rest) > 0; {
		name, _, dotted := strings.Cut(rest[0].name, ".")
		n := 1
		for dotted && n < len(rest) && strings.HasPrefix(rest[n].name, name+".") {
			n++
		}
		if !yield(name, rest[:n]) {
			return
		}
		rest = rest[n:]
	}
}

// Control characters and invalid UTF-8 pass through, which makes the document invalid.
var xmlEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&quot;")

func torqueXML(element, nameElement string, records []record) string {
	tag := func(name, content string) string { return "<" + name + ">" + content + "</" + name + ">" }
	var all strings.Builder
	for _, r := range records {
		var b strings.Builder
		b.WriteString(tag(nameElement, r.name))
		for name, members := range r.groups {
			content := ""
			for _, a := range members {
				if resource, ok := strings.CutPrefix(a.name, name+"."); ok {
					content += tag(resource, xmlEscaper.Replace(a.value))
				} else {
					content = xmlEscaper.Replace(a.value)
				}
			}
			b.WriteString(tag(name, content))
		}
		all.WriteString(tag(element, b.String()))
	}
	return tag("Data", all.String()) + "\n"
}

// OpenPBS leaves the quotes off whatever C reads as a number, though JSON does not.
var cNumber = regexp.MustCompile(`^(-?(0+|[1-9]\d*)?\.?\d*(e\d+)?|inf|nan)$`)

func jsonValue(s string) string {
	leadingZero := len(s) > 1 && s[0] == '0' && strings.Trim(s, "0") != ""
	if cNumber.MatchString(s) && s != "-" && !leadingZero {
		return s
	}
	return strconv.Quote(s)
}

func proJSON(section string, records []record) string {
	object := func(depth int, members []string) string {
		indent := strings.Repeat("    ", depth)
		return "{\n    " + indent + strings.Join(members, ",\n    "+indent) + "\n" + indent + "}"
	}
	top := []string{
		fmt.Sprintf(`"timestamp":%d`, time.Now().Unix()), `"pbs_version":"23.06.06"`, `"pbs_server":"head"`,
	}
	var items []string
	for _, r := range records {
		var members []string
		for name, group := range r.groups {
			if name == "Variable_List" {
				group = splitVariables(group[0].value)
			}
			var nested []string
			for _, a := range group {
				nested = append(nested, strconv.Quote(strings.TrimPrefix(a.name, name+"."))+":"+jsonValue(a.value))
			}
			if group[0].name == name {
				members = append(members, nested[0])
			} else {
				members = append(members, strconv.Quote(name)+":"+object(3, nested))
			}
		}
		items = append(items, strconv.Quote(r.name)+":"+object(2, members))
	}
	if items != nil {
		top = append(top, strconv.Quote(section)+":"+object(1, items))
	}
	return object(0, top)
}

func splitVariables(list string) (variables []attribute) {
	for pair := range strings.SplitSeq(list, ",") {
		name, value, _ := strings.Cut(pair, "=")
		variables = append(variables, attribute{name, value})
	}
	return variables
}

// table is the default form of qstat, which shortens IDs and names.
func (l *Lab) table(records []record) string {
	if len(records) == 0 {
		return ""
	}
	var b strings.Builder
	if l.pro() {
		b.WriteString("Job id            Name             User              Time Use S Queue\n" +
			"----------------  ---------------- ----------------  -------- - -----\n")
	} else {
		b.WriteString("Job ID                    Name             User            Time Use S Queue\n" +
			"------------------------- ---------------- --------------- -------- - -----\n")
	}
	for _, r := range records {
		name, used := r.get("Job_Name"), r.get("resources_used.cput")
		if used == "" {
			used = "0"
		}
		layout := "%-26.26s %-16s %-15s %8s %s %-15s\n"
		switch {
		case l.pro():
			layout = "%-17.17s %-16s %-17s %8s %s %-16s\n"
			if len(name) > 15 {
				name = name[:15] + "*"
			}
		case len(name) > 16:
			name = "..." + name[len(name)-13:]
		}
		fmt.Fprintf(&b, layout, r.name, name, l.user, used, r.get("job_state"), r.get("queue"))
	}
	return b.String()
}
