package deliveries_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/deliveries"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

func (w *world) mustResend(again bool, only ...string) string {
	w.Helper()
	_, err := w.resend(again, only...)
	rig.Must(w, err)
	return w.triggered()
}

func TestAVersionGoesOnceUnlessAPersonAsksAgain(t *testing.T) {
	w := newWorld(t)
	w.loseThree()
	w.problems()
	preview, err := w.tracker.Resend(
		w.Context(),
		w.question(),
		deliveries.Resending{Preview: true, Obstacle: noObstacle},
	)
	w.Equal([]any{err, len(preview.ToResend), w.triggered()}, []any{nil, 2, ""})
	w.Equal(w.mustResend(false), "a b")
	w.declared.Name, w.declared.Tag.System = "renamed", ""
	w.Equal(w.mustResend(false), "")
	w.Equal(w.mustResend(false, "a", "edge"), "edge")
	w.Equal([]any{w.problems(), w.items()}, []any{"", "edge:resent a:resent b:resent"})
	w.Equal(w.mustResend(true, "CommunicationRequest/b"), "b")
	_, err = w.resend(false, "other")
	w.Contains(fmt.Sprint(err), "other is not among")
}

func TestEightTerminalsSendEachOnce(t *testing.T) {
	w := newWorld(t)
	w.loseThree()
	w.tracker.FHIR.Audit = nil
	rig.Parallel(8, 8, func(int) {
		if _, err := w.resend(false); err != nil {
			t.Error(err)
		}
	})
	w.Equal(w.triggered(), "a b")
}

func TestAResendWhoseAnswerIsLostIsAMaybeAndOneThatIsRefusedIsNone(t *testing.T) {
	w := newWorld(t)
	w.loseThree()
	w.StandIn.Inject(
		firearrow.Fault{Kind: firearrow.Status, Status: http.StatusForbidden, Contains: "$trigger", Times: 1},
	)
	_, err := w.resend(false)
	w.Equal([]any{err != nil, w.items()}, []any{true, "edge:maybe a:lost b:lost"})
	w.StandIn.Inject(firearrow.Fault{Kind: firearrow.LostReply, Contains: "$trigger", Times: 1})
	_, err = w.resend(false, "a", "b")
	w.Contains(fmt.Sprint(err), "may or may not have been sent")
	w.Equal([]any{w.triggered(), w.items(), w.problems()}, []any{"a b", "edge:maybe a:maybe b:maybe", "missed cr"})
	w.Equal([]any{w.mustResend(false, "a"), w.mustResend(true), w.mustResend(true, "a")}, []any{"", "", "a"})
}

func TestNothingIsSentThatCannotBeRecordedOrHasMovedOn(t *testing.T) {
	w := newWorld(t)
	w.loseThree()
	movesOn := func(context.Context, deliveries.Way) error {
		w.request(310, "a", "revoked")
		return nil
	}
	w.SQL(`ALTER TABLE operator.marks ADD CONSTRAINT full_disk CHECK (resends = 0)`)
	_, err := w.resend(false)
	w.Equal([]any{err != nil, w.triggered()}, []any{true, ""})
	w.SQL(`ALTER TABLE operator.marks DROP CONSTRAINT full_disk`)
	_, err = w.tracker.Resend(w.Context(), w.question(), through(movesOn))
	w.Equal([]any{err, w.triggered()}, []any{nil, "b"})
}

func TestAResendIsRefusedWhileItCouldBeLostOrBeADouble(t *testing.T) {
	stalled := func(context.Context, deliveries.Way) error { return errors.New("stalled") }
	for want, story := range map[string]func(w *world) deliveries.Resending{
		"run operator reconcile cr --reactivate": func(w *world) deliveries.Resending {
			w.edit("status", "off")
			return through(noObstacle)
		},
		"not one active copy as declared": func(w *world) deliveries.Resending {
			w.edit("channel.endpoint", "elsewhere")
			return through(noObstacle)
		},
		"was silent from": func(w *world) deliveries.Resending {
			w.tracker.Silent(w.now())
			w.problems()
			return through(noObstacle)
		},
		"stalled": func(*world) deliveries.Resending { return through(stalled) },
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			w.loseThree()
			_, err := w.tracker.Resend(w.Context(), w.question(), story(w))
			w.Contains(fmt.Sprint(err), want)
			w.Equal([]any{w.triggered(), w.items()}, []any{"", "edge:maybe a:lost b:lost"})
		})
	}
}

func TestAGapThatWasAStopSaysWhoAndWhy(t *testing.T) {
	w := newWorld(t)
	w.at(80).edit("status", "error")
	w.at(100).edit("status", "off")
	stop := func(at time.Duration, reason string) report.Audit {
		change := report.Change{Action: report.Stop, Resource: "Subscription/" + w.live().Get("id").Str}
		return report.Audit{Time: w.began.Add(at), Actor: "on-call", Reason: reason, Change: change}
	}
	rig.Must(
		t,
		postgres.Control{
			DB: w.DB,
		}.AppendAudit(
			w.Context(),
			[]report.Audit{stop(101*time.Second, "doubles"), stop(140*time.Second, "later")},
		),
	)
	w.Equal(w.at(200).ask().Gaps[0].Stop, &deliveries.Stop{Actor: "on-call", Reason: "doubles"})
}

func TestAPlanThatHasASubscriptionOrAClaimIsNotSentToBeSubscribed(t *testing.T) {
	w := newWorld(t)
	w.declared.Criteria, w.declared.Channel = "CarePlan?status=active", subscriptions.QueueChannel("fhir-events")
	w.repair()
	w.at(100).delete()
	for _, plan := range []string{"bare", "claimed", "subscribed"} {
		w.at(120).FHIR.Put(rig.CarePlan(plan, "active"))
	}
	w.FHIR.Put(rig.DueEvents("subscribed", w.now().Add(time.Hour)))
	_, err := postgres.Claims{DB: w.DB}.Claim(w.Context(), "claimed", 0)
	rig.Must(t, err)
	w.at(200).repair()
	a, err := w.resend(false)
	w.Equal([]any{err, w.triggered(), len(a.Notes)}, []any{nil, "bare", 2})
}

func TestTheAuditTrailNamesNoPatient(t *testing.T) {
	w := newWorld(t)
	w.declared.Criteria = "Patient?"
	w.repair()
	w.at(100).delete()
	w.at(120).FHIR.Put(`{"resourceType":"Patient","id":"secret"}`)
	w.at(200).repair()
	w.Equal(w.mustResend(false), "secret")
	w.Equal(w.lastAudit.Load().Notes, []string{"1 Patient"})
}

func TestWhatWaitsOnTheQueueIsNotSentBesideIt(t *testing.T) {
	w := newWorld(t)
	w.loseThree()
	waiting := deliveries.Waiting{Versions: map[string]string{"CommunicationRequest/edge": "1"}, HasMore: true}
	how := through(noObstacle)
	how.Waiting = func(context.Context, string) (deliveries.Waiting, error) { return waiting, nil }
	_, err := w.tracker.Resend(w.Context(), w.question("edge", "a"), how)
	w.Contains(fmt.Sprint(err), "more than can be seen")
	waiting.HasMore = false
	_, err = w.tracker.Resend(w.Context(), w.question("edge", "a"), how)
	w.Equal([]any{err, w.triggered()}, []any{nil, "a"})
}

func TestAgainRepeatsAnEarlierIncidentOnlyByName(t *testing.T) {
	w := newWorld(t)
	w.loseThree()
	w.Equal([]string{w.mustResend(false), w.at(400).mustResend(true)}, []string{"a b", "a b"})
	w.Equal([]string{w.at(9000).mustResend(true), w.mustResend(true, "a")}, []string{"", "a"})
	w.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: http.StatusForbidden, Contains: "$trigger"})
	_, err := w.resend(true, "b")
	w.Equal([]any{err != nil, w.items()}, []any{true, "edge:maybe a:resent b:resent"})
}

func TestAResendThatFallsInAGapMayBeLostToo(t *testing.T) {
	w := newWorld(t)
	w.loseThree()
	w.Equal([]string{w.mustResend(false, "edge", "a", "b"), w.problems()}, []string{"a b edge", ""})
	w.tracker.Silent(w.began.Add(280 * time.Second))
	w.tracker.Heard(w.began.Add(420 * time.Second))
	w.request(450, "edge", "completed")
	w.Equal([]string{w.at(500).problems(), w.items()}, []string{"missed cr", "a:maybe b:maybe"})
	w.Equal([]string{w.mustResend(true, "a", "b"), w.problems(), w.gaps()}, []string{"a b", "", ""})
}
