// Package faults has only a test, which "make soak" runs. It puts a replication
// group of three processes and a ZooKeeper ensemble of three through crashes,
// pauses and partitions under load, and checks every reply against what has been
// acknowledged.
package faults
