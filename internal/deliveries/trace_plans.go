package deliveries

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/duevents"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

const (
	// plansPerSave bounds a transaction, and what a run that is cut short must do again.
	plansPerSave = 500
	// followPlansFor is how long the next renewal may be held up. What is left is followed after that.
	followPlansFor = 5 * time.Minute
)

// FollowPlans records the gaps of the plans that the renewer's last run has found disturbed, and ends those of the
// plans that are covered again. It must not run beside the renewer.
func (t *Tracker) FollowPlans(ctx context.Context) error {
	if t.Ledger == nil {
		return nil
	}
	if t.reachLedger(ctx) != nil { // That is a problem of its own, and the renewer keeps what is to be followed.
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, followPlansFor)
	defer cancel()
	troubled, err := t.Ledger.TroubledPlanTracks(ctx)
	if err != nil {
		return err
	}
	var others []string
	for _, track := range troubled {
		plan, _ := track.Receiver.plan()
		others = append(others, plan)
	}
	for covers := range slices.Chunk(t.Renewer.Disturbed(others), plansPerSave) {
		tracings, errTrace := t.tracePlans(ctx, covers)
		if err := t.Ledger.SaveTracings(ctx, tracings); err != nil {
			return err
		}
		if errTrace == nil {
			t.Renewer.Traced(covers)
		}
		err = errors.Join(err, errTrace)
	}
	return err
}

// tracePlans returns, with an error, still the tracings of those that it could follow.
func (t *Tracker) tracePlans(ctx context.Context, covers []duevents.Cover) ([]Tracing, error) {
	tracks, err := t.planTracks(ctx, covers)
	if err != nil {
		return nil, err
	}
	now := t.now()
	var tracings []Tracing
	var inquiries []*inquiry
	byPlan := map[string]*inquiry{}
	for _, c := range covers {
		track, isTracked := tracks[c.Plan]
		sight := fmt.Sprint(c.Copies, c.Delivers)
		if !isTracked {
			start := now.Add(-LookBack)
			track = Track{Receiver: ofPlan(c.Plan), Working: Working{At: start}, Through: start}
		}
		track.Looked = now
		track.Criteria = dueTasks
		track.Queue = t.DueQueue
		switch {
		case !c.Active && isTracked:
			tracings = append(tracings, Tracing{Track: track, Step: Ended})
		case c.Active && track.Sight != sight:
			track.Sight = sight
			track.Copies = append(track.Copies, c.Former...)
			q := &inquiry{track: track, now: now}
			q.judge = t.judgeForPlan(q)
			for _, listed := range c.Copies {
				q.listed = append(q.listed, listed.ID)
			}
			inquiries = append(inquiries, q)
			byPlan[c.Plan] = q
		}
	}
	if err := t.readPlanRecords(ctx, inquiries, byPlan); err != nil {
		return nil, err
	}
	for _, c := range covers {
		switch q := byPlan[c.Plan]; {
		case q == nil || c.MayBeHidden && len(q.records) == 0:
		case q.err != nil:
			err = errors.Join(err, q.err)
		default:
			q.begin(c)
			tracings = append(tracings, q.conclude())
		}
	}
	return tracings, err
}

func (t *Tracker) planTracks(ctx context.Context, covers []duevents.Cover) (map[string]Track, error) {
	names := make([]string, len(covers))
	for i, c := range covers {
		names[i] = ofPlan(c.Plan).Name
	}
	stored, err := t.Ledger.PlanTracks(ctx, names)
	tracks := map[string]Track{}
	for _, track := range stored {
		plan, _ := track.Receiver.plan()
		tracks[plan] = track
	}
	return tracks, err
}

func (t *Tracker) readPlanRecords(ctx context.Context, inquiries []*inquiry, byPlan map[string]*inquiry) error {
	if err := t.readRecords(ctx, inquiries); err != nil {
		return err
	}
	for _, q := range inquiries {
		// Each night's renewals fill the history, so it is read no further back than it must be.
		if deleted := q.firstDelete(); !deleted.IsZero() {
			q.unseenSince = deleted
		} else if q.isNew() || q.hasDeleted() {
			q.unseenSince = q.track.Through
		}
	}
	t.readUnseen(ctx, inquiries, func(live subscriptions.Live) (owners []*inquiry) {
		criteria, _ := subscriptions.ParseCriteria(live.Criteria)
		plans := criteria.Plans(func(id string) bool { return byPlan[id] != nil })
		if criteria.Selects("Task") && len(plans) == 1 && byPlan[plans[0]] != nil {
			owners = append(owners, byPlan[plans[0]])
		}
		return owners
	})
	return nil
}

// judgeForPlan goes by what Fire Arrow is not likely to change in criteria, since how it writes them is not known.
func (t *Tracker) judgeForPlan(q *inquiry) func(subscriptions.Live) standing {
	plan, _ := q.track.Receiver.plan()
	return func(live subscriptions.Live) standing {
		criteria, _ := subscriptions.ParseCriteria(live.Criteria)
		namesIt := slices.Contains(criteria.Plans(func(id string) bool { return id == plan }), plan)
		switch {
		case live.Channel.Queue() != t.DueQueue:
			return standing{delivers: nothing, cause: Misrouted}
		case !namesIt || duevents.Form(criteria) != duevents.Form(q.firstCriteria(live.ID)):
			return standing{delivers: perhaps, cause: Narrowed}
		}
		return standing{delivers: all, criteria: dueTasks}
	}
}

// firstCriteria are the earliest that a copy's record has.
func (q *inquiry) firstCriteria(id string) (criteria subscriptions.Criteria) {
	for _, r := range q.records {
		if i := slices.IndexFunc(r.versions, func(v fhir.Entry) bool { return !v.Gone() }); r.id == id && i >= 0 {
			first, _ := subscriptions.ParseLive(r.versions[i].JSON)
			criteria, _ = subscriptions.ParseCriteria(first.Criteria)
		}
	}
	return criteria
}

// isNew is true of a plan that has no track yet. One gets it only when it is first disturbed.
func (q *inquiry) isNew() bool { return q.track.Since.IsZero() }

// firstDelete is zero if no copy was deleted at a known time.
func (q *inquiry) firstDelete() (first time.Time) {
	for _, r := range q.records {
		for _, v := range r.versions {
			if v.Gone() && !v.Updated.IsZero() && (first.IsZero() || v.Updated.Before(first)) {
				first = v.Updated
			}
		}
	}
	return first
}

// begin starts a new track where the plan's first Subscription began to deliver, or else where that was created. The
// track of a plan that is known to have had none starts as far back as is looked.
func (q *inquiry) begin(c duevents.Cover) {
	if !q.isNew() {
		return
	}
	q.track.Since = q.now
	if c.WasBare && !q.hasDeleted() {
		return
	}
	moments := q.moments()
	for _, least := range []delivery{all, nothing} {
		if i := slices.IndexFunc(moments, func(m moment) bool { return m.best().delivers >= least }); i >= 0 {
			q.track.Working.At = moments[i].from
			return
		}
	}
}
