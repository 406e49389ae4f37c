// Package mirror keeps every view equal to the server: it loads new definitions, sweeps for changes, proves the copy by
// count, swaps in a rebuilt view, and verifies in full.
//
// Guarantees:
//   - A checkpoint is on the server's clock, and goes back only when that clock does. A first load takes its checkpoint
//     before it starts, and resumes where it stopped.
//   - Every sweep compares the server's counts with the stored versions, and reads again where they differ. No view
//     counts as loaded, and none is swapped in, on a difference that is not explained.
//   - Views of one type share one download. A view or a type that fails stops no other.
//   - A changed or damaged view is built beside the old one, which is kept current if it can be, until the swap.
//   - Nothing is removed that a direct read has not shown to be gone, and no more than a tenth without a person's word.
//   - Verify needs the same memory at any size.
package mirror
