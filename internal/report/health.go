package report

import (
	"slices"
	"strings"
	"time"
)

// WithMemory adds to a dry run the problems that only a run that writes can find, where they may still hold.
func (r Run) WithMemory(recorded Run) Run {
	r.Problems = slices.Clone(r.Problems)
	for _, p := range recorded.Problems {
		kind := kinds[p.Kind]
		same := slices.IndexFunc(r.Problems, func(fresh Problem) bool { return fresh.Subject == p.Subject })
		switch {
		case same >= 0 && kind.explains:
			r.Problems[same] = p
		case same < 0 && kind.outlasts != nil && kind.outlasts(r, p.Subject):
			r.Problems = append(r.Problems, p)
		}
	}
	return r
}

// Health returns what is wrong as of this run: the problems that stand, and what it left or would still have to mend.
func (r Run) Health() []Problem {
	problems := slices.DeleteFunc(slices.Clone(r.Problems), func(p Problem) bool {
		return slices.Contains(kinds[p.Kind].staleIn, r.Job)
	})
	for _, s := range r.Subscriptions {
		if !Troubled(problems, s.Subject()) {
			problems = append(problems, restingOn(s.Evidence, s.problems())...)
		}
	}
	for _, q := range r.Queues {
		problems = append(problems, restingOn(q.Evidence, q.Problems())...)
	}
	return problems
}

func restingOn(evidence Evidence, problems []Problem) []Problem {
	return edited(problems, func(e *Evidence) { *e = evidence })
}

func (s Subscription) problems() []Problem {
	switch {
	case s.Status == StatusAbsent:
		return nil
	case s.Copies > 1:
		doubled := Doubled.About(s.Subject(), "it has %d copies, so each message is sent that often", s.Copies)
		return []Problem{doubled.WithNext("operator reconcile SUBJECT")}
	case s.Delivering:
		return nil
	case s.Status == StatusActive:
		return []Problem{Drifted.About(s.Subject(), "it is active, but not as declared")}
	}
	return []Problem{Missing.About(s.Subject(), "it is %s, so it delivers nothing", s.Status)}
}

// Problems reports a queue that is missing.
func (q Queue) Problems() []Problem {
	if q.Exists {
		return nil
	}
	return []Problem{Missing.About(q.Subject(), "it does not exist").WithNext("operator queues ensure")}
}

// Health adds what is wrong with a view to the problems that are known. A view that nothing keeps current has none.
func (v View) Health(known []Problem, maxLag time.Duration) []Problem {
	isUndeclared := slices.ContainsFunc(known, func(p Problem) bool { return p.Is(Undeclared, v.Subject()) })
	if !v.Live || v.Trial || isUndeclared {
		return known
	}
	if lag := Seconds(v.LagSeconds); v.Loaded && lag > maxLag {
		known = append(known, Lagging.About(v.Subject(), "it may lack the changes of the last %s", Span(lag)))
	}
	if v.Error != "" {
		known = append(known, Failing.About(v.Subject(), "%s", v.Error).WithNext("operator sweep"))
	}
	return AppendNew(known, v.Problems()...)
}

// Problems returns those that the stored state shows.
func (v View) Problems() []Problem {
	var problems []Problem
	if v.Damage != "" {
		problems = append(problems, DamageProblem(v.Name, v.Damage))
	}
	if v.Failed > 0 {
		const detail = "no rows for %s, until the resource or the view is corrected: %s"
		failures := strings.Join(v.Failures, "; ")
		problems = append(problems, Unevaluable.About(v.Subject(), detail, Count(v.Failed, "resource"), failures))
	}
	if v.Unreadable > 0 {
		problems = append(problems, UnreadableProblem(v.Name, v.Resource, v.Unreadable, v.UnreadableIDs))
	}
	if v.Held > 0 {
		problems = append(problems, MassRemovalProblem(v.Name, v.Held))
	}
	return problems
}

// DamageProblem reports what someone has dropped or altered of a view's objects.
func DamageProblem(view, damage string) Problem {
	return Damaged.About(OfView(view), "%s, and a sweep has not mended that yet", damage)
}

// UnreadableProblem reports resources that the server does not give, with the first few of the ids that are known.
func UnreadableProblem(view, resourceType string, count int, ids []string) Problem {
	const shown = 3
	detail := "the server does not give " + Count(count, resourceType) + ", whose rows are missing or old"
	if len(ids) > 0 {
		detail += ": " + resourceType + "/" + strings.Join(ids[:min(len(ids), shown)], ", "+resourceType+"/")
	}
	return Unreadable.About(OfView(view), "%s", detail)
}

// MassRemovalProblem reports that too much is gone to be removed unasked.
func MassRemovalProblem(view string, gone int) Problem {
	const detail = "at least %s cannot be found on the server, which is more than a tenth, so they were not removed: " +
		"make sure that this is the right server, with all its data"
	return MassRemoval.About(OfView(view), detail, Count(gone, "stored resource"))
}

// Problem reports the pause as the reason why nothing was done.
func (p Pause) Problem() Problem {
	until := "it is resumed"
	if !p.Until.IsZero() {
		until = Time(p.Until)
	}
	subject := OfSubscription(p.Name)
	if p.Tag == "" && slices.Contains(Jobs(), p.Name) {
		subject = OfJob(p.Name)
	}
	return Paused.About(subject, "paused by %s until %s: %s", p.Actor, until, p.Reason)
}
