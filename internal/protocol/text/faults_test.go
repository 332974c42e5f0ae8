package text

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/engine/simple"
	"github.com/quiver-cache/quiver/internal/cache"
	"github.com/quiver-cache/quiver/internal/config"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/security/auth"
)

// dataCommands has every form of line that announces data. A word in capitals is
// an argument, and a part in brackets is optional.
var dataCommands = []string{
	"set KEY FLAGS EXPTIME BYTES [noreply]",
	"add KEY FLAGS EXPTIME BYTES [noreply]",
	"replace KEY FLAGS EXPTIME BYTES [noreply]",
	"append KEY FLAGS EXPTIME BYTES [noreply]",
	"prepend KEY FLAGS EXPTIME BYTES [noreply]",
	"cas KEY FLAGS EXPTIME BYTES UINT64 [noreply]",
	"ms KEY BYTES [MA] [TOKEN] [k] [OPAQUE]",
	"mget BYTES NAMES",
	"mgets BYTES NAMES",
	"lop insert KEY INT32 BYTES [MAKE] [END]",
	"sop insert KEY BYTES [MAKE] [END]",
	"sop delete KEY BYTES [drop] [END]",
	"sop exist KEY BYTES [pipe]",
	"mop insert KEY FIELD BYTES [MAKE] [END]",
	"mop upsert KEY FIELD BYTES [MAKE] [END]",
	"mop update KEY FIELD BYTES [END]",
	"mop delete KEY BYTES NAMES [drop] [END]",
	"mop get KEY BYTES NAMES [delete]",
	"bop insert KEY BKEY [HEX] BYTES [MAKE] [END]",
	"bop insert KEY BKEY [HEX] BYTES [MAKE] getrim",
	"bop upsert KEY BKEY [HEX] BYTES [MAKE] [END]",
	"bop update KEY BKEY [HEX] BYTES [END]",
	"bop update KEY BKEY AT | HEX BYTES [END]",
	"bop mget BYTES NAMES RANGE [FILTER] [UINT32] COUNT",
	"bop smget BYTES NAMES RANGE [FILTER] [UINT32] COUNT [unique]",
}

// argument has values within the limits, which may name further arguments, and beyond them.
type argument struct{ within, beyond []string }

func arguments(dialect *protocol.Dialect) map[string]argument {
	const over32, over64 = "4294967296", "18446744073709551616"
	longHex, endless := "0x"+strings.Repeat("AB", 32), strings.Repeat("9", 100)
	exptimes := []string{"9223372036854775808", "-" + endless, "60.0", "1e+06", "-1.5E3", "60s", "+-5"}
	if !dialect.WideNumbers {
		exptimes = append(exptimes, over32, "1900000000000")
	}
	return map[string]argument{
		"KEY":     {[]string{"k", "l", "s", "m", "b", "absent"}, []string{strings.Repeat("k", dialect.MaxKeyBytes+1)}},
		"FIELD":   {[]string{"f", strings.Repeat("f", 250)}, []string{strings.Repeat("f", 251), strings.Repeat("f", 999)}},
		"FLAGS":   {[]string{"0", "+1", "4294967295"}, []string{over32, "-1", endless, "1.0"}},
		"EXPTIME": {[]string{"0", "60", "+60", "-5"}, exptimes},
		"INT32":   {[]string{"0", "-1"}, []string{"2147483648", "-2147483649", over64, "0.0"}},
		"UINT32":  {[]string{"0", "1"}, []string{over32, "-1", over64}},
		"UINT64":  {[]string{"1", "18446744073709551615"}, []string{over64, "-1"}},
		"COUNT":   {[]string{"1", "50"}, []string{"0", "2001", over32, "-1"}},
		"NAMES":   {[]string{"1"}, []string{"50001", over32, over64, "-1"}},
		"AT":      {[]string{"0", "30"}, []string{"31", over32, "-1"}},
		"HEX":     {[]string{"0x01"}, []string{longHex, "0x"}},
		"BKEY":    {[]string{"3", "0x0A"}, []string{longHex, "0x", over64, "-1", "0x1", "0xZZ", "1.5"}},
		"RANGE":   {[]string{"0..9", "0x00..0xFF"}, []string{"0..0xFF", "0x0..0xF", "0.." + over64, "-1..9", longHex + "..0x00", "0x00.." + longHex}},
		"VALUES":  {[]string{"0x01", "0x01,0x02"}, []string{"0x01" + strings.Repeat(",0x01", maxFilterValues), "0x01," + longHex, longHex}},
		"OPAQUE":  {[]string{"Oabc"}, []string{"O" + strings.Repeat("o", maxOpaqueBytes+1)}},
		"TOKEN":   {[]string{"T60", "F1", "N0"}, []string{"T" + over64, "N" + over64, "F" + over32, "C" + over64, "E" + over64}},
		"FILTER":  {within: []string{"AT EQ VALUES", "AT & HEX NE VALUES"}},
		"MAKE":    {within: []string{"create FLAGS", "create FLAGS EXPTIME", "create FLAGS EXPTIME INT32 [error] [unreadable]"}},
		"END":     {within: []string{"noreply", "pipe"}},
	}
}

// lineMaker makes random lines from the forms.
type lineMaker struct {
	*rand.Rand
	arguments map[string]argument
}

func (m lineMaker) pick(from []string) string { return from[m.IntN(len(from))] }

// shape decides the optional parts of a form, down to arguments that have a limit.
func (m lineMaker) shape(form string) (words []string) {
	for word := range strings.FieldsSeq(form) {
		if word[0] == '[' && m.IntN(2) == 0 {
			continue
		}
		word = strings.Trim(word, "[]")
		if a, ok := m.arguments[word]; ok && a.beyond == nil {
			words = append(words, m.shape(m.pick(a.within))...)
		} else {
			words = append(words, word)
		}
	}
	return words
}

// line fills in a form. So many of its arguments, if it has them, are beyond their limits.
func (m lineMaker) line(form string, size, beyond int) string {
	words := m.shape(form)
	for _, i := range m.Perm(len(words)) {
		switch a, ok := m.arguments[words[i]]; {
		case words[i] == "BYTES":
			words[i] = strconv.Itoa(size)
		case ok && beyond > 0:
			words[i] = m.pick(a.beyond)
			beyond--
		case ok:
			words[i] = m.pick(a.within)
		}
	}
	return strings.Join(words, " ")
}

// situations are the states in which a line may find a connection.
var situations = []struct {
	name  string
	enter func(r *rig)
	// silent says that a refusal may go unanswered, and closes that it may end the connection.
	silent, closes bool
}{
	{name: "usual", enter: func(*rig) {}},
	{name: "read-only", enter: func(r *rig) { r.cache.Role = auth.ReadOnly }},
	{name: "no master", closes: true, enter: func(r *rig) { r.items.SetGate(cache.ClosedGate) }},
	{name: "replica", closes: true, enter: func(r *rig) {
		r.items.SetGate(&cache.Gate{Verdict: cache.Moved, Refusal: "REPL_SLAVE\r\n"})
	}},
	{name: "open pipe", enter: func(r *rig) { r.feed(wireForm("lop delete absent 0 pipe|")) }},
	{name: "failed pipe", silent: true, enter: func(r *rig) { r.feed(wireForm("lop delete l x pipe|")) }},
	{name: "full pipe", enter: func(r *rig) { r.feed(wireForm(strings.Repeat("lop delete absent 0 pipe|", maxPipeCommands-1))) }},
	{name: "overflowed pipe", silent: true, enter: func(r *rig) {
		r.feed(wireForm(strings.Repeat("lop delete absent 0 pipe|", maxPipeCommands)))
	}},
}

// If any line of the data runs, its reply MN shows. If too much is skipped, the probe is not answered.
func TestDataNeverRunsAsACommand(t *testing.T) {
	const probe, answer = "get canary|", "VALUE canary 0 1|c|END|"
	for seed := range uint64(2 * len(dataCommands) * len(situations) * 12) {
		n := int(seed)
		dialect := []config.Dialect{config.Memcached, config.Arcus}[n%2]
		form, situation := dataCommands[n/2%len(dataCommands)], situations[n/2/len(dataCommands)%len(situations)]
		m := lineMaker{rand.New(rand.NewPCG(seed, 0)), arguments(protocol.DialectOf(dialect))}
		// The longer ones exceed the limits of a name, and of an element.
		data := wireForm(strings.Repeat("mn|", []int{0, 0, 1, 100, 5000}[m.IntN(5)]) + "mn")
		beyond := []int{0, 1, 1, 1, 2, 99}[m.IntN(6)]
		line := m.line(form, len(data), beyond)

		r := newRig(t, dialect, simple.New)
		r.feed(wireForm(fuzzSetup + "set canary 0 0 1|c|"))
		situation.enter(r)
		r.output = nil
		r.feed([]byte(line + crlf))
		for piece := range slices.Chunk(slices.Concat(data, wireForm("|"+probe)), 1+m.IntN(2*len(data))) {
			r.feed(piece)
		}
		output := string(r.output)
		hidden := situation.silent || strings.HasSuffix(line, " noreply")
		var fault string
		switch {
		case strings.Contains(output, "MN\r\n"):
			fault = "the data ran"
		case !strings.HasSuffix(output, string(wireForm(answer))) && (!r.closed || !situation.closes):
			fault = "the connection is out of step"
		case beyond > 0 && !hidden && !strings.Contains(output, "CLIENT_ERROR"):
			fault = "the line was not refused"
		case beyond == 0 && strings.Contains(output, replyBadFormat):
			fault = "a good line was called bad"
		}
		if fault != "" {
			t.Fatalf("seed %d, %s, %s: %s\n%.400q\n%.400q", seed, r.dialect.Name, situation.name, fault, line, output)
		}
		r.close()
	}
}

// Such a key moves the other words, so the length cannot be trusted.
func TestAnEmptyKeyOrOneWithASpaceDoesNotLetTheDataRun(t *testing.T) {
	const data = "mn|mn|mn"
	for _, dialect := range []config.Dialect{config.Memcached, config.Arcus} {
		for _, form := range dataCommands {
			// The transcripts have the connection go on after Arcus's collection commands.
			if dialect == config.Arcus && strings.Contains(form, "op ") {
				continue
			}
			for seed := range uint64(40) {
				r := newRig(t, dialect, simple.New)
				m := lineMaker{rand.New(rand.NewPCG(seed, 0)), arguments(r.dialect)}
				keys := []string{"a b", "a b c", "a b c d e f g h i j k", "a" + strings.Repeat(" b", 25)}
				if !strings.Contains(form, "op ") { // A number may make another line of a collection command, which is well formed.
					keys = append(keys, "a 1", "a 1 2", "empty")
				}
				spaced := strings.Replace(form, "KEY", m.pick(keys), 1)
				if spaced == form {
					continue
				}
				line := strings.Replace(m.line(spaced, len(wireForm(data)), 0), "empty", "", 1)
				r.feed(slices.Concat([]byte(line), wireForm("|"+data+"|")))
				output := string(r.output)
				if strings.Contains(output, "MN\r\n") || !strings.Contains(output, "ERROR") && !strings.HasSuffix(line, " noreply") {
					t.Errorf("%s: %.100q got %q", r.dialect.Name, line, output)
				}
				r.close()
			}
		}
	}
}

func TestEveryCommandWithDataHasAForm(t *testing.T) {
	announces := regexp.MustCompile(`<(bytes|lenkeys|lenfields)>`)
	found := 0
	for _, v := range allVerbs() {
		for usage := range strings.Lines(v.Usage) {
			if !announces.MatchString(usage) {
				continue
			}
			found++
			name := v.Name + " "
			if v.pipes {
				name += strings.Fields(usage)[0] + " "
			}
			if !slices.ContainsFunc(dataCommands, func(form string) bool { return strings.HasPrefix(form, name) }) {
				t.Errorf("dataCommands lacks %s", name)
			}
		}
	}
	if found == 0 {
		t.Error("no usage announces data")
	}
}

func TestALengthBeyondTheLimitIsSkippedToo(t *testing.T) {
	for _, form := range dataCommands {
		for dialect, sizes := range map[config.Dialect][]int{config.Memcached: {1<<31 - 2, 1<<32 - 1}, config.Arcus: {1 << 31, 1 << 40}} {
			for _, size := range sizes {
				r := newRig(t, dialect, simple.New)
				line := lineMaker{rand.New(rand.NewPCG(1, 0)), arguments(r.dialect)}.line(form, size, 0)
				r.feed([]byte(line + crlf))
				if r.session.Skip != int64(size+len(crlf)) {
					t.Errorf("%s: %q skips %d bytes", r.dialect.Name, line, r.session.Skip)
				}
				r.close()
			}
		}
	}
}
