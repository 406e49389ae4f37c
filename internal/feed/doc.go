// Package feed reads one resource type from the server: its current resources, its changes, or how many there are.
//
// A span of time is cut into windows that are read in parallel, so no request needs a deep offset. How one window is
// read is the business of a Dialect.
//
// Guarantees:
//   - A resource that does not change while it is being read is not skipped because others do.
//   - A page's order, its next link and the times in it are claims. No position is taken from an entry outside the
//     window, a missing link ends nothing, and links that lead nowhere are not followed for long.
//   - A resource that the server cannot load is reported, and the rest are read.
//   - Progress is reported only for the unbroken run of windows whose pages have all been taken.
//
// A server can still leave something out without a sign. Package mirror finds that by count.
package feed
