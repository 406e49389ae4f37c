// Package e2e tests the built binary against real HAPI, PostgreSQL and Azurite.
//
// The tests that use HAPI share one server, so they run one at a time and each starts by emptying it. Those that need
// only PostgreSQL run in parallel, against the in-memory server that the contract suite holds to HAPI's behaviour.
package e2e
