// Package incidents plays each way to lose a message on the real stack, in real time, and follows the runbook. Most of
// that is waiting, so it has a stack of its own, and runs beside dev/e2e.
package incidents
