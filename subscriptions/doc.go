// Package subscriptions decides what to do about a managed Subscription: declared and live state go in, and a diff
// comes out. It does no I/O.
//
// Every replica that sees the same copies makes the same diff. A diff never writes a copy that the server is still
// activating, never changes a status unless asked to reactivate, and shows no header value or URL credential.
package subscriptions
