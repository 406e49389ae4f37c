package deliveries_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/deliveries"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

func (w *world) declareOutcome() {
	w.declared.Outcome = subscriptions.Outcome{Pending: "status=active", Within: 15 * time.Minute}
}

func TestEachVerdict(t *testing.T) {
	w := newWorld(t)
	w.declareOutcome()
	w.request(70, "dropped", "active")
	w.request(96, "just-before", "active")
	w.at(100).delete()
	w.request(110, "within", "active")
	w.request(111, "revoked", "revoked")
	w.request(112, "never-matched", "draft")
	w.request(113, "handled", "active")
	w.request(114, "changed-later", "active")
	w.request(197, "near-the-end", "active")
	w.Equal(
		w.at(199).items(),
		"just-before:maybe within:lost revoked:lost handled:lost changed-later:lost near-the-end:maybe",
	)
	w.at(200).repair()
	w.request(204, "just-after", "revoked")
	w.request(206, "after", "revoked")
	w.request(210, "handled", "completed")
	w.request(211, "changed-later", "revoked")
	w.Equal(w.at(300).items(), "just-before:maybe within:lost revoked:lost near-the-end:maybe just-after:maybe")
	w.Equal(w.problems(), "missed cr")
	w.Equal(
		w.at(1200).items(),
		"dropped:maybe just-before:lost within:lost revoked:lost near-the-end:lost just-after:maybe",
	)
	w.Equal(w.problems(), "missed cr, unhandled cr")
	item := w.ask().Items[2]
	w.Equal([]string{item.Patient, w.second(item.Written), item.Number}, []string{"Patient/of-within", "110", "1"})
}

func TestWhatNarrowedCriteriaDeliveredIsLeftOut(t *testing.T) {
	w := newWorld(t)
	w.at(100).edit("criteria", "CommunicationRequest?status=revoked")
	w.request(120, "delivered", "revoked")
	w.request(130, "lost", "active")
	w.at(200).repair()
	w.Equal(w.at(300).items(), "lost:lost")
	w.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: http.StatusBadRequest, Contains: "status=revoked"})
	w.Equal(w.items(), "delivered:maybe lost:maybe")
}

func TestAGapClosesWhenEachItemIsResentHandledOrDismissed(t *testing.T) {
	w := newWorld(t)
	w.loseThree()
	w.Equal(w.problems(), "missed cr")
	w.request(310, "a", "completed")
	_, err := w.resend(false)
	w.Equal([]any{err, w.problems(), w.items()}, []any{nil, "missed cr", "edge:maybe b:resent"})
	a, err := w.tracker.Dismiss(w.Context(), w.question("edge"), "it had arrived")
	w.Equal([]any{err, a.Dismissed}, []any{nil, []string{"CommunicationRequest/edge"}})
	w.Equal([]any{w.gaps(), w.problems(), w.items()}, []any{"", "", "b:resent"})
}

func TestAGapInWhichNothingMatchedClosesByItselfOnceItsEdgeHasPassed(t *testing.T) {
	w := newWorld(t)
	w.at(100).delete()
	w.Equal([]any{w.at(150).problems(), w.gaps()}, []any{"", "cr deleted 100-"})
	w.at(200).repair()
	w.Equal([]any{w.at(203).problems(), w.gaps()}, []any{"", "cr deleted 100-200"})
	w.Equal([]any{w.at(207).problems(), w.gaps()}, []any{"", ""})
}

func TestUnhandledCostsOneSearchLooksBackAWeekAndClears(t *testing.T) {
	const day = 24 * 60 * 60
	w := newWorld(t)
	w.declareOutcome()
	w.request(100, "old", "active")
	w.request(day, "a", "active")
	w.request(day, "b", "active")
	w.request(7*day+200, "young", "active")
	w.StandIn.TakeRequests()
	w.Equal(w.at(7*day+300).problems(), "unhandled cr")
	searches := 0
	for _, r := range w.StandIn.TakeRequests() {
		if r.Path != "Subscription" {
			searches++
		}
	}
	w.Equal([]any{searches, w.items()}, []any{1, "a:maybe b:maybe"})
	w.request(7*day+310, "a", "completed")
	_, err := w.tracker.Dismiss(w.Context(), w.question(), "the patient has left")
	w.Equal([]any{err, w.problems()}, []any{nil, ""})
	w.request(7*day+320, "young", "completed")
	w.request(7*day+320, "b", "active")
	w.Equal([]any{w.at(7*day + 1300).problems(), w.items()}, []any{"unhandled cr", "b:maybe"})
}

func TestAnOutcomeThatCannotBeSearchedIsUncheckedOrAFailure(t *testing.T) {
	w := newWorld(t)
	outcome := func() string {
		run := w.tracker.RunOnce(w.Context(), w.scope(), true)
		return fmt.Sprint(run.Outcomes[0], " | ", run.Error != "")
	}
	w.Equal(outcome(), "outcome unchecked: it has no handled_within | false")
	w.declareOutcome()
	w.Equal(outcome(), "0 resources pending for over 15m0s | false")
	w.declared.Outcome.Pending = "staus=active"
	w.Contains(outcome(), "outcome unchecked: GET CommunicationRequest: 400", "| true")
	w.StandIn.Inject(
		firearrow.Fault{Kind: firearrow.Status, Status: http.StatusForbidden, Contains: "CommunicationRequest?"},
	)
	w.Contains(outcome(), "403", "| false")
}

func TestAListingThatIsNotWholeClosesNoGap(t *testing.T) {
	w := newWorld(t)
	w.loseThree()
	w.FHIR.AddTag("CommunicationRequest/a", "hidden")
	w.request(310, "b", "completed")
	w.request(310, "edge", "completed")
	w.StandIn.Switch(firearrow.Switches{HideTag: "hidden"})
	w.Contains(w.tracker.RunOnce(w.Context(), w.scope(), false).Error, "cr: the server lists 0")
	w.StandIn.Switch(firearrow.Switches{})
	w.Equal(w.items(), "a:lost")
}

func TestAGapThatCannotBeListedIsAProblemUntilItIsDismissed(t *testing.T) {
	w := newWorld(t)
	w.declared.Criteria = "[*]"
	w.repair()
	w.loseThree()
	w.Equal(w.problems(), "missed cr")
	_, err := w.tracker.Dismiss(w.Context(), w.question(), "the audit hook can do without")
	w.Equal([]any{err, w.problems()}, []any{nil, ""})
}

func TestARoleThatMayNotListDismissesNothing(t *testing.T) {
	w := newWorld(t)
	w.loseThree()
	w.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: http.StatusForbidden, Contains: "medium=whatsapp"})
	_, err := w.tracker.Dismiss(w.Context(), w.question(), "why")
	w.StandIn.Inject()
	w.Equal([]any{err != nil, w.items()}, []any{true, "edge:maybe a:lost b:lost"})
}

func TestAPersonsSpanIsAllThatIsLookedAtAndNeedsNoLedger(t *testing.T) {
	w := newWorld(t)
	w.loseThree()
	w.request(250, "delivered", "active")
	q := w.question()
	q.Span.Since = w.began.Add(125 * time.Second)
	a, err := w.tracker.Ask(w.Context(), q)
	w.Equal([]any{err, verdicts(a.Items)}, []any{nil, "b:lost delivered:maybe"})
	w.tracker.Ledger = nil
	a, err = w.tracker.Ask(w.Context(), q)
	w.Equal([]any{err, verdicts(a.Items), len(a.Notes)}, []any{nil, "b:maybe delivered:maybe", 1})
	_, err = w.tracker.Ask(w.Context(), w.question())
	w.Equal(errors.Is(err, deliveries.ErrNoLedger), true)
	q.Span.Until = w.began
	_, err = w.tracker.Ask(w.Context(), q)
	w.Contains(fmt.Sprint(err), "--until is before")
}

func TestAChartHasOnlyThatPatients(t *testing.T) {
	w := newWorld(t)
	w.FHIR.Put(rig.Edit(rig.CarePlan("plan", "active"), "subject.reference", "Patient/of-a"))
	w.loseThree()
	w.FHIR.Put(rig.Edit(rig.WhatsApp("to-a", "completed"), "recipient.0.reference", "Patient/of-a"))
	c, err := w.tracker.Chart(w.Context(), w.scope(), "of-a")
	rig.Must(t, err)
	w.Equal([]any{len(c.Plans), len(c.Requests), verdicts(c.Items), c.IsTroubled()}, []any{1, 2, "a:lost", true})
	_, err = w.tracker.Chart(w.Context(), w.scope(), "mistyped")
	w.Contains(fmt.Sprint(err), "no such Patient")
}

func TestAJourneySaysOfEachVersionWhatItMatchedAndWhetherThatWorked(t *testing.T) {
	w := newWorld(t)
	w.loseThree()
	w.request(310, "a", "revoked")
	w.request(320, "a", "completed")
	follow := func(id string) string {
		j, err := w.tracker.Follow(w.Context(), w.scope(), "CommunicationRequest", id)
		rig.Must(t, err)
		var legs []string
		for _, leg := range j.Legs {
			text := leg.Status
			for _, route := range leg.Routes {
				worked := route.Watched && route.Gap == nil
				text += fmt.Sprintf(" %s certain=%t worked=%t", route.Name, route.Certain, worked)
			}
			legs = append(legs, text)
		}
		return strings.Join(legs, ", ") + " | " + verdicts(j.Items)
	}
	w.Equal(follow("a"), "active cr certain=true worked=false, revoked cr certain=true worked=true, completed | ")
	w.Equal(follow("b"), "active cr certain=true worked=false | b:lost")
	w.FHIR.Put(rig.Edit(rig.WhatsApp("b", "active"), "medium.0.coding.0.code", "sms"))
	w.Equal(follow("b"), "active cr certain=false worked=false, active | ")
}
