package main

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
)

const module = "github.com/muster/muster/"

// lister turns packages into lines that each state one fact. Whatever breaks a program removes a line, and an addition
// removes none.
type lister struct {
	lines []string
	pkg   *types.Package // the one being listed

	// hidden holds the types that programs can reach and cannot import. Each goes by the name of its public alias, if it
	// has one, so that it may move between internal packages.
	hidden map[*types.TypeName]*types.TypeName
	sealed []*types.TypeName // interfaces with unexported methods
	named  []*types.TypeName
}

// list returns the sorted listing of the packages.
func list(packages []*types.Package) []string {
	l := &lister{hidden: map[*types.TypeName]*types.TypeName{}}
	var objects []types.Object
	for _, p := range packages {
		l.lines = append(l.lines, "pkg "+strings.TrimPrefix(p.Path(), module))
		for _, name := range p.Scope().Names() {
			if o := p.Scope().Lookup(name); o.Exported() {
				objects = append(objects, o)
			}
		}
	}
	for _, o := range objects {
		alias, isType := o.(*types.TypeName)
		if target, ok := types.Unalias(o.Type()).(*types.Named); isType && ok && isHidden(target.Obj()) && l.hidden[target.Obj()] == nil {
			l.hidden[target.Obj()] = alias
		}
	}
	for _, o := range objects {
		l.pkg = o.Pkg()
		l.object(o)
	}
	// A listing of exported methods does not show which types have a sealed interface's other ones.
	for _, i := range l.sealed {
		for _, t := range l.named {
			for prefix, receiver := range map[string]types.Type{"": t.Type(), "*": types.NewPointer(t.Type())} {
				if l.pkg = i.Pkg(); t != i && types.Implements(receiver, i.Type().Underlying().(*types.Interface)) {
					l.add("type %s interface, implemented by %s%s", i.Name(), prefix, l.spell(t.Type()))
				}
			}
		}
	}
	return sorted(l.lines)
}

func isInternal(p *types.Package) bool { return strings.Contains(p.Path()+"/", "/internal/") }

func isHidden(name *types.TypeName) bool {
	return name.Pkg() != nil && strings.HasPrefix(name.Pkg().Path(), module) && (isInternal(name.Pkg()) || !name.Exported())
}

func (l *lister) add(format string, args ...any) {
	l.lines = append(l.lines, "pkg "+strings.TrimPrefix(l.pkg.Path(), module)+", "+fmt.Sprintf(format, args...))
}

func (l *lister) object(o types.Object) {
	switch o := o.(type) {
	case *types.Const:
		l.add("const %s %s = %s", o.Name(), l.spell(o.Type()), o.Val().ExactString())
	case *types.Var:
		l.add("var %s %s", o.Name(), l.spell(o.Type()))
	case *types.Func:
		l.add("func %s%s%s", o.Name(), l.typeParams(o.Signature().TypeParams()), l.signature(o.Signature()))
	case *types.TypeName:
		if target, ok := types.Unalias(o.Type()).(*types.Named); ok && (!o.IsAlias() || l.hidden[target.Obj()] == o) {
			l.named = append(l.named, o)
			l.declaration(o.Name(), target)
		} else {
			l.add("type %s = %s", o.Name(), l.spell(o.Type()))
		}
	}
}

func (l *lister) declaration(name string, t *types.Named) {
	head := "type " + name + l.typeParams(t.TypeParams())
	switch u := t.Underlying().(type) {
	case *types.Interface:
		l.interfaceType(head+" interface", t, u)
		return
	case *types.Struct:
		head += " struct"
		l.fields(head, t, u, map[*types.Struct]bool{})
	default:
		head += " " + l.spell(u)
	}
	l.add("%s", head)
	if types.Comparable(t) {
		l.add("%s, comparable", head)
	}
	ofValue := types.NewMethodSet(t)
	for m := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		receiver := name
		if ofValue.Lookup(m.Obj().Pkg(), m.Obj().Name()) == nil {
			receiver = "*" + name
		}
		if m.Obj().Exported() {
			l.add("method (%s) %s%s", receiver, m.Obj().Name(), l.signature(m.Type().(*types.Signature)))
		}
	}
}

// fields lists the fields of s that can be selected from outer, which is s or embeds it.
func (l *lister) fields(head string, outer types.Type, s *types.Struct, seen map[*types.Struct]bool) {
	seen[s] = true
	for f := range s.Fields() {
		switch found, path, _ := types.LookupFieldOrMethod(outer, true, nil, f.Name()); {
		case !f.Exported() || found != f:
		case len(path) > 1:
			l.add("%s, promoted %s %s", head, f.Name(), l.spell(f.Type()))
		default:
			l.add("%s, %s %s", head, f.Name(), l.spell(f.Type()))
		}
		embedded := f.Type()
		if pointer, ok := embedded.(*types.Pointer); ok {
			embedded = pointer.Elem()
		}
		if inner, ok := embedded.Underlying().(*types.Struct); ok && f.Embedded() && !seen[inner] {
			l.fields(head, outer, inner, seen)
		}
	}
}

// interfaceType names all the methods in one line too, unless no program can implement the interface. A new method
// then removes that line.
func (l *lister) interfaceType(head string, t *types.Named, i *types.Interface) {
	var names []string
	for m := range i.Methods() {
		if m.Exported() {
			names = append(names, m.Name())
			l.add("%s, %s%s", head, m.Name(), l.signature(m.Signature()))
		}
	}
	l.add("%s", head)
	switch {
	case !i.IsMethodSet():
		l.add("%s, constraint %s", head, l.spell(i))
	case len(names) < i.NumMethods():
		l.sealed = append(l.sealed, t.Obj())
	default:
		slices.Sort(names)
		l.add("%s, no methods but { %s }", head, strings.Join(names, ", "))
	}
}

// spell writes a type without what does not matter to a program: aliases, and the names of parameters.
func (l *lister) spell(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		return l.name(t) + brackets(l.spellAll(slices.Collect(t.TypeArgs().Types())))
	case *types.Basic:
		return types.Typ[t.Kind()].Name()
	case *types.TypeParam:
		return fmt.Sprintf("$%d", t.Index())
	case *types.Pointer:
		return "*" + l.spell(t.Elem())
	case *types.Slice:
		return "[]" + l.spell(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), l.spell(t.Elem()))
	case *types.Map:
		return "map[" + l.spell(t.Key()) + "]" + l.spell(t.Elem())
	case *types.Chan:
		return [...]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}[t.Dir()] + l.spell(t.Elem())
	case *types.Signature:
		return "func" + l.signature(t)
	default:
		return types.TypeString(t, l.qualifier)
	}
}

// name also lists a hidden type that has no alias, when it first turns up.
func (l *lister) name(t *types.Named) string {
	o := t.Obj()
	if isHidden(o) {
		if l.hidden[o] == nil {
			l.hidden[o] = o
			user := l.pkg
			l.pkg = o.Pkg()
			l.declaration(o.Name(), t.Origin())
			l.pkg = user
		}
		o = l.hidden[o]
	}
	return strings.TrimPrefix(l.qualifier(o.Pkg())+"."+o.Name(), ".")
}

func (l *lister) qualifier(p *types.Package) string {
	if p == nil || p == l.pkg {
		return ""
	}
	return strings.TrimPrefix(p.Path(), module)
}

func (l *lister) spellAll(all []types.Type) (words []string) {
	for _, t := range all {
		words = append(words, l.spell(t))
	}
	return words
}

func (l *lister) signature(s *types.Signature) string {
	spellTuple := func(tuple *types.Tuple) (words []string) {
		for v := range tuple.Variables() {
			words = append(words, l.spell(v.Type()))
		}
		return words
	}
	params, results := spellTuple(s.Params()), spellTuple(s.Results())
	if last := len(params) - 1; s.Variadic() {
		params[last] = "..." + strings.TrimPrefix(params[last], "[]")
	}
	if len(results) > 1 {
		results = []string{"(" + strings.Join(results, ", ") + ")"}
	}
	return strings.Join(append([]string{"(" + strings.Join(params, ", ") + ")"}, results...), " ")
}

func (l *lister) typeParams(params *types.TypeParamList) string {
	var words []string
	for p := range params.TypeParams() {
		words = append(words, l.spell(p)+" "+l.spell(p.Constraint()))
	}
	return brackets(words)
}

func brackets(words []string) string {
	if len(words) == 0 {
		return ""
	}
	return "[" + strings.Join(words, ", ") + "]"
}
