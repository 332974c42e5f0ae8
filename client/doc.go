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
// # Ownership
//
// Arguments are copied, so the caller may reuse them as soon as a method
// returns, even if it was cancelled. Results belong to the caller.
package client
