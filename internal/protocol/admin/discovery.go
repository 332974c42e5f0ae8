package admin

import (
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/quiver-cache/quiver/internal/cluster/zookeeper"
	"github.com/quiver-cache/quiver/internal/protocol"
	"github.com/quiver-cache/quiver/internal/protocol/text"
	"github.com/quiver-cache/quiver/internal/textconn"
)

// configGet answers ElastiCache's "config get cluster". Its clients take ERROR to mean a server without discovery.
func (a *Admin) configGet(c *text.Codec, args [][]byte) protocol.Step {
	if a.Cluster == nil || len(args) != 1 || string(args[0]) != "cluster" {
		return c.Reply(replyError)
	}
	version, members := a.Cluster.Listing()
	if len(members) == 0 {
		return c.Reply("SERVER_ERROR no member is listed\r\n")
	}
	c.Session().Cache.Charge(len(members))
	c.LongReply().String(discoveryReply(version, members))
	return protocol.Next
}

// discoveryReply sorts by host name, as ElastiCache does. The length counts the two inner lines, each with its bare LF.
func discoveryReply(version uint64, members []zookeeper.Member) string {
	var nodes [][]string
	for _, member := range members {
		ip, port, _ := net.SplitHostPort(member.Addr)
		host := member.Hostname
		if textconn.CheckWord("the host name", host) != nil || strings.Contains(host, "|") {
			host = ip
		}
		nodes = append(nodes, []string{host, ip, port})
	}
	slices.SortFunc(nodes, slices.Compare)
	var words []string
	for _, node := range nodes {
		words = append(words, strings.Join(node, "|"))
	}
	payload := fmt.Sprintf("%d\n%s\n", version, strings.Join(slices.Compact(words), " "))
	return fmt.Sprintf("CONFIG cluster 0 %d\r\n%s\r\n%s", len(payload), payload, replyEnd)
}
