// Package sweeper schedules every job of the operator, and knows nothing of what they do. It does not sweep: the job
// that keeps the views current is in package mirror.
//
// Guarantees:
//   - Each job has its own goroutine, so one that fails, hangs or panics delays no other.
//   - A scheduled job is due once a tick has passed since its last success, so a missed tick is made up.
//   - A lease gives a job to one replica, and only saves work. While the store is down, every replica runs the jobs
//     that can do without it, under the pauses that it last read.
//   - A run that finds what the one before it found logs nothing at info.
package sweeper
