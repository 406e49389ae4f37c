// Package sim is a seeded test of several operators at once, against the in-memory server and real PostgreSQL.
//
// Nothing in a schedule runs in parallel. Instead, before and after each request and each write of one operator, the
// seed may run other actions to their end, spoil the request, or crash the operator. So a seed replays its schedule.
// No operator holds a lease: each runs any job at any time, as if every lease had been lost.
package sim
