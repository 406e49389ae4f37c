// Package fhir speaks FHIR R4 over HTTP to one server.
//
// Guarantees:
//   - Requests, and so credentials, go only to the configured URL. Next links are rebased on it, and redirects
//     are not followed.
//   - Only Subscriptions and the two due-event operations can be written, and a read-only client sends only GET.
//   - A write that is not idempotent is sent again only when the server has said that it did not run it.
//   - A failed, cut or odd reply is an error, never an empty result.
//   - An error quotes the server's diagnostics only for a request that involved no clinical content or secret.
package fhir
