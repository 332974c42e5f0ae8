package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrUnknownOption marks a flag or option that no dialect has, as opposed to a bad value.
var ErrUnknownOption = errors.New("unknown option")

// Action is what a command line asks for.
type Action uint8

// The actions.
const (
	Serve Action = iota
	ShowHelp
	ShowVersion
	ShowLicense
)

// Command is a parsed command line.
type Command struct {
	Action Action
	// Config has only its Dialect unless Action is Serve.
	Config Config
	// Notices tell the operator what was accepted but may surprise.
	Notices []string
}

// Parse reads the arguments after the program's name, and an environment in the
// form of os.Environ. The only file it opens is an Arcus engine's config_file.
func Parse(args, environ []string) (*Command, error) {
	return parse(args, environ, readEngineFile)
}

// parser gathers settings in any order; finish combines those that depend on each other.
type parser struct {
	Command
	env      map[string]string
	readFile func(path string) (string, error)

	addresses        []string
	tcpPort, udpPort *int
	socketPath       string
	protocol         *Protocol
	allowShutdown    *bool
	engineSettings   []string
	inEngineFile     bool
	bufferBytesGiven bool
	// ignored names what has no counterpart in Quiver, for one notice.
	ignored    []string
	strayWords []string
}

func parse(args, environ []string, readFile func(string) (string, error)) (*Command, error) {
	p := &parser{Command: Command{Config: Default()}, env: map[string]string{}, readFile: readFile}
	for _, entry := range environ {
		if name, value, _ := strings.Cut(entry, "="); value != "" {
			p.env[name] = value
		}
	}
	p.screenEnvironment()
	settings, dialect, err := scan(args, p.env)
	if err != nil {
		return nil, err
	}
	for _, s := range settings {
		if s.option.action != Serve {
			return &Command{Action: s.option.action, Config: Config{Dialect: dialect}}, nil
		}
	}
	p.Config.Dialect = dialect
	for _, s := range settings {
		if err := p.apply(s); err != nil {
			return nil, err
		}
	}
	if err := p.finish(); err != nil {
		return nil, err
	}
	return &p.Command, nil
}

// setting is one use of an option.
type setting struct {
	option *option
	// name is how messages call it: a flag, a variable or a key.
	name  string
	value string
}

func (p *parser) apply(s setting) error {
	switch {
	case s.option.refusal != "":
		return fmt.Errorf("%s is refused: %s", s.name, s.option.refusal)
	case s.option.set == nil:
		p.ignore(s.name)
		return nil
	}
	// Charts pass "-m 8192" as one argument, which leaves a space before the value.
	if err := s.option.set(p, strings.TrimSpace(s.value)); err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}

func (p *parser) ignore(name string) {
	if !slices.Contains(p.ignored, name) {
		p.ignored = append(p.ignored, name)
	}
}

func (p *parser) notice(format string, args ...any) {
	p.Notices = append(p.Notices, fmt.Sprintf(format, args...))
}

func (p *parser) finish() error {
	p.applyArcusVariables()
	for _, step := range []func() error{
		p.applyEngineSettings, p.checkLimits, p.finishFlash, p.finishAuth, p.finishCluster, p.finishListeners, p.checkPublishable, p.finishGroup, p.finishTLS,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	c := &p.Config
	if c.Pprof && c.MetricsAddress == "" {
		return errors.New("--pprof needs --metrics, whose address serves the profiles")
	}
	if c.Dialect == Arcus && c.DetailDelimiter != ':' {
		return errors.New("-D is refused: in the Arcus dialect it would change what a prefix is, and Quiver's prefixes end at a colon")
	}
	if len(c.Cluster.Ensemble) > 0 && !p.bufferBytesGiven {
		// A value that is forwarded is received whole, and its buffer takes three times its size while it doubles.
		c.BufferBytes = max(c.BufferBytes, 4*int64(c.Limits.MaxItemBytes))
	}
	c.AllowShutdown = valueOr(p.allowShutdown, c.Dialect == Arcus)
	c.Process.PortFile = p.env["MEMCACHED_PORT_FILENAME"]
	p.noticeStrayWords()
	if len(p.ignored) > 0 {
		p.notice("these settings do not apply to Quiver and are ignored: %s", strings.Join(p.ignored, ", "))
	}
	return nil
}

func (p *parser) checkLimits() error {
	limits := p.Config.Limits
	if int64(limits.MaxItemBytes) > limits.MemoryBytes/2 {
		return fmt.Errorf("-I of %d bytes is more than half of -m, which is %d MiB", limits.MaxItemBytes, limits.MemoryBytes/mib)
	}
	if limits.StickyBytes > limits.MemoryBytes {
		return fmt.Errorf("-g of %d MiB is more than -m, which is %d MiB", limits.StickyBytes/mib, limits.MemoryBytes/mib)
	}
	return nil
}

func (p *parser) finishAuth() error {
	c := &p.Config
	c.TextAuth = c.AuthFile != ""
	if !c.SASL {
		return nil
	}
	switch saslFile := p.env["MEMCACHED_SASL_PWDB"]; {
	case saslFile == "" && c.AuthFile == "":
		return errors.New("-S needs a file of user:password lines, named by MEMCACHED_SASL_PWDB or -Y; Quiver cannot read a Cyrus SASL database")
	case c.AuthFile == "":
		c.AuthFile = saslFile
	case saslFile != "" && saslFile != c.AuthFile:
		return errors.New("-Y and MEMCACHED_SASL_PWDB name different files; one file serves every protocol")
	}
	return nil
}

func valueOr[T any](given *T, fallback T) T {
	if given == nil {
		return fallback
	}
	return *given
}
