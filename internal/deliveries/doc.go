// Package deliveries knows when messages may have been lost, which ones, and sends them again on a person's word.
//
// Each known cause of loss opens a gap. What last changed in a gap, or has been pending for too long, is an item with a
// verdict.
//
// Guarantees:
//   - A Subscription's gaps are worked out from the server's record of it, so they have true edges, and are found also
//     if nobody was looking at the time. They are measured against the declaration then in force.
//   - Where an edge or a cause is in doubt, the verdict is maybe.
//   - A gap closes only when each of its items is resent, handled or dismissed.
//   - A resend is recorded before it is made. One version goes to one receiver once, unless a person asks again.
//   - An item names its patient, so it goes only to the person who asked. A run's record has only counts.
package deliveries
