package report

import (
	"fmt"
	"slices"
	"strings"
)

// Problem is something that needs a person.
type Problem struct {
	Kind    Kind    `json:"kind"`
	Subject Subject `json:"subject"`
	Detail  string  `json:"detail"`
	// Next is the command to type.
	Next string `json:"next"`
}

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
