// Package stress holds the tests that judge a server under concurrent clients:
// the check of linearizability, and the soak that "make soak" runs. Both compare
// whole replies with one sequential model, which shares no code with the server.
package stress
