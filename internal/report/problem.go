package report

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Problem is something that needs a person.
type Problem struct {
	Kind    Kind    `json:"kind"`
	Subject Subject `json:"subject"`
	Detail  string  `json:"detail"`
	// Next is the command to type.
	Next string `json:"next"`
	Evidence
}

// Identity is what stays the same of a problem for as long as it lasts.
func (p Problem) Identity() Problem { return Problem{Kind: p.Kind, Subject: p.Subject} }

// About makes a problem of this kind, with the kind's usual command to type next.
func (k Kind) About(subject Subject, format string, args ...any) Problem {
	return Problem{Kind: k, Subject: subject, Detail: fmt.Sprintf(format, args...)}.WithNext(kinds[k].next)
}

// WithNext gives the problem another command to type, in which SUBJECT stands for the subject's name.
func (p Problem) WithNext(command string) Problem {
	p.Next = strings.ReplaceAll(command, "SUBJECT", p.Subject.Name)
	return p
}

// Is reports whether the problem is of a kind, and about a subject.
func (p Problem) Is(kind Kind, subject Subject) bool { return p.Kind == kind && p.Subject == subject }

// AppendNew adds the problems whose kind and subject are not in the list yet.
func AppendNew(list []Problem, problems ...Problem) []Problem {
	for _, p := range problems {
		if !slices.ContainsFunc(list, func(has Problem) bool { return has.Is(p.Kind, p.Subject) }) {
			list = append(list, p)
		}
	}
	return list
}

// Troubled reports whether any of the problems is about a subject.
func Troubled(problems []Problem, subject Subject) bool {
	return slices.ContainsFunc(problems, func(p Problem) bool { return p.Subject == subject })
}

// Findings are the problems that one source has found at one time.
type Findings struct {
	Problems []Problem
	At       time.Time
	// AreAll says that whatever else it had found is gone. A run that failed cannot say so.
	AreAll bool
}

// Findings include the run's own failure.
func (r Run) Findings() Findings {
	found := Findings{Problems: r.Health(), At: r.Ended(), AreAll: r.Error == ""}
	if r.Error != "" {
		found.Problems = append(found.Problems, r.Failure())
	}
	return found
}

// Failure is the problem of a run that has an Error.
func (r Run) Failure() Problem { return Failing.About(OfJob(r.Job), "%s", r.Error) }

// Episode is a problem, from when it was first found until it was found to be gone.
type Episode struct {
	Kind            Kind
	Subject, Detail string
	// Until is zero while it lasts.
	Since, Until time.Time
}

// Spell is the episodes of one kind that began and ended together.
type Spell struct {
	Kind Kind `json:"kind"`
	// Subject is the first of Count.
	Subject string    `json:"subject"`
	Count   int       `json:"count"`
	Since   time.Time `json:"since"`
	// Until is zero while it lasts.
	Until time.Time `json:"until,omitzero"`
}
