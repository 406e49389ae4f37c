// Package sim is a seeded test of several operators at once, against the in-memory server and real PostgreSQL.
//
// An operator's goroutines, such as those of its parallel windows, stop before and after each request and each write.
// Once all have stopped, the seed may run other actions to their end or crash the operator, and then chooses which
// goroutine goes on. It may also spoil a request. A seed does not decide which of two goroutines gets a free place
// under the client's limit, so a replay may take several tries.
//
// No operator holds a lease: each runs any job at any time, as if every lease had been lost. Each has one of two
// definitions of the view, as in a rollout that is rolled back and forth, so the view is rebuilt while it is written.
package sim
