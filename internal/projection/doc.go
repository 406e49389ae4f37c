// Package projection is the one handler through which every change reaches a view, whether a sweep found it or a
// notification hinted at it.
//
// Guarantees:
//   - Only what the server returned is stored. A hint's version can save a read, and is never written.
//   - The stored version only moves forward, so changes may be repeated, reordered and applied by many processes.
//   - A repair is the one write that may go backwards. It succeeds only if nothing was written since before it read
//     the server.
//   - A resource that a view cannot evaluate loses its rows, is recorded, and blocks no other.
//   - A target that is locked or damaged holds up no other.
//   - What has been erased is not stored again, unless a later version is another patient's.
//
// An erasure keeps a resource out in one of two states:
//   - Erased: a person named it, and nothing of it is stored, for good. The stored SQL calls this blocked.
//   - Redacted: it refers to an erased Patient, and only its version is stored. The stored SQL calls this hidden.
//
// The SQL function operator.suppressed, the table operator.erased and the result _erased each cover both states.
package projection
