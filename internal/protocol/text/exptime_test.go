package text

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quiver-cache/quiver/engine"
	"github.com/quiver-cache/quiver/engine/simple"
	"github.com/quiver-cache/quiver/internal/config"
)

func TestEveryCommandReadsAnExptimeAlike(t *testing.T) {
	const gone, refused, last = "gone", "refused", "4294967294"
	for _, c := range []struct{ exptime, memcached, arcus string }{
		{"-2", gone, gone},
		{"2147483648", "2147483648", "2147483648"},
		{"3221225471", "3221225471", "3221225471"},
		{"3221225472", gone, "3221225472"},
		{"4294967295", gone, last},
		{"4294967297", refused, last},
		{"9223372036854775807", refused, last},
		{"9223372036854775808", refused, refused},
	} {
		for _, command := range []string{
			"set k 0 %s 1|v|", "replace k 0 %s 1|v|", "ms k 1 T%s|v|", "touch k %s|", "gat %s k|", "mg k T%s|", "setattr k expiretime=%s|",
			"delete k|incr k 1 0 %s 0|", "delete k|lop create k 0 %s 0|", "delete k|ms k 1 MA N%s|v|",
		} {
			for dialect, want := range map[config.Dialect]string{config.Memcached: c.memcached, config.Arcus: c.arcus} {
				r := newRig(t, dialect, simple.New)
				r.feed(wireForm("set k 0 0 1|v|" + fmt.Sprintf(command, c.exptime)))
				var attrs engine.Attributes
				got := gone
				if strings.Contains(string(r.output), "ERROR") {
					got = refused
				} else if r.engine.NewHandle().Attributes([]byte("k"), &attrs) == engine.OK {
					got = fmt.Sprint(attrs.Expiry)
				}
				if got != want {
					t.Errorf("%s: %q with %s: got %s, want %s", r.dialect.Name, command, c.exptime, got, want)
				}
				r.close()
			}
		}
	}
}
