package report

import "slices"

// Kind names a class of problem. Each has an entry in docs/runbook.md.
type Kind string

// Problems of Subscriptions.
const (
	Missing     Kind = "missing"
	Drifted     Kind = "drifted"
	Conflict    Kind = "conflict"
	Off         Kind = "off"
	Errored     Kind = "error"
	Stuck       Kind = "stuck"
	Refused     Kind = "refused"
	Contested   Kind = "contested"
	NotHeld     Kind = "not-held"
	BadCriteria Kind = "bad-criteria"
	Mismatched  Kind = "mismatched"
	Unadopted   Kind = "unadopted"
	Abandoned   Kind = "abandoned"
	Incomplete  Kind = "incomplete"
)

// Problems of due events.
const (
	Uncovered   Kind = "uncovered"
	Doubled     Kind = "doubled"
	Expiring    Kind = "expiring"
	Clamped     Kind = "clamped"
	Claimed     Kind = "claimed"
	Untraceable Kind = "untraceable"
	Unsupported Kind = "unsupported"
)

// Problems of views and queues.
const (
	Unevaluable Kind = "unevaluable"
	Blocked     Kind = "blocked"
	Damaged     Kind = "damaged"
	Superseded  Kind = "superseded"
	Undeclared  Kind = "undeclared"
	MassRemoval Kind = "mass-removal"
	Unreadable  Kind = "unreadable"
	Lagging     Kind = "lagging"
	Stalled     Kind = "stalled"
	Poisoned    Kind = "poison"
)

// Problems of the operator itself.
const (
	Paused      Kind = "paused"
	Failing     Kind = "failing"
	Overdue     Kind = "overdue"
	BadManifest Kind = "bad-manifest"
)

// Problem is something that needs a person.
type Problem struct {
	Kind    Kind   `json:"kind"`
	Subject string `json:"subject"`
	Detail  string `json:"detail"`
	// Next is the command to type.
	Next string `json:"next"`
}

// AppendNew adds the problems whose kind and subject are not in the list yet.
func AppendNew(list []Problem, problems ...Problem) []Problem {
	for _, p := range problems {
		if !slices.ContainsFunc(list, func(has Problem) bool { return has.Kind == p.Kind && has.Subject == p.Subject }) {
			list = append(list, p)
		}
	}
	return list
}
