//go:build !race

package surface

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

const module = "github.com/quiver-cache/quiver/"

func goList(t *testing.T, args ...string) []string {
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	must.Succeed(t, err)
	return strings.Split(strings.TrimSpace(string(output)), "\n")
}

func TestExportedAPI(t *testing.T) {
	public := []string{module + "client"}
	exportFiles := map[string]string{}
	for _, line := range goList(t, append([]string{"-export", "-f", "{{.ImportPath}} {{.Export}}"}, public...)...) {
		path, file, _ := strings.Cut(line, " ")
		exportFiles[path] = file
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exportFiles[path]) })
	var lines []string
	for _, path := range public {
		pkg, err := compiled.Import(path)
		must.Succeed(t, err)
		api := api{pkg: pkg}
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				api.declare(pkg.Scope().Lookup(name))
			}
		}
		lines = append(lines, api.lines...)
	}
	compare(t, "api.txt", lines)
}

// api has one line for each thing that a package's importer can name.
type api struct {
	pkg   *types.Package
	lines []string
}

func (a *api) add(format string, args ...any) {
	a.lines = append(a.lines, strings.TrimPrefix(a.pkg.Path(), module)+": "+fmt.Sprintf(format, args...))
}

func (a *api) spell(typ types.Type) string {
	return types.TypeString(typ, func(other *types.Package) string {
		if other == a.pkg {
			return ""
		}
		return strings.TrimPrefix(other.Path(), module)
	})
}

// signature leaves out the names of parameters, which no caller depends on.
func (a *api) signature(function types.Object) string {
	unnamed := func(tuple *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range tuple.Variables() {
			vars = append(vars, types.NewParam(token.NoPos, nil, "", v.Type()))
		}
		return types.NewTuple(vars...)
	}
	s := function.Type().(*types.Signature)
	bare := types.NewSignatureType(nil, nil, nil, unnamed(s.Params()), unnamed(s.Results()), s.Variadic())
	return function.Name() + a.typeParameters(s.TypeParams()) + strings.TrimPrefix(a.spell(bare), "func")
}

func (a *api) typeParameters(list *types.TypeParamList) string {
	if list.Len() == 0 {
		return ""
	}
	var parameters []string
	for p := range list.TypeParams() {
		parameters = append(parameters, p.Obj().Name()+" "+a.spell(p.Constraint()))
	}
	return "[" + strings.Join(parameters, ", ") + "]"
}

func (a *api) declare(object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		a.add("const %s %s = %s", object.Name(), a.spell(object.Type()), object.Val().ExactString())
	case *types.Var:
		a.add("var %s %s", object.Name(), a.spell(object.Type()))
	case *types.Func:
		a.add("func %s", a.signature(object))
	case *types.TypeName:
		if object.IsAlias() {
			a.add("type %s = %s", object.Name(), a.spell(types.Unalias(object.Type())))
		} else {
			a.declareType(object.Type().(*types.Named))
		}
	}
}

func (a *api) declareType(typ *types.Named) {
	name := typ.Obj().Name() + a.typeParameters(typ.TypeParams())
	switch underlying := typ.Underlying().(type) {
	case *types.Struct:
		a.add("type %s struct", name)
		a.declareFields(name, underlying)
	case *types.Interface:
		// A method more would break those who implement it, so the count is part of the promise.
		a.add("type %s interface of %d methods", name, underlying.NumMethods())
		for method := range underlying.Methods() {
			a.add("type %s interface, %s", name, a.signature(method))
		}
	default:
		a.add("type %s %s", name, a.spell(underlying))
	}
	onValue := types.NewMethodSet(typ)
	for selection := range types.NewMethodSet(types.NewPointer(typ)).Methods() {
		if method, star := selection.Obj(), "*"; method.Exported() {
			if onValue.Lookup(method.Pkg(), method.Name()) != nil {
				star = ""
			}
			a.add("method (%s%s) %s", star, name, a.signature(method))
		}
	}
}

func (a *api) declareFields(owner string, fields *types.Struct) {
	for field := range fields.Fields() {
		if field.Exported() {
			a.add("type %s struct, %s %s", owner, field.Name(), a.spell(field.Type()))
		} else if promoted, ok := field.Type().Underlying().(*types.Struct); ok && field.Embedded() {
			a.declareFields(owner, promoted)
		}
	}
}
