// Package report holds the records that jobs return. Logs, metrics, the status page and command output all
// derive from them, so they carry types, ids and versions, and never clinical content or a secret.
//
// Their JSON is a contract: see docs/commands.md.
package report

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"
)

// The jobs.
const (
	JobReconcile  = "reconcile"
	JobRenew      = "renew"
	JobSweep      = "sweep"
	JobVerify     = "verify"
	JobIndexes    = "indexes"
	JobQueues     = "queues"
	JobCriteria   = "criteria"
	JobHeartbeat  = "heartbeat"
	JobDeliveries = "deliveries"
	JobRetention  = "retention"
)

// Jobs lists every job, in the order in which people read about them.
func Jobs() []string {
	return []string{
		JobReconcile, JobRenew, JobSweep, JobVerify, JobIndexes, JobQueues, JobCriteria, JobHeartbeat, JobDeliveries,
		JobRetention,
	}
}

// IsOnlyAJob reports whether no Subscription may have a name. It may have that of some jobs, and a command then takes
// the name for the Subscription's.
func IsOnlyAJob(name string) bool {
	return slices.Contains([]string{JobReconcile, JobRenew, JobSweep, JobVerify, JobQueues, JobCriteria}, name)
}

// Run is what one run of one job did and found. A run that fails still reports what it did.
type Run struct {
	Job     string    `json:"job"`
	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds"`
	// DryRun says that Changes were planned and not made.
	DryRun   bool      `json:"dryRun"`
	Changes  []Change  `json:"changes"`
	Problems []Problem `json:"problems"`
	// Omitted counts, by kind, the problems that a record has left out.
	Omitted map[Kind]int `json:"omitted,omitempty"`
	// Error is set when the job could not do its work.
	Error string `json:"error,omitempty"`
	// Unfinished asks for the next run at once: the job stopped early to let other work through.
	Unfinished bool `json:"unfinished,omitempty"`

	// Unchecked says what the run has left unchecked, and why or what would check it.
	Unchecked []string `json:"unchecked,omitempty"`

	Subscriptions []Subscription `json:"subscriptions,omitempty"`
	Others        *Others        `json:"undeclared,omitempty"`
	Coverage      *Coverage      `json:"coverage,omitempty"`
	Tallies       []Tally        `json:"views,omitempty"`
	Queues        []Queue        `json:"queues,omitempty"`
	Heartbeat     *Heartbeat     `json:"heartbeat,omitempty"`
	Outcomes      []Outcome      `json:"outcomes,omitempty"`
}

// Start opens the record of a run.
func Start(job string, dryRun bool) Run {
	return Run{Job: job, Started: time.Now(), DryRun: dryRun, Changes: []Change{}, Problems: []Problem{}}
}

// Finish closes the record with the error, if any, that ended the run.
func (r Run) Finish(err error) Run {
	r.Seconds = time.Since(r.Started).Seconds()
	if err != nil {
		r.Error = err.Error()
	}
	return r
}

// Abridged keeps only the first changes, and the first problems of each kind, for a record that is read often. The log
// has them all.
func (r Run) Abridged() Run {
	const kept = 200
	r.Others = nil
	r.Changes = r.Changes[:min(len(r.Changes), kept)]
	omitted, seen := map[Kind]int{}, map[Kind]int{}
	maps.Copy(omitted, r.Omitted)
	r.Problems = slices.DeleteFunc(slices.Clone(r.Problems), func(p Problem) bool {
		seen[p.Kind]++
		if seen[p.Kind] > kept {
			omitted[p.Kind]++
		}
		return seen[p.Kind] > kept
	})
	if len(omitted) > 0 {
		r.Omitted = omitted
	}
	return r
}

// UnmarshalJSON reads a record back, with the classes of its subjects.
func (r *Run) UnmarshalJSON(text []byte) error {
	type fields Run
	if err := json.Unmarshal(text, (*fields)(r)); err != nil {
		return err
	}
	for i, p := range r.Problems {
		r.Problems[i].Subject = p.Subject.within(r.Job)
	}
	for i, c := range r.Changes {
		r.Changes[i].Subject = c.Subject.within(r.Job)
	}
	return nil
}

// Add takes in the changes, the problems and the error of another run.
func (r *Run) Add(other Run) {
	r.Changes = append(r.Changes, other.Changes...)
	r.Flag(other.Problems...)
	r.Error = cmp.Or(r.Error, other.Error)
}

// Flag adds problems.
func (r *Run) Flag(problems ...Problem) { r.Problems = append(r.Problems, problems...) }

// Found reports whether the run has a problem of this kind.
func (r Run) Found(kind Kind) bool {
	return slices.ContainsFunc(r.Problems, func(p Problem) bool { return p.Kind == kind })
}

// Action is what a change does.
type Action string

// The actions.
const (
	Create     Action = "create"
	Update     Action = "update"
	Delete     Action = "delete"
	Adopt      Action = "adopt"
	Reactivate Action = "reactivate"
	Stop       Action = "stop"
	Release    Action = "release"
	Renew      Action = "renew"
	Subscribe  Action = "subscribe"
	Resend     Action = "resend"
	Dismiss    Action = "dismiss"
	Hold       Action = "pause"
	Resume     Action = "resume"
	Load       Action = "load"
	Swap       Action = "swap"
	Index      Action = "index"
	Repair     Action = "repair"
	Redrive    Action = "redrive"
	Prune      Action = "prune"
)

// Change is one intended or completed write.
type Change struct {
	Action  Action  `json:"action"`
	Subject Subject `json:"subject"`
	// Resource is the Type/id that is written, once it is known.
	Resource string   `json:"resource,omitempty"`
	Fields   []Field  `json:"fields,omitempty"`
	Notes    []string `json:"notes,omitempty"`
	Matches  *Matches `json:"matches,omitempty"`

	// IsRoutine says that, if it succeeds, the audit trail has it only among the Plans of one change for its whole run.
	IsRoutine bool     `json:"-"`
	Plans     []string `json:"-"`
}

// Field is one value before and after a change. An empty side is absent.
type Field struct {
	Name   string `json:"name"`
	Before string `json:"before"`
	After  string `json:"after"`
	// Parameters breaks changed criteria down.
	Parameters []Field `json:"parameters,omitempty"`
}

// Matches counts the resources that the old and the new criteria find. Nil is unknown.
type Matches struct {
	Before *int `json:"before"`
	After  *int `json:"after"`
}
