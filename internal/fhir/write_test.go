package fhir_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/fhiroperator/fhir-operator/dev/expect"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

func TestEachWriteIsGuardedAndAudited(t *testing.T) {
	sent := make(chan string, 1)
	c := serving(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		guard := r.Header.Get("If-Match") + r.Header.Get("If-None-Exist")
		sent <- fmt.Sprintf("%s %s %s %s", r.Method, r.URL.Path, guard, body)
		if r.Method != http.MethodPost {
			w.WriteHeader(http.StatusConflict)
			return
		}
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, `{"resourceType":"Subscription","id":"7"}`)
	})
	var audited []string
	c.Audit = func(reason string, change report.Change, err error) {
		audited = append(audited, fmt.Sprintf("%s %s %d", reason, change.Resource, fhir.Status(err)))
	}

	created, err := c.CreateSubscription(t.Context(), "{}", "_tag=t", fhir.Intent{Reason: "missing"})
	rig.Must(t, err)
	expect.Equal(t, []any{created, <-sent}, []any{true, "POST /Subscription _tag=t {}"})

	intent := fhir.Intent{Reason: "stale", Change: report.Change{Resource: "Subscription/7"}}
	err = c.UpdateSubscription(t.Context(), "7", "2", "{}", intent)
	expect.Equal(t, []any{fhir.Conflict(err), <-sent}, []any{true, `PUT /Subscription/7 W/"2" {}`})
	err = c.DeleteSubscription(t.Context(), "7", "2", intent)
	expect.Equal(t, []any{fhir.Conflict(err), <-sent}, []any{true, `DELETE /Subscription/7/_history/2 W/"2" `})

	want := []string{"missing Subscription/7 0", "stale Subscription/7 409", "stale Subscription/7 409"}
	expect.Equal(t, audited, want)
}

func TestAnOperationThatTheServerLacks(t *testing.T) {
	c := serving(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, `{"resourceType":"OperationOutcome","issue":[{"severity":"error","code":"not-supported"}]}`)
	})
	called := c.Call(t.Context(), "CarePlan/1", fhir.OpRenew, nil, fhir.Intent{})
	_, read := c.Read(t.Context(), "CarePlan", "1")
	expect.Equal(t, []bool{fhir.UnknownOperation(called), fhir.UnknownOperation(read)}, []bool{true, false})
}
