package config

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestFlashSettings(t *testing.T) {
	// Bars part the arguments, since Loki's chart puts a flag and its value into one.
	for line, change := range map[string]func(*Flash){
		"-m 8192|--extended=modern,track_sizes,ext_path=/data/file:9G,ext_wbuf_size=16|-I 5m|-c 16384|-v|-u 11211": func(f *Flash) {
			f.Files = []FlashFile{{"/data/file", 9 * gib, true}}
		},
		"-m|6000|-I|2m|-o|ext_path=/disk/extstore:500G,ext_wbuf_size=32,ext_threads=10,ext_max_sleep=10000,slab_automove_freeratio=0.10,ext_recache_rate=0": func(f *Flash) {
			f.Files, f.RestoreRate = []FlashFile{{"/disk/extstore", 500 * gib, true}}, 0
		},
		"-m|70000|-f|2.0|-n|1024|-I|8m|-o|ext_page_size=256,ext_path=A:1700G,ext_path=B:1700G:compact,ext_item_age=10,hashpower=30": func(f *Flash) {
			f.Files, f.IdleSeconds = []FlashFile{{"A", 1700 * gib, true}, {"B", 1700 * gib, true}}, 10
		},
		"-o|ext_item_size=512,ext_max_frag=0.5,ext_item_age=4294967295,ext_drop_unread": func(f *Flash) { f.MinBytes, f.CompactPercent = 512, 50 },
		"--dialect|arcus|--flash|a:b:1GB|--flash|c:64|--flash-write-limit|2t": func(f *Flash) {
			f.Files, f.DailyBytes = []FlashFile{{"a:b", gib, false}, {"c", 64 * mib, false}}, 2*tib
		},
	} {
		command, err := Parse(strings.Split(line, "|"), nil)
		if err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		want := Default().Flash
		change(&want)
		if diff := cmp.Diff(want, command.Config.Flash); diff != "" {
			t.Errorf("%s (-want +got):\n%s", line, diff)
		}
	}
}
