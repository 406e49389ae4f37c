package duevents

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unique"

	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// Cover is what carries one plan's due events.
type Cover struct {
	Plan   string
	Active bool
	Copies []Copy
	Disturbance
	// Delivers says that at least one of the copies does. Sole is the id of the only one, if that is active.
	Delivers bool
	Sole     string
	// MayBeHidden says that all that is known fits a Subscription that this role is not shown.
	MayBeHidden bool
}

// Disturbance is what has been seen of a plan that may have lost a Task.
type Disturbance struct {
	// Former are the ids of the Subscriptions that it has had meanwhile, some of which it may have still.
	Former []string
	// WasBare says that it has been seen with none.
	WasBare bool
}

// Copy is one version of a plan's Subscription.
type Copy struct {
	ID, Version string
	form        unique.Handle[string]
}

func (c Copy) String() string { return c.ID + "/" + c.Version }

// Form is what stays the same in the criteria of a plan's Subscription, however the server renews it.
func Form(criteria subscriptions.Criteria) string {
	return criteria.Shape() + " " + strconv.FormatBool(criteria.AllowsStatus("ready"))
}

func copiesOf(plan *plan) []Copy {
	copies := make([]Copy, len(plan.subs))
	for i, sub := range plan.subs {
		copies[i] = Copy{sub.id, sub.version, sub.form}
	}
	slices.SortFunc(copies, func(a, b Copy) int { return strings.Compare(a.ID, b.ID) })
	return copies
}

// follows is true of the same version, or the next with criteria of the same form, as a renewal makes it.
func (c Copy) follows(earlier Copy) bool {
	number, _ := strconv.Atoi(earlier.Version)
	return c == earlier || c == Copy{earlier.ID, strconv.Itoa(number + 1), earlier.form}
}

func (s *survey) cover(planner planner, id string) Cover {
	plan := s.byID[id]
	if plan == nil {
		return Cover{Plan: id}
	}
	v := planner.classify(plan)
	c := Cover{
		Plan: id, Active: plan.active, Copies: copiesOf(plan), Delivers: v.state.delivers(),
		MayBeHidden: v.state == unseen && !s.seesSubscriptions,
	}
	if len(v.working) == 1 && v.basis.isActive() {
		c.Sole = v.basis.id
	}
	return c
}

// hasChanged reports whether a plan's Subscriptions differ from those that were last noted.
func (p *pass) hasChanged(id string) bool {
	return !slices.Equal(copiesOf(p.survey.byID[id]), p.renewer.memory.copies[id])
}

// noteDisturbed notes the plans that do not deliver, or may not have since they were last seen.
func (p *pass) noteDisturbed() {
	m, planner := &p.renewer.memory, p.planner()
	if p.survey.subscriptionsDoubt != nil {
		m.surveyed = nil
		return
	}
	if m.disturbed == nil {
		m.disturbed = map[string]Disturbance{}
	}
	copies := make(map[string][]Copy, len(p.survey.plans))
	for _, plan := range p.survey.plans {
		now, before := copiesOf(plan), m.copies[plan.id]
		copies[plan.id] = now
		isNew := len(before)+len(now) == 0 &&
			planner.serverNow.Sub(plan.updated) < min(p.request.QuietFor, planner.deadline)
		hasJumped := len(before) > 0 && !slices.EqualFunc(now, before, Copy.follows)
		if isNew || planner.classify(plan).state.delivers() && !hasJumped {
			continue
		}
		d := m.disturbed[plan.id]
		for _, c := range slices.Concat(before, now) {
			if !slices.Contains(d.Former, c.ID) {
				d.Former = append(d.Former, c.ID)
			}
		}
		d.WasBare = d.WasBare || len(now) == 0
		m.disturbed[plan.id] = d
	}
	m.copies, m.surveyed = copies, p.survey
}

// Disturbed returns, as of the last run, the covers of the plans that may have lost a Task since Traced was last
// called, and of some others. It has none if that run's listing was not whole.
func (r *Renewer) Disturbed(others []string) (covers []Cover) {
	s := r.memory.surveyed
	if s == nil {
		return nil
	}
	planner := r.planner(s, Request{})
	ids := slices.AppendSeq(slices.Clone(others), maps.Keys(r.memory.disturbed))
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		c := s.cover(planner, id)
		c.Disturbance = r.memory.disturbed[id]
		if mayBeUnlisted := s.plansDoubt != nil || slices.Contains(s.damaged, id); c.Active || !mayBeUnlisted {
			covers = append(covers, c)
		}
	}
	return covers
}

// Traced says that what Disturbed has returned is on record.
func (r *Renewer) Traced(covers []Cover) {
	for _, c := range covers {
		delete(r.memory.disturbed, c.Plan)
	}
}

// Covers reads those of some plans. It fails if any may have a Subscription that was not listed.
func (r *Renewer) Covers(ctx context.Context, ids []string) ([]Cover, error) {
	s, err := r.surveyOf(ctx, ids)
	if err != nil {
		return nil, err
	}
	if doubt := s.doubt(); doubt != nil {
		return nil, errors.New("a plan may have a Subscription that was not listed: " + doubt.Error())
	}
	planner := r.planner(s, Request{})
	covers := make([]Cover, len(ids))
	for i, id := range ids {
		covers[i] = s.cover(planner, id)
	}
	return covers, nil
}
