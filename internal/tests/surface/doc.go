// Package surface has only tests. Some check the manual's links and paths. The others
// compare what users rely on (the API of
// package client, the commands' flags, the names of stats and metrics) with the files in
// testdata. A line there is a promise: one may be added, but none changed or
// removed. After an addition, run
//
//	go test ./internal/tests/surface -update
package surface
