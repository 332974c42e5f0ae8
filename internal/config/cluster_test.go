package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestClusterSettings(t *testing.T) {
	for line, want := range map[string]string{
		"-z ' a, b:1,,[::1] '":                              "Ensemble:[a:2181 b:1 [::1]:2181] Timeout:30s",
		"--dialect arcus -z a -o 10":                        "Timeout:10s",
		"--dialect arcus -z a -o 9":                         "Timeout:30s",
		"-z a --zookeeper-timeout 2001":                     "2001 is ignored",
		"-z a --zookeeper-timeout 1500ms":                   "Timeout:1.5s",
		"--zookeeper-timeout 20":                            "(without -z)",
		"QUIVER_ZOOKEEPER=a QUIVER_SERVICE=s --shard-key":   "Service:s",
		"-z a --shard-key":                                  "ShardKey:true ListenOnPublished:true",
		"-z a -l b":                                         "ListenOnPublished:false",
		"ARCUS_CACHE_PUBLIC_IP=1.2.3.4 -z a":                "Advertise:1.2.3.4:0",
		"ARCUS_CACHE_PUBLIC_IP=x -za --advertise 1.2.3.5:6": "Advertise:1.2.3.5:6",
		"ARCUS_CACHE_HOSTNAME_OVERWRITE=h -z a":             "Hostname:h",
	} {
		command, err := parseLine(t, line)
		if err != nil {
			t.Errorf("%s: %v", line, err)
		} else if got := fmt.Sprintf("%+v %q", command.Config.Cluster, command.Notices); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

func TestAClusterHasBuffersForItsLargestValue(t *testing.T) {
	for line, want := range map[string]int64{
		"-z a":                 64 * mib,
		"-m 1024 -I 100m":      64 * mib,
		"-m 1024 -I 100m -z a": 400 * mib,
		"-m 1024 -I 100m -z a -o read_buf_mem_limit=64": 64 * mib,
	} {
		if command, err := parseLine(t, line); err != nil {
			t.Errorf("%s: %v", line, err)
		} else if got := command.Config.BufferBytes; got != want {
			t.Errorf("%s: got %d, want %d", line, got, want)
		}
	}
}

func TestBadClusterSettings(t *testing.T) {
	for line, want := range map[string]string{
		"-z ,":                           "needs a server",
		"-z a:2181/app":                  "without a path",
		"-z a:0":                         "host:port",
		"-z 'a b'":                       "host:port",
		"-z " + strings.Repeat("a,", 65): "at most 64",
		"-z a --zookeeper-timeout 5ms":   "from 100ms",
		"-z a --service a/b":             "must not contain",
		"-z a --service ''":              "not a service code",
		"-z a --advertise localhost":     "IPv4",
		"-z a --advertise ::1":           "IPv4",
		"-z a --advertise 0.0.0.0":       "IPv4",
		"-z a --advertise 1.2.3.4:0":     "IPv4",
		"ARCUS_CACHE_PUBLIC_IP=x -z a":   "ARCUS_CACHE_PUBLIC_IP",
		"--advertise 1.2.3.4":            "need -z",
		"-z a -s /s":                     "TCP port to publish",
		"-z a -p 0":                      "TCP port to publish",
	} {
		if _, err := parseLine(t, line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", line, err, want)
		}
	}
}

func FuzzEnsemble(f *testing.F) {
	f.Add("a, b:1,[::1]:2,::1")
	f.Fuzz(func(t *testing.T, list string) {
		servers, err := ParseEnsemble(list)
		if err != nil {
			return
		}
		shown := strings.Join(servers, ",")
		if again, err := ParseEnsemble(shown); err != nil || !slices.Equal(again, servers) || strings.ContainsAny(shown, " \r\n") {
			t.Errorf("%q is shown as %q, which reads as %q, %v", list, shown, again, err)
		}
	})
}
