// Package e2e holds the tests that drive a whole server through real sockets.
package e2e
