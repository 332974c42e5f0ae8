package ctl

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rivo/uniseg"

	"github.com/quiver-cache/quiver/internal/textconn"
)

// script is a server's replies, and keeps what it has been sent.
type script struct {
	canned
	sent *strings.Builder
}

func (s script) Write(p []byte) (int, error) { return s.sent.Write(p) }

func scripted(replies ...string) (*textconn.Conn, *strings.Builder) {
	s := script{canned{reply: strings.NewReader(strings.Join(replies, "\r\n") + "\r\n")}, new(strings.Builder)}
	return textconn.New(s, time.Minute), s.sent
}

// statsReply spells the names and values of statsOf as a server does.
func statsReply(text string) (reply string) {
	for _, stat := range statsOf(text) {
		reply += fmt.Sprintf("STAT %s %s\r\n", stat.Name, stat.Value)
	}
	return reply + "END"
}

func TestHandOverInWords(t *testing.T) {
	for stats, want := range map[string]string{
		"": "-",
		"cluster_share 0.5 cluster_target_share 0.5":                                           "-",
		"cluster_share 0.5 cluster_target_share 0.25":                                          "waiting, target 25.0%",
		"cluster_share 0.5 cluster_target_share 0.25 handover_sending 1 handover_progress 0.4": "sending 40%, target 25.0%",
		"cluster_share 0 cluster_target_share 0.25 handover_receiving 1 handover_progress 7":   "receiving 100%, target 25.0%",
		"cluster_share 0 cluster_draining 1":                                                   "drained",
	} {
		if got := ownershipIn(statsOf(stats)).handOver(); got != want {
			t.Errorf("%s: got %q, want %q", stats, got, want)
		}
	}
}

func TestDrainFollowsTheNodeUntilItOwnsNothing(t *testing.T) {
	before, halfway := statsReply("cluster_share 0.4 handover_keys_out 5"), statsReply("cluster_share 0.4 cluster_draining 1 handover_sending 1 handover_progress 0.5")
	for name, test := range map[string]struct {
		replies                  []string
		output, progress, reason string
	}{
		"drained": {
			replies:  []string{before, "OK", before, halfway, halfway, statsReply("cluster_share 0 cluster_draining 1 handover_keys_out 12")},
			output:   `{"drained":"the server","keys_out":7}` + "\n",
			progress: "draining: 50% done; the node owns 40.0% of the ring\n",
		},
		"rejoined":   {replies: []string{before, "OK", halfway, before}, reason: "not draining"},
		"gone":       {replies: []string{before, "OK"}, reason: "may not have finished"},
		"refused":    {replies: []string{before, "SERVER_ERROR no other member"}, reason: "no other member"},
		"no cluster": {replies: []string{"END"}, reason: "in no cluster"},
	} {
		var output, progress strings.Builder
		c, _ := scripted(test.replies...)
		err := Drain{Out: Output{&output, true}, Progress: &progress, Timeout: time.Minute}.Run(t.Context(), c)
		if (err == nil) != (test.reason == "") || !strings.Contains(fmt.Sprint(err), test.reason) ||
			output.String() != test.output || err == nil && progress.String() != test.progress {
			t.Errorf("%s: %v, with %q and %q", name, err, output.String(), progress.String())
		}
	}
}

func TestFlushWorksWhereLocalIsUnknown(t *testing.T) {
	c, sent := scripted("ERROR", "OK")
	if err := (Flush{Node: true}).All(c, Output{Writer: new(strings.Builder)}); err != nil || sent.String() != "local\r\nflush_all 0\r\n" {
		t.Errorf("%v after %q", err, sent)
	}
	c, sent = scripted("END")
	if err := (Flush{Cluster: true}).All(c, Output{Writer: new(strings.Builder)}); err == nil || strings.Contains(sent.String(), "flush") {
		t.Errorf("outside a cluster: %v after %q", err, sent)
	}
}

func TestDiscover(t *testing.T) {
	for nodes, want := range map[string][]string{
		"a|10.0.0.1|11211 b|::1|1": {"10.0.0.1:11211", "[::1]:1"},
		"a|10.0.0.1":               nil,
		"a|/tmp/socket|1":          nil,
		"a|::1%/socket|1":          nil,
	} {
		c, _ := scripted("CONFIG cluster 0 9", "3\n"+nodes+"\n", "END")
		if got, err := discover(c); !slices.Equal(got, want) || (err == nil) != (want != nil) {
			t.Errorf("%s: %q and %v", nodes, got, err)
		}
	}
}

func TestRestoreNoticesAChangeOfOwners(t *testing.T) {
	const settled = "cluster_settled 1 cluster_share 0.5 "
	o := owner{before: statsOf(settled)}
	for after, want := range map[string]bool{
		settled + "cluster_layout 9": true, settled + "handover_keys_in 1": false, "cluster_settled 1 cluster_share 0.4": false, "cluster_share 0.5": false,
	} {
		if o.sameOwnership(statsOf(after)) != want {
			t.Errorf("%s: want %v", after, want)
		}
	}
}

func TestAClusterFrameFitsAnyTerminal(t *testing.T) {
	f := &clusterFrame{Service: "\x1b[2J", Note: "\a", Nodes: []nodeRow{
		{Address: "10.0.0.1:11211", Group: "화살통", nodeFigures: &nodeFigures{Role: "\x1b", HitRatio: new(0.5), Ring: &ownership{Sending: true}}},
		{Address: "10.0.0.2:11211", Error: "\x1b"},
		{Address: "10.0.0.3:11211", nodeFigures: new(nodeFigures)},
	}}
	for _, width := range []int{1, 20, 80, 200} {
		for height := range 10 {
			lines := f.lines(width, height)
			for _, l := range lines {
				requirePrintable(t, l.text)
				if uniseg.StringWidth(l.text) != width {
					t.Fatalf("%q is not %d wide", l.text, width)
				}
			}
			if len(lines) > height || height >= 7 && len(lines) != 7 {
				t.Fatalf("%d lines in %dx%d", len(lines), width, height)
			}
		}
	}
}
