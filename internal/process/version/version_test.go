package version

import (
	"runtime/debug"
	"testing"
)

func TestLinkerFlagOutranksBuildInfo(t *testing.T) {
	for _, c := range []struct{ release, module, want string }{
		{"v1.2.3", "v0.1.0", "1.2.3"},
		{"", "v0.1.0", "0.1.0"},
		{"", "(devel)", "devel"},
		{"", "", "devel"},
	} {
		if got := choose(c.release, &debug.BuildInfo{Main: debug.Module{Version: c.module}}); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
