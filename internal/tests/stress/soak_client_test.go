//go:build integration

package stress

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
)

// client is the only writer of the keys with its prefix, so it knows what each
// must hold, unless the cache has dropped it. A key that was dropped stays away.
type client struct {
	generator
	tally
	master, replica session
	prefix          string
	items           map[string]*item
	// dropped has the time at which each key was last found to be gone.
	dropped map[string]time.Time
}

func newClient(id int, master, replica string) *client {
	return &client{
		generator: generator{Rand: rand.New(rand.NewPCG(*seed, uint64(id))), maxCount: 300, mortal: true, tokens: map[string]string{}},
		master:    session{addr: master}, replica: session{addr: replica},
		prefix: "c" + strconv.Itoa(id), items: map[string]*item{}, dropped: map[string]time.Time{},
	}
}

// phases are the sizes that all clients go through together, twice in each half of the soak.
var phases = []struct{ valueBytes, elementBytes int }{{100, 20}, {300 << 10, 200}, {1500, 16000}, {40 << 10, 1000}, {5000, 60}}

func (c *client) run(ctx context.Context) error {
	defer c.master.hangUp()
	defer c.replica.hangUp()
	var actions []func() error
	for _, a := range []struct {
		weight int
		run    func() error
	}{
		{1500, c.single}, {100, c.storeMany}, {80, c.pipe}, {60, c.getMany}, {30, c.getTrees}, {30, c.mergeTrees},
		{140, c.share}, {40, c.hangUp}, {10, c.readReplica}, {4, c.scan}, {4, c.askStats}, {1, c.metadump}, {1, c.flushPrefix},
	} {
		for range a.weight {
			actions = append(actions, a.run)
		}
	}
	for start := time.Now(); ctx.Err() == nil; {
		phase := phases[int(time.Since(start)*time.Duration(4*len(phases)) / *duration)%len(phases)]
		c.valueBytes, c.elementBytes = phase.valueBytes, phase.elementBytes
		if err := pick(&c.generator, actions...)(); err != nil {
			return fmt.Errorf("client %s after %v: %w", c.prefix, time.Since(start).Round(time.Second), err)
		}
	}
	return nil
}

// key returns one of the client's keys of a kind. Low numbers are the popular ones.
func (c *client) key(kind byte) string {
	keys := 200
	if kind == plainKey {
		keys = 20000
	}
	return fmt.Sprintf("%s:%c%d", c.prefix, kind, c.IntN(1+c.IntN(1+c.IntN(keys))))
}

func (c *client) anyKey() string { return c.key(everyKind[c.IntN(len(everyKind))]) }

func (c *client) drop(key string) {
	if c.items[key] != nil {
		delete(c.items, key)
		c.dropped[key] = time.Now()
		c.Vanished++
	}
}

// judge takes a command's reply into the model, or says what is wrong with it.
func (c *client) judge(cmd command, got string) error {
	want, next := cmd.rule(c.items[cmd.key], got)
	if want != got {
		var ifDropped string
		if ifDropped, next = cmd.rule(nil, got); ifDropped != got {
			return mismatch(cmd.request, got, want)
		}
		c.drop(cmd.key)
	}
	if c.items[cmd.key] != nil {
		c.Hits++
	}
	if cas := casIn(got); cas != "" {
		c.tokens[cmd.key] = cas
	}
	c.items[cmd.key] = next
	c.Replies++
	c.Bytes += len(got)
	return nil
}

func (c *client) compare(request, got, want string) error {
	if got != want {
		return mismatch(request, got, want)
	}
	c.Replies++
	c.Bytes += len(got)
	return nil
}

func mismatch(request, got, want string) error {
	same := 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	from := max(same-60, 0)
	return fmt.Errorf("%.200q: the reply differs at byte %d:\n got %.200q\nwant %.200q", request, same, got[from:], want[from:])
}

func (c *client) single() error {
	cmd := c.command(c.anyKey())
	got, err := c.master.ask(cmd.request)
	if err != nil {
		return err
	}
	return c.judge(cmd, got)
}

// storeMany is what keeps the cache full: about 256 KiB of stores in one write.
func (c *client) storeMany() error {
	var request strings.Builder
	for i := 0; i < 300 && request.Len() < 256<<10; i++ {
		key, stored := c.key(plainKey), &item{flags: c.IntN(1000), value: c.text(c.valueBytes)}
		request.WriteString(lines("set %s %d %d %d noreply|%s|", key, stored.flags, c.exptime(), len(stored.value), stored.value))
		c.items[key] = stored
	}
	return c.expect(request.String(), "")
}

func (c *client) expect(request, want string) error {
	got, err := c.master.ask(request)
	if err != nil {
		return err
	}
	return c.compare(request, got, want)
}

func (c *client) pipe() error {
	key := c.key(pick[byte](&c.generator, listKey, setKey, mapKey, treeKey))
	commands := make([]command, 2+c.IntN(100))
	var request strings.Builder
	for i := range commands {
		text, r := c.insertion(key)
		if commands[i] = (command{key, text, r}); i < len(commands)-1 {
			text = strings.Replace(text, "\r\n", " pipe\r\n", 1)
		}
		request.WriteString(text)
	}
	got, err := c.master.ask(request.String())
	if err != nil {
		return err
	}
	replies := strings.SplitAfter(got, "\r\n")
	if len(replies) != len(commands)+3 || replies[0] != lines("RESPONSE %d|", len(commands)) || replies[len(commands)+1] != "END\r\n" {
		return fmt.Errorf("a pipe of %d commands on %s got %q", len(commands), key, got)
	}
	for i, cmd := range commands {
		if err := c.judge(cmd, replies[1+i]); err != nil {
			return err
		}
	}
	return nil
}

// share writes or reads a key that all clients use, so that values are replaced
// while they are being sent. A value's flags say where in letters it begins.
func (c *client) share() error {
	const keys = 8
	key := "shared:" + strconv.Itoa(c.IntN(keys))
	length := func(flags int) int { return 1 + flags%(1<<(4+flags%15)) }
	if flags := c.IntN(len(letters) / 2); c.oneIn(3) {
		return c.expect(lines("set %s %d 0 %d|%s|", key, flags, length(flags), letters[flags:][:length(flags)]), "STORED\r\n")
	}
	request := lines("get %s|", key)
	got, err := pick(&c.generator, &c.master, &c.replica).ask(request)
	if err != nil || got == "END\r\n" {
		return err
	}
	var flags int
	if _, err := fmt.Sscanf(got, "VALUE "+key+" %d", &flags); err != nil || flags >= len(letters)/2 {
		return mismatch(request, got, "a value")
	}
	c.SharedHits++
	return c.compare(request, got, (&item{flags: flags, value: letters[flags:][:length(flags)]}).hit(key)+"END\r\n")
}

// hangUp leaves between two commands, in the middle of a request, or in the middle of a reply.
func (c *client) hangUp() error {
	c.HangUps++
	defer c.master.hangUp()
	value := c.text(c.valueBytes)
	trees := c.keys(treeKey, 50)
	return c.master.send(&c.master.text, pick(&c.generator,
		"", "get "+c.prefix, "watch mutations\r\n", "snapshot dump\r\n", "lru_crawler metadump all\r\n",
		lines("set %s 0 0 %d|%s", c.key(plainKey), len(value)+1, value),
		lines("bop insert %s 1000 9 create 0 0 0|half", c.key(treeKey)),
		lines("sop exist %s 1 pipe|x|", c.key(setKey)),
		lines("mget 200000 1000|%s", letters[:100000]),
		lines("get %s|", strings.Join(c.keys(plainKey, 200), " ")),
		withKeys("bop smget %s 0..9999 2000 duplicate", trees),
	))
}

func (c *client) flushPrefix() error {
	if !c.oneIn(20) { // More often, and the cache would not stay full.
		return nil
	}
	request := lines("flush_prefix %s|", c.prefix)
	got, err := c.master.ask(request)
	if err == nil && got != "OK\r\n" && got != notFound {
		return mismatch(request, got, "OK")
	}
	for key := range c.items {
		c.drop(key)
	}
	return err
}

func (c *client) askStats() error {
	request := lines("stats %s|", pick(&c.generator, "", "items", "slabs", "settings", "prefixes", "conns", "hotkeys"))
	got, err := pick(&c.generator, &c.master, &c.replica).ask(request)
	if err == nil && (!strings.HasSuffix(got, "END\r\n") || strings.Contains(got, "ERROR")) {
		return mismatch(request, got, "a report")
	}
	return err
}
