// Package mirror keeps every view equal to the server: it loads new definitions, sweeps for changes, swaps in a
// rebuilt view, and verifies in full.
//
// Guarantees:
//   - A checkpoint is on the server's clock, only rises, and never passes a change that is not stored. A first load
//     takes its checkpoint before it starts, and resumes where it stopped.
//   - Views of one type share one download.
//   - A changed view is built beside the old one, which is kept current until the swap.
//   - Verify needs the same memory at any size, and removes nothing that a direct read has not shown to be gone.
package mirror
