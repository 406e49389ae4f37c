package report

import "strings"

// Class is the sort of thing that a problem or a change is about. Things of different classes may share a name.
type Class int

// The classes.
const (
	// ClassArea is a whole field of work, such as the manifests, the database or the due events.
	ClassArea Class = iota
	ClassSubscription
	ClassView
	ClassJob
	ClassQueue
	// ClassResource is one resource on the server, as Type/id.
	ClassResource
)

// Subject is what a problem or a change is about. In JSON it is its text.
type Subject struct {
	Class Class
	Name  string
}

// OfArea is the subject for a whole field of work.
func OfArea(name string) Subject { return Subject{ClassArea, name} }

// DueEvents is the subject for the due events of all plans.
func DueEvents() Subject { return OfArea("due events") }

// OfSubscription is the subject for a declared Subscription.
func OfSubscription(name string) Subject { return Subject{ClassSubscription, name} }

// OfView is the subject for a view.
func OfView(name string) Subject { return Subject{ClassView, name} }

// OfJob is the subject for a job.
func OfJob(name string) Subject { return Subject{ClassJob, name} }

// OfQueue is the subject for a queue.
func OfQueue(name string) Subject { return Subject{ClassQueue, name} }

// OfResource is the subject for a Type/id.
func OfResource(ref string) Subject { return Subject{ClassResource, ref} }

// queuePrefix tells a queue from the Subscription that feeds it, which often has the same name.
const queuePrefix = "queue "

func (s Subject) String() string {
	if s.Class == ClassQueue {
		return queuePrefix + s.Name
	}
	return s.Name
}

// MarshalText implements encoding.TextMarshaler.
func (s Subject) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText takes a bare name for an area's. A Run that is read gives it the class that its job works on.
func (s *Subject) UnmarshalText(text []byte) error {
	name, isQueue := strings.CutPrefix(string(text), queuePrefix)
	switch {
	case isQueue:
		*s = OfQueue(name)
	case strings.Contains(name, "/"):
		*s = OfResource(name)
	default:
		*s = OfArea(name)
	}
	return nil
}

// within gives a bare name the class that a job works on.
func (s Subject) within(job string) Subject {
	switch {
	case s.Class != ClassArea:
		return s
	case job == JobReconcile || job == JobDeliveries && s != DueEvents():
		return OfSubscription(s.Name)
	case job == JobSweep || job == JobVerify || job == JobIndexes:
		return OfView(s.Name)
	}
	return s
}
