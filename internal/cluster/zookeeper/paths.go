package zookeeper

import (
	"fmt"
	"strings"
	"time"
)

// A Root is the top of one layout. Its methods return absolute paths.
type Root string

// A client prefers Replicated if the service has a cache list there.
const (
	Plain      Root = "/arcus"
	Replicated Root = "/arcus_repl"
)

const maxServiceBytes = 128

// CacheList is the parent of the service's members; see [Member].
func (r Root) CacheList(service string) string { return string(r) + "/cache_list/" + service }

// ClientList is the parent of the service's clients; see [Client].
func (r Root) ClientList(service string) string { return string(r) + "/client_list/" + service }

// CloudStat is the parent of the znodes that announce a migration; see [ParseCloudStat].
func (r Root) CloudStat(service string) string { return string(r) + "/cloud_stat/" + service }

// AlterList is the parent of the members that are joining or leaving.
func (r Root) AlterList(service string) string { return r.CloudStat(service) + "/" + alterListName }

// Mapping is the znode whose only child names a server's service; see
// [ParseMapping]. The id is "ip:port", "hostname:port" or "ip".
func (r Root) Mapping(id string) string { return string(r) + "/cache_server_mapping/" + id }

// ServerLog is the parent of the daily logs of joins.
func (r Root) ServerLog() string { return string(r) + "/cache_server_log" }

// ServerLogDay is the parent of one day's log entries.
func (r Root) ServerLogDay(day time.Time) string {
	return r.ServerLog() + "/" + day.Format(time.DateOnly)
}

// ServerLogEntry is the path at which to create a sequential znode that records m's join.
func (r Root) ServerLogEntry(day time.Time, m Member) string {
	return r.ServerLogDay(day) + "/" + m.Name() + "-"
}

// Layout is the znode that says which member owns which keys. It is Quiver's own, and no client reads it.
func (r Root) Layout(service string) string { return string(r) + "/quiver_layout/" + service }

// Group is the znode through which a replication group's members agree. It is
// Quiver's own, and no client reads it.
func Group(service, group string) string {
	return string(Replicated) + "/quiver_groups/" + service + "/" + group
}

// Reservations is the parent of the znodes by which running nodes announce that they will
// restore a lost one; see [Reservation]. It is Quiver's own, and no client reads it.
func (r Root) Reservations() string { return string(r) + "/quiver_reservations" }

// Reservation begins the name of each sequential child of [Root.Reservations] that stands for a znode.
func Reservation(znode string) string { return strings.ReplaceAll(znode[1:], "/", "^") + "^" }

// ParseMapping returns the service that a child of [Root.Mapping] names.
func ParseMapping(child string) (service string) {
	service, _, _ = strings.Cut(child, "^")
	return service
}

// CheckService reports why service cannot be a service code, if it cannot.
func CheckService(service string) error {
	if len(service) > maxServiceBytes {
		return fmt.Errorf("the service code is longer than %d bytes", maxServiceBytes)
	}
	return checkName("service code", service, "/^")
}

// CheckGroup reports why group cannot name a replication group, if it cannot.
// One bad name in a cache list makes the Java client drop every node.
func CheckGroup(group string) error { return checkName("group name", group, "/^-") }

func checkName(what, name, reserved string) error {
	if name == "" || name == "." || name == ".." {
		return fmt.Errorf("%q is not a %s", name, what)
	}
	for _, c := range name {
		if !fitsZnode(c) || strings.ContainsRune(reserved, c) {
			return fmt.Errorf("%s %q must not contain %q", what, name, c)
		}
	}
	return nil
}

// fitsZnode excludes the space and what ZooKeeper refuses in a path.
func fitsZnode(c rune) bool {
	return c > ' ' && c < 0x7f || c > 0x9f && c < 0xd800 || c > 0xf8ff && c < 0xfff0
}
