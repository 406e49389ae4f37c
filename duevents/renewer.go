package duevents

import (
	"context"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Renewer runs due-event passes, one at a time.
type Renewer struct {
	FHIR *fhir.Client
	// Claims is needed only to subscribe.
	Claims Claims
	Now    func() time.Time
	// LastTick returns the latest scheduled time that is not after t.
	LastTick func(t time.Time) time.Time
	Window   time.Duration
	Queue    string
	Names    ParameterNames
	// Deadline is how long a Subscription may stay requested.
	Deadline time.Duration
	// Progress, if set, is told how far a step has come. A negative total is unknown.
	Progress func(step string, done, total int)

	// calls remembers this tick's renewals that the Subscriptions cannot show, so that they are not made every hour.
	calls map[string]call
	tick  time.Time
	// unfound is the plan whose subscribe left no Subscription that can be found. While it has none, no other is subscribed.
	unfound string
}

// call is a renewal that did not leave a Subscription with the end that was asked for.
type call struct {
	// retry is when half of what was granted has passed. It is zero when no Subscription could be seen.
	retry time.Time
	// missing says that the server answered that the plan has no Subscription.
	missing bool
}

// Request says what one pass is to do beyond renewing.
type Request struct {
	DryRun, Subscribe, Dedupe bool
	// Plans narrows the pass to these ids.
	Plans []string
	// Force is a person's word that the Plans have no Subscription, whatever doubt is left.
	Force bool
	// Settled is how long a plan must have been unchanged before it is subscribed.
	Settled time.Duration
	// Reason goes into the audit trail.
	Reason string
}

// pass is the state of one RunOnce.
type pass struct {
	*Renewer
	Request
	*survey
	run report.Run
	// notes explains, by plan, why the pass left it as it is.
	notes map[string]report.Problem
}

// RunOnce renews what is due, and reports the coverage that it then reads.
func (r *Renewer) RunOnce(ctx context.Context, req Request) report.Run {
	p := pass{
		Renewer: r,
		Request: req,
		run:     report.Start(report.JobRenew, req.DryRun),
		notes:   map[string]report.Problem{},
	}
	if tick := r.LastTick(r.Now()); !tick.Equal(r.tick) {
		r.tick, r.calls = tick, map[string]call{}
	}
	var err error
	if p.survey, err = r.survey(ctx, req.Plans); err != nil {
		return p.run.Finish(err)
	}
	supported, err := p.supported(ctx)
	if err == nil && supported {
		err = p.work(ctx)
	}
	if err == nil && !supported || p.lacksOperation(ctx, err) {
		p.reportUnsupported()
		return p.run.Finish(nil)
	}
	p.reportCoverage()
	return p.run.Finish(err)
}

func (p *pass) work(ctx context.Context) error {
	if p.Dedupe && p.doubt() == nil {
		if err := p.dedupe(ctx); err != nil {
			return err
		}
	}
	if err := p.renew(ctx); err != nil || !p.Subscribe {
		return err
	}
	return p.subscribe(ctx)
}

// supported takes any sign of due events over the CapabilityStatement, which may leave custom operations out.
func (p *pass) supported(ctx context.Context) (bool, error) {
	for _, plan := range p.plans {
		if plan.tagged || len(plan.subs) > 0 {
			return true, nil
		}
	}
	capabilities, err := p.FHIR.Capabilities(ctx)
	return capabilities.HasDueEvents() || p.Subscribe && len(p.plans) > 0 && !p.DryRun, err
}

// lacksOperation tells a server that has no such operation from one that has, and does not support it for one plan.
func (p *pass) lacksOperation(ctx context.Context, err error) bool {
	if !fhir.UnknownOperation(err) {
		return false
	}
	capabilities, _ := p.FHIR.Capabilities(ctx) // It was read, and kept, before the first call.
	return !capabilities.HasDueEvents()
}

func (r *Renewer) progress(step string, total int) func(done int) {
	return func(done int) {
		if r.Progress != nil {
			r.Progress(step, done, total)
		}
	}
}

func (p *pass) note(plan *plan, kind report.Kind, detail, next string) {
	p.notes[plan.id] = report.Problem{Kind: kind, Subject: report.OfResource(plan.ref()), Detail: detail, Next: next}
}

func (p *pass) flag(kind report.Kind, subject report.Subject, detail, next string) {
	p.run.Flag(kind.About(subject, "%s", detail).WithNext(next))
}
