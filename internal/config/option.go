package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30
	tib = 1 << 40
)

// option is a row of a table: a flag, an -o option or an Arcus engine setting.
// It is honoured if it has set or action, refused if it has refusal, and
// otherwise accepted with a notice.
type option struct {
	// name may end in * to stand for every name that begins so.
	name string
	// letter is a flag's short form, in the dialect onlyIn if that is set.
	letter string
	onlyIn *Dialect
	// arg names the value; it is empty for a switch.
	arg  string
	help string
	// merges keeps the flag's variable in force beside the command line.
	merges bool

	set     setter
	action  Action
	refusal string
}

type setter func(p *parser, value string) error

func find(table []*option, name string) *option {
	for _, o := range table {
		stem, isFamily := strings.CutSuffix(o.name, "*")
		if o.name == name || isFamily && strings.HasPrefix(name, stem) {
			return o
		}
	}
	return nil
}

func (o *option) letterIn(dialect Dialect) string {
	if valueOr(o.onlyIn, dialect) != dialect {
		return ""
	}
	return o.letter
}

func (o *option) labelIn(dialect Dialect) string {
	if letter := o.letterIn(dialect); letter != "" {
		return "-" + letter + "/--" + o.name
	}
	return "--" + o.name
}

// variable returns the name of a flag's environment variable, if it has one.
func (o *option) variable() string {
	if o.action != Serve {
		return ""
	}
	return envPrefix + strings.ToUpper(strings.ReplaceAll(o.name, "-", "_"))
}

// into makes a setter from a way to read a value and a place to put it.
func into[T any](read func(string) (T, error), store func(p *parser, value T)) setter {
	return func(p *parser, text string) error {
		value, err := read(text)
		if err == nil {
			store(p, value)
		}
		return err
	}
}

func boolean(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "on", "yes", "1":
		return true, nil
	case "false", "off", "no", "0":
		return false, nil
	}
	return false, fmt.Errorf("want true or false, not %q", text)
}

func nonEmpty(text string) (string, error) {
	if text == "" {
		return "", errors.New("needs a value")
	}
	return text, nil
}

func between(least, most int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("want a whole number from %d to %d, not %q", least, most, text)
		}
		return n, nil
	}
}

// percent reads a whole number, with or without a percent sign.
func percent(most int) func(string) (int, error) {
	return func(text string) (int, error) { return between(0, most)(strings.TrimSuffix(text, "%")) }
}

var units = map[string]int64{"k": kib, "m": mib, "g": gib, "t": tib}

// size reads a number of bytes, such as 5m or 16KB. A plain number counts in plainUnit.
func size(plainUnit, least, most int64) func(string) (int64, error) {
	return func(text string) (int64, error) {
		digits := strings.TrimRight(strings.ToLower(text), "kmgtib")
		unit := plainUnit
		if suffix := strings.ToLower(text)[len(digits):]; suffix != "" {
			unit = units[strings.TrimSuffix(strings.TrimSuffix(suffix, "b"), "i")]
		}
		n, err := strconv.ParseInt(strings.TrimSpace(digits), 10, 64)
		if err != nil || unit == 0 || n < 0 || n > most/unit || n*unit < least {
			plain := "bytes"
			if plainUnit == mib {
				plain = "MiB"
			}
			return 0, fmt.Errorf("want a size from %s to %s (a plain number is in %s), not %q", formatSize(least), formatSize(most), plain, text)
		}
		return n * unit, nil
	}
}

// count reads a number that may have a size's suffix, so 100k is 102400.
func count(least, most int64) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := size(1, least, most)(text)
		if err != nil {
			return 0, fmt.Errorf("want a whole number from %d to %d (k is 1024), not %q", least, most, text)
		}
		return int(n), nil
	}
}

func formatSize(bytes int64) string {
	for _, suffix := range []string{"t", "g", "m", "k"} {
		if unit := units[suffix]; bytes > 0 && bytes%unit == 0 {
			return fmt.Sprint(bytes/unit, suffix)
		}
	}
	return fmt.Sprint(bytes)
}

func oneOf[T any](choices map[string]T) func(string) (T, error) {
	return func(text string) (T, error) {
		value, ok := choices[text]
		if !ok {
			return value, fmt.Errorf("want one of %s, not %q", strings.Join(slices.Sorted(maps.Keys(choices)), ", "), text)
		}
		return value, nil
	}
}
