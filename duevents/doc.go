// Package duevents keeps the due events of every active CarePlan from expiring. A plan, here, is a CarePlan.
//
// A pass takes a survey, asks the planner for each plan's state and steps, takes those steps, and reads back. The
// planner does no I/O, and is the only place where a plan is classified.
//
// Guarantees:
//   - Coverage is read from the Subscriptions, never from the scheduling tag, and success is what is read back.
//   - A plan is renewed once for each tick, and only while it is active. One bad plan stops no other.
//   - Subscribing starts messages to a patient, so it is done only on request, never for a plan that was switched
//     off, and never while there is doubt whether the plan already has a Subscription.
package duevents
