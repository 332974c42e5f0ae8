package config

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

const (
	envPrefix = "QUIVER_"
	// bare is the value of a flag or option that was given without one.
	bare = "true"
	// arcusEngineFile is the engine that an Arcus command line loads with -E.
	arcusEngineFile = "default_engine.so"
)

// scan splits the environment and the arguments into settings, in the order in
// which they apply. The dialect decides what some letters mean, even whether -X
// takes a value, yet is itself chosen by flags. So each dialect reads the line,
// and the one that finds itself chosen is right.
func scan(args []string, env map[string]string) ([]setting, Dialect, error) {
	arcus, arcusErr := scanAs(Arcus, args, env)
	if arcusErr == nil && chosenDialect(arcus) == Arcus {
		return arcus, Arcus, nil
	}
	memcached, err := scanAs(Memcached, args, env)
	if chosenDialect(memcached) == Memcached && (err == nil || chosenDialect(arcus) == Memcached) {
		return memcached, Memcached, err
	}
	if arcusErr == nil {
		arcusErr = errModuleMissing
	}
	return nil, Arcus, arcusErr
}

var errModuleMissing = errors.New("-X takes a module in the Arcus dialect; to forbid dumps use --disable-dumping")

// scanAs returns the settings up to the first error.
func scanAs(dialect Dialect, args []string, env map[string]string) ([]setting, error) {
	set := pflag.NewFlagSet("quiver", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.SetNormalizeFunc(expandAbbreviation)
	for _, o := range flags {
		set.StringP(o.name, o.letterIn(dialect), "", "")
		if o.arg == "" {
			set.Lookup(o.name).NoOptDefVal = bare
		}
	}
	var given []setting
	err := set.ParseAll(args, func(f *pflag.Flag, value string) error {
		o := find(flags, f.Name)
		if o.name == "extension" && strings.HasPrefix(value, "-") {
			return errModuleMissing
		}
		given = append(given, setting{o, o.labelIn(dialect), value})
		return nil
	})
	settings := append(fromEnvironment(env, given), given...)
	if err != nil {
		return settings, reword(err)
	}
	for _, arg := range set.Args() {
		// An unset variable in a unit file or a script leaves an empty argument.
		if strings.TrimSpace(arg) != "" {
			settings = append(settings, setting{strayWord, "argument", arg})
		}
	}
	return settings, nil
}

// strayWord stands for an argument that belongs to no flag. memcached passes over
// those, so working command lines have them: the program's name after a container
// image's entry point, or a shell redirection that systemd hands on as words.
var strayWord = &option{set: into(nonEmpty, func(p *parser, word string) { p.strayWords = append(p.strayWords, word) })}

func (p *parser) noticeStrayWords() {
	if len(p.strayWords) == 0 {
		return
	}
	hint := ""
	if slices.ContainsFunc(p.strayWords, func(word string) bool { return strings.Contains(word, ">") }) {
		hint = "; only a shell can redirect, so the log goes to standard error"
	}
	p.notice("these arguments belong to no flag and are ignored: %q%s", p.strayWords, hint)
}

// expandAbbreviation accepts any unique beginning of a long name, as getopt_long does.
func expandAbbreviation(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	name = strings.ReplaceAll(name, "_", "-")
	var matches []string
	for _, o := range flags {
		if strings.HasPrefix(o.name, name) {
			matches = append(matches, o.name)
		}
	}
	if len(matches) == 1 {
		name = matches[0]
	}
	return pflag.NormalizedName(name)
}

func reword(err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	dashes := "--"
	if unknown.GetSpecifiedShortnames() != "" {
		dashes = "-"
	}
	return fmt.Errorf("%w %q; see --help", ErrUnknownOption, dashes+unknown.GetSpecifiedName())
}

func chosenDialect(settings []setting) Dialect {
	implied := Memcached
	var named *Dialect
	for _, s := range settings {
		value := strings.TrimSpace(s.value)
		switch s.option.name {
		case "dialect":
			named = new(dialects[value])
		case "engine":
			implied = Memcached
			if path.Base(value) == arcusEngineFile {
				implied = Arcus
			}
		}
	}
	return valueOr(named, implied)
}

// fromEnvironment returns the variables that the command line does not replace.
func fromEnvironment(env map[string]string, given []setting) []setting {
	var settings []setting
	for _, o := range flags {
		value, isSet := env[o.variable()]
		if !isSet || o.variable() == "" {
			continue
		}
		replaced := !o.merges && slices.ContainsFunc(given, func(s setting) bool { return s.option == o })
		if !replaced {
			settings = append(settings, setting{o, o.variable(), value})
		}
	}
	return settings
}

// screenEnvironment notices variables that look like settings but are not. It
// passes over those that Kubernetes and Docker define for a service named quiver.
func (p *parser) screenEnvironment() {
	if strings.Contains(p.env["QUIVER_PORT"], "://") {
		delete(p.env, "QUIVER_PORT")
	}
	for _, name := range slices.Sorted(maps.Keys(p.env)) {
		known := slices.ContainsFunc(flags, func(o *option) bool { return o.variable() == name })
		serviceLink := strings.Contains(name, "_PORT") || strings.Contains(name, "_SERVICE_")
		if strings.HasPrefix(name, envPrefix) && !known && !serviceLink {
			p.notice("the variable %s names no flag and is ignored", name)
		}
	}
	if p.env["MEMCACHED_TOP_KEYS"] != "" {
		p.ignore("MEMCACHED_TOP_KEYS")
	}
}
