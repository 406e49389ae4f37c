// Package reconcile makes the server's Subscriptions match their declarations, and watches everyone else's.
//
// A pass observes, applies each diff, and observes again until nothing is left to do, so every write is read back.
// It is safe with any number of operators at once: creates are conditional, and edits and deletes name a version.
// Criteria are tried as a search before they are written. A declaration whose requests hang holds up no other.
// A pass with nothing to do is one search, and the count that checks it.
package reconcile
