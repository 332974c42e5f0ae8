package textconn

import (
	"regexp"
	"strconv"
	"strings"
)

// Stat is one line of a stats reply, without the word that labels it.
type Stat struct{ Name, Value string }

// Stats is a stats reply, in the server's order.
type Stats []Stat

// Stats asks for a group, or for the general figures. The reply of an action,
// such as "reset", is the one stat "result".
func (c *Conn) Stats(group ...string) (Stats, error) {
	for _, word := range group {
		if err := CheckWord("the group", word); err != nil {
			return nil, err
		}
	}
	var stats Stats
	line, err := c.Ask(strings.Join(append([]string{"stats"}, group...), " "))
	if line == "OK" || line == "RESET" {
		return Stats{{"result", line}}, nil
	}
	for ; err == nil && line != "END"; line, err = c.Line() {
		label, rest, _ := strings.Cut(line, " ")
		if label != "STAT" && label != "PREFIX" && label != "ITEM" {
			return nil, &ReplyError{Reply: line}
		}
		name, value, _ := strings.Cut(rest, " ")
		stats = append(stats, Stat{name, value})
	}
	return stats, err
}

// Get returns a stat's value, or nothing.
func (s Stats) Get(name string) string {
	for _, stat := range s {
		if stat.Name == name {
			return stat.Value
		}
	}
	return ""
}

// Number returns a stat's value, or 0 if it is missing or no number.
func (s Stats) Number(name string) float64 {
	if value := s.Get(name); IsNumber(value) {
		number, _ := strconv.ParseFloat(value, 64)
		return number
	}
	return 0
}

var decimal = regexp.MustCompile(`^-?(0|[1-9]\d{0,19})(\.\d+)?$`)

// IsNumber reports whether a word of a reply is a decimal number. The mode 0700 is not.
func IsNumber(word string) bool { return decimal.MatchString(word) }
