// Package server starts cache servers as child processes, and reads their use
// of CPU and memory from the kernel.
package server

import (
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kballard/go-shellquote"
)

// A Command is a server's name and command line.
type Command struct {
	Name, Line string
	words      []string
}

// Settings are what a measurement asks of a server.
type Settings struct {
	Threads, MiB, Connections int
	CPUs                      CPUs
	// Address is from FreeAddress, for a caller that must know it beforehand.
	Address netip.AddrPort
}

var (
	namePrefix     = regexp.MustCompile(`^\s*([\pL\pN][\pL\pN_.+-]*)=`)
	placeholder    = regexp.MustCompile(`\{[a-z]+\}`)
	placeholders   = []string{"{host}", "{port}", "{threads}", "{memory}", "{connections}"}
	memcachedFlags = strings.Fields("-l {host} -p {port} -U 0 -t {threads} -m {memory} -c {connections}")
)

const host = "127.0.0.1"

// ParseCommands reads arguments of the form "[name=]program [flags]", and makes their names distinct.
func ParseCommands(args []string) ([]Command, error) {
	commands, taken := make([]Command, len(args)), map[string]bool{}
	for i, arg := range args {
		c, err := parseCommand(arg)
		if err != nil {
			return nil, fmt.Errorf("server %q: %w", arg, err)
		}
		for base, n := c.Name, 2; taken[c.Name]; n++ {
			c.Name = fmt.Sprintf("%s-%d", base, n)
		}
		commands[i], taken[c.Name] = c, true
	}
	return commands, nil
}

func parseCommand(arg string) (c Command, err error) {
	if match := namePrefix.FindStringSubmatch(arg); match != nil {
		c.Name, arg = match[1], arg[len(match[0]):]
	}
	c.Line = strings.TrimSpace(arg)
	if c.words, err = shellquote.Split(c.Line); err != nil {
		return c, err
	}
	if len(c.words) == 0 {
		return c, errors.New("no program given")
	}
	if c.Name == "" {
		c.Name = filepath.Base(c.words[0])
	}
	found := placeholder.FindAllString(c.Line, -1)
	for _, p := range found {
		if !slices.Contains(placeholders, p) {
			return c, fmt.Errorf("unknown placeholder %s: choose from %s", p, strings.Join(placeholders, " "))
		}
	}
	if len(found) == 0 {
		c.words = append(c.words, memcachedFlags...)
	} else if !slices.Contains(found, "{port}") {
		return c, errors.New("a command line with placeholders needs {port}")
	}
	_, err = exec.LookPath(c.words[0])
	return c, err
}

// Program returns a command of exactly these words.
func Program(name string, words ...string) Command {
	return Command{Name: name, Line: shellquote.Join(words...), words: words}
}

// With returns the command with more words at its end.
func (c Command) With(words ...string) Command {
	c.words = slices.Concat(c.words, words)
	return c
}

// Require returns an error unless the command line can pass on a setting.
func (c Command) Require(placeholder string) error {
	if !strings.Contains(strings.Join(c.words, " "), placeholder) {
		return fmt.Errorf("%s: this measurement needs %s in the command line", c.Name, placeholder)
	}
	return nil
}

func (c Command) expand(port int, s Settings) []string {
	// Servers count their own descriptors against the limit on connections.
	limit := max(1024, s.Connections+256+8*s.Threads)
	replacer := strings.NewReplacer("{host}", host, "{port}", strconv.Itoa(port), "{threads}", strconv.Itoa(s.Threads),
		"{memory}", strconv.Itoa(s.MiB), "{connections}", strconv.Itoa(limit))
	words := make([]string, len(c.words))
	for i, word := range c.words {
		words[i] = replacer.Replace(word)
	}
	return words
}
