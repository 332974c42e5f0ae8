package zookeeper

import (
	"strings"
	"testing"
	"time"
)

func TestPathsAndNamesAreThoseOfArcus(t *testing.T) {
	day := time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC)
	m := Member{Addr: "127.0.0.1:11211", Hostname: "h"}
	client := Client{"a/b", "127.0.0.1", 2, "go", "1.0", day, 42}
	for _, tc := range [][2]string{
		{Plain.CacheList("s"), "/arcus/cache_list/s"},
		{Replicated.ClientList("s"), "/arcus_repl/client_list/s"},
		{Plain.AlterList("s"), "/arcus/cloud_stat/s/alter_list"},
		{Plain.Mapping(m.Addr), "/arcus/cache_server_mapping/127.0.0.1:11211"},
		{Plain.ServerLogEntry(day, m), "/arcus/cache_server_log/2026-03-04/127.0.0.1:11211-h-"},
		{ParseMapping("s^g0^x"), "s"},
		{client.Name(), "a-b_127.0.0.1_2_go_1.0_20260304050607_42"},
	} {
		if tc[0] != tc[1] {
			t.Errorf("got %q, want %q", tc[0], tc[1])
		}
	}
}

func TestParseMember(t *testing.T) {
	for _, tc := range []struct {
		root Root
		name string
		want Member
		ring string
	}{
		{Plain, "127.0.0.1:1-a-b", Member{Addr: "127.0.0.1:1", Hostname: "a-b"}, "127.0.0.1:1"},
		{Plain, "127.0.0.1:1", Member{Addr: "127.0.0.1:1"}, "127.0.0.1:1"},
		{Replicated, "g^S^127.0.0.1:1-h", Member{"g", Slave, "127.0.0.1:1", "h"}, "g"},
		{root: Plain, name: "g^M^127.0.0.1:1-h"},
		{root: Plain, name: "127.0.0.1-h"},
		{root: Plain, name: ":1-h"},
		{root: Plain, name: "127.0.0.1:65536-h"},
		{root: Replicated, name: "127.0.0.1:1-h"},
		{root: Replicated, name: "g-1^M^127.0.0.1:1-h"},
		{root: Replicated, name: "g^X^127.0.0.1:1-h"},
	} {
		got, err := tc.root.ParseMember(tc.name)
		if got != tc.want || (err == nil) != (tc.ring != "") || got.RingName() != tc.ring {
			t.Errorf("%s %q: got %+v, %v", tc.root, tc.name, got, err)
		}
	}
}

func FuzzParsedMemberSurvivesFormatting(f *testing.F) {
	f.Add("g^M^127.0.0.1:1-h")
	f.Add("127.0.0.1:1-h-i")
	f.Fuzz(func(t *testing.T, name string) {
		for _, root := range []Root{Plain, Replicated} {
			if m, err := root.ParseMember(name); err == nil {
				if again, err := root.ParseMember(m.Name()); again != m {
					t.Errorf("%+v became %+v, %v", m, again, err)
				}
			}
		}
	})
}

func TestChecks(t *testing.T) {
	for _, bad := range []string{"", "..", "a/b", "a^b", "a b", "a\n", "\xff"} {
		if CheckService(bad) == nil || CheckGroup(bad) == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
	if CheckGroup("g-1") == nil || CheckService(strings.Repeat("s", 129)) == nil {
		t.Error("a dash in a group, or a long service code, was accepted")
	}
	if CheckService("my-service") != nil || CheckGroup("shard.4") != nil {
		t.Error("a good name was refused")
	}
}

func TestCloudStatNeedsAllThreeChildren(t *testing.T) {
	want := Migration{Leave, Prepared}
	children := want.Children()
	if got, ok := ParseCloudStat(children); !ok || got != want {
		t.Errorf("got %v, %v", got, ok)
	}
	for i := range children {
		if got, ok := ParseCloudStat([]string{children[i], children[(i+1)%3]}); ok {
			t.Errorf("two children announced %v", got)
		}
	}
}
