// Package clients holds tests that drive the built server with the clients and
// tools that memcached's users have. They carry the integration tag.
package clients
