// Package intake turns notifications, from HTTP and from the operator's own queue, into hints for the projection.
//
// Guarantees:
//   - A notification is acknowledged only after its change is committed.
//   - One that is malformed is dropped or set aside, and holds up no other. Its body is never logged.
//   - An outage or overload of the FHIR server or the database never makes a message poison.
//   - Under a burst, hints are batched, and those for one resource share a read. A lone hint waits for nothing.
package intake
