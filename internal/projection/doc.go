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
package projection
