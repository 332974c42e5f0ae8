// Package faults has only tests, which "make soak" runs. They put real processes and
// a real ZooKeeper through crashes, pauses and partitions under load, and check every
// reply against what has been acknowledged.
//
// TestFaults does that to a replication group, which must lose nothing. TestRing does
// it to a cluster while its members come and go: a key may then be lost, but never be
// old. TestGracefulRing has members come and go without faults, when none may be lost.
package faults
