// Package client talks to Quiver, Arcus and memcached servers: one, a fixed
// list, or a cluster whose members ZooKeeper lists.
//
// A [Client] is safe for concurrent use, and a program needs only one. It
// places keys on the Arcus ketama ring and multiplexes all calls over a few
// connections to each node. Methods whose names begin Lop, Sop, Mop and Bop work
// on lists, sets, maps and b+trees, and a [Pipeline] sends many of them at once.
// [Client.GetOrLoad] fills a missing key once for all processes, and
// [Client.Update] changes a value without losing other clients' changes.
//
// # Errors
//
// A server's ordinary answers are errors such as [ErrNotFound], for errors.Is.
// When a call gets no answer, its error matches exactly one of [ErrNotExecuted]
// and [ErrOutcomeUnknown], as well as its cause. The client resends a write only
// if it knows that no server executed it.
//
// A command is tried at most 40 times, over about 3 s, and never past its context.
// Attempts that wait for a failover do not count. Cancelling a call leaves the
// connection up: a command that is still queued is never sent.
//
// # Servers
//
// The client learns what each server can do when it connects, and returns
// [ErrNotSupported] for the rest.
//
//   - memcached lacks collections, attributes, IncrOrCreate and FlushPrefix. Update needs
//     memcached 1.6, and GetOrLoad and Invalidate need 1.6.27.
//   - Arcus, from 1.11 on, lacks only GetAndTouch, GetOrLoad and Invalidate.
//   - [Sticky], and keys of 251 to 16,000 bytes, need Arcus or Quiver's Arcus dialect.
//   - GetOrLoad and Update need CAS values, which the server's -C turns off.
//
// A negative TTL has already passed. One over 30 days is sent as a date by the
// client's clock, no later than January 2038.
//
// The connections are netpoll's. It writes a line to standard error when a peer resets
// a connection that has unread replies; netpoll.Configure can send that elsewhere.
//
// # Clusters
//
// The client reads /arcus_repl/cache_list/SERVICE if that exists, or else
// /arcus/cache_list/SERVICE, and enters the client_list beside it. It passes over a
// name that does not parse, and dials only nodes that are listed. [New] waits up to 2 s
// for every group to show a master. A group that shows none, or two, keeps its last
// valid shape.
//
// A node is down once a connection to it fails, or it stays silent for [Config.Timeout]
// while a reply is due. Later calls fail at once with [ErrUnavailable], while one
// goroutine redials after pauses that grow from 20 ms to 1 s.
//
// Writes, takes, GetAndTouch, GetOrLoad, Update and pipelines go to a group's master.
// After a change of master the client resends reads, and the writes that were not sent
// or were refused with SWITCHOVER, REPL_SLAVE or "no master is taking writes". A write
// with no answer is [ErrOutcomeUnknown]. So is one with any other SERVER_ERROR, except
// for lack of memory or a value too large. Calls do not wait for a failover if no other
// member is listed and up.
//
// The client follows the NOT_MY_KEY of Arcus's migrating edition, with its cloud_stat
// and alter_list. That is tested against scripted servers only. Arcus 1.15 may run the
// rest of a failed pipe after a MopDelete, and those commands are then [OutcomeUnknown].
//
// # Sharing values with the Java client
//
// The rings agree if [Config.Servers] has IP addresses. The Java client's default
// transcoder reads an item's flags like this:
//
//	0            a String, in UTF-8
//	0x800        a byte[]
//	0x100-0x700  a boolean, number or date, in its own binary form
//	bit 0x1      a serialized Java object
//	bit 0x2      gzipped, as are its key-value items over 16,384 bytes
//
// # Ownership
//
// Arguments are copied, so the caller may reuse them as soon as a method
// returns, even if it was cancelled. Results belong to the caller.
package client
