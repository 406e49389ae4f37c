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

	memory memory
}

// memory is all that outlives a pass.
type memory struct {
	tick time.Time
	// calls holds this tick's renewals that the Subscriptions cannot show, so that they are not made every hour.
	calls map[string]call
	// unfound is the plan whose subscribe left no Subscription that can be found. While it has none, no other is
	// subscribed.
	unfound string
	// last is the latest whole pass, if KeepUp has made it and it has succeeded.
	last *pass
	// copies holds each plan's Subscriptions as they were last listed.
	copies map[string][]Copy
	// disturbed holds the plans that may have lost a Task.
	disturbed map[string]Disturbance
	// surveyed is what copies was taken from.
	surveyed *survey
}

// Request says what one pass is to do beyond renewing.
type Request struct {
	DryRun, Subscribe, Dedupe bool
	// Plans narrows the pass to these ids.
	Plans []string
	// Force is a person's word that the Plans have no Subscription, whatever doubt is left.
	Force bool
	// QuietFor is how long a plan must have been unchanged before it is subscribed.
	QuietFor time.Duration
	// Reason goes into the audit trail.
	Reason string
}

// pass is one RunOnce.
type pass struct {
	renewer *Renewer
	// began is on the renewer's clock.
	began   time.Time
	request Request
	survey  *survey
	run     report.Run
	// notes explains, by plan, why the pass left it as it is.
	notes map[string]report.Problem
	// leftBare holds the plans that might have been subscribed when it ended.
	leftBare map[string]bool
}

// RunOnce renews what is due, and reports the coverage that it then reads.
func (r *Renewer) RunOnce(ctx context.Context, req Request) report.Run {
	p, err := r.wholePass(ctx, req)
	return p.run.Finish(err)
}

func (r *Renewer) wholePass(ctx context.Context, req Request) (p *pass, err error) {
	p = &pass{
		renewer: r, began: r.Now(), request: req, run: report.Start(report.JobRenew, req.DryRun),
		notes: map[string]report.Problem{},
	}
	if tick := r.LastTick(p.began); !tick.Equal(r.memory.tick) {
		r.memory.tick = tick
		r.memory.calls = map[string]call{}
	}
	r.memory.last, r.memory.surveyed = nil, nil
	p.survey, err = r.takeSurvey(ctx, req.Plans)
	if err != nil {
		return p, err
	}
	supported, err := p.isSupported(ctx)
	if err == nil && supported {
		p.noteDisturbed()
		err = p.takeSteps(ctx)
	}
	if err == nil && !supported || r.lacksOperation(ctx, err) {
		r.memory.surveyed = nil
		p.reportUnsupported()
		return p, nil
	}
	if supported {
		p.noteDisturbed()
	}
	p.reportCoverage()
	return p, err
}

// isSupported takes any sign of due events over the CapabilityStatement, which may leave custom operations out.
func (p *pass) isSupported(ctx context.Context) (bool, error) {
	for _, plan := range p.survey.plans {
		if plan.tagged || len(plan.subs) > 0 {
			return true, nil
		}
	}
	capabilities, err := p.renewer.FHIR.Capabilities(ctx)
	willTry := p.request.Subscribe && !p.request.DryRun && len(p.survey.plans) > 0
	return capabilities.HasDueEvents() || willTry, err
}

// takeSteps goes through the kinds of step in turn. Each reads back, so the next one judges the plans afresh.
func (p *pass) takeSteps(ctx context.Context) error {
	if p.request.Dedupe && p.survey.doubt() == nil {
		if err := p.dedupe(ctx); err != nil {
			return err
		}
	}
	if err := p.renew(ctx); err != nil {
		return err
	}
	if !p.request.Subscribe {
		return nil
	}
	return p.subscribe(ctx)
}

// planner judges as of now, by the survey as it stands.
func (p *pass) planner() planner { return p.renewer.planner(p.survey, p.request) }

func (r *Renewer) planner(s *survey, req Request) planner {
	return planner{
		now: r.Now(), serverNow: s.serverNow, tick: r.memory.tick, window: r.Window, deadline: r.Deadline,
		calls: r.memory.calls, quietFor: req.QuietFor, force: req.Force, seesSubscriptions: s.seesSubscriptions,
	}
}

// newEnd is the end that a renewal or a subscribe asks for.
func (r *Renewer) newEnd(now time.Time) time.Time { return now.Add(r.Window).Truncate(time.Second) }

// lacksOperation tells a server that has no such operation from one that has, and does not support it for one plan.
func (r *Renewer) lacksOperation(ctx context.Context, err error) bool {
	if !fhir.UnknownOperation(err) {
		return false
	}
	capabilities, _ := r.FHIR.Capabilities(ctx) // It was read, and kept, before the first call.
	return !capabilities.HasDueEvents()
}

func (r *Renewer) progress(step string, total int) func(done int) {
	return func(done int) {
		if r.Progress != nil {
			r.Progress(step, done, total)
		}
	}
}

func (p *pass) intent(change report.Change) fhir.Intent {
	return fhir.Intent{Reason: p.request.Reason, Change: change}
}
