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
//   - A window is reported as finished, or as reached, only once all of its pages have been taken.
//   - A history's versions are counted only where its pages showed no sign of having left one out.
//
// A server can still leave something out without a sign. Package mirror finds that by count.
package feed
