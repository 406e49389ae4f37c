package intake

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
	"go.uber.org/zap"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

func handshake(w http.ResponseWriter, r *http.Request, _ string) (any, error) {
	w.Header().Set("Allow", "POST")
	if origin := r.Header.Get("WebHook-Request-Origin"); origin != "" {
		w.Header().Set("WebHook-Allowed-Origin", origin)
		w.Header().Set("WebHook-Allowed-Rate", "*")
	}
	return struct{}{}, nil
}

type eventResult struct {
	EventID string             `json:"eventId,omitempty"`
	Outcome projection.Outcome `json:"outcome"`
}

func (l *Listener) events(_ http.ResponseWriter, _ *http.Request, body string) (any, error) {
	answer := struct {
		Results  []eventResult `json:"results"`
		Rejected []string      `json:"rejected"`
	}{[]eventResult{}, []string{}}
	// Sending a malformed event again cannot mend it, and failing on it would hold up the good ones.
	reject := func(reason string) {
		answer.Rejected = append(answer.Rejected, reason)
		l.Count("events", outcomeRejected)
		l.Log.Warn("dropped a malformed event", zap.String("reason", reason))
	}
	if !input.ValidJSON(body) {
		reject("the body is not JSON")
		return answer, nil
	}
	if gjson.Get(body, "#").Int() > maxEvents {
		reason := fmt.Sprintf("the batch has more than the limit of %d events", maxEvents)
		return nil, refusal{http.StatusRequestEntityTooLarge, reason}
	}
	var hints []projection.Hint
	for i, event := range gjson.Parse(body).Array() {
		if eventType(event) == validationEvent {
			return map[string]string{"validationResponse": event.Get("data.validationCode").Str}, nil
		}
		hint, err := eventHint(event)
		if err != nil {
			reject(fmt.Sprintf("event %d: %v", i+1, err))
			continue
		}
		hints = append(hints, hint)
		answer.Results = append(answer.Results, eventResult{EventID: event.Get("id").String()})
	}
	outcomes, err := l.submit("events", hints...)
	for i, outcome := range outcomes {
		answer.Results[i].Outcome = outcome
	}
	return answer, err
}

func (l *Listener) submit(route string, hints ...projection.Hint) (outcomes []projection.Outcome, err error) {
	for i, result := range l.Batcher.Submit(hints) {
		outcomes = append(outcomes, result.Outcome)
		if result.Err != nil {
			l.Count(route, outcomeFailed)
			err = fmt.Errorf("%s/%s: %w", hints[i].Type, hints[i].ID, result.Err)
		} else {
			l.Count(route, string(result.Outcome))
		}
	}
	return outcomes, err
}

func (l *Listener) hook(_ http.ResponseWriter, r *http.Request, body string) (any, error) {
	resource := gjson.Parse(body)
	namesNothing := strings.TrimSpace(body) == "" || resource.Get("resourceType").Str == "Bundle"
	if r.PathValue("id") == "" && namesNothing {
		l.Ping()
		return hookAnswer("information", "SweepRequested"), nil
	}
	hint, err := hookHint(resource, r.PathValue("type"), r.PathValue("id"))
	if err != nil {
		l.Count("hook", outcomeRejected)
		l.Log.Warn("dropped a malformed rest-hook", zap.Error(err))
		return hookAnswer("warning", outcomeRejected+": "+err.Error()), nil
	}
	hint.Deleted = r.Method == http.MethodDelete
	outcomes, err := l.submit("hook", hint)
	return hookAnswer("information", string(outcomes[0])), err
}

// hookHint goes by the path if it names a resource. The body then gives only the version, if it is that resource.
func hookHint(resource gjson.Result, pathType, pathID string) (projection.Hint, error) {
	hint, err := resourceHint(resource)
	agrees := err == nil && hint.Type == pathType && hint.ID == pathID
	if pathID == "" || agrees {
		return hint, err
	}
	return newHint(pathType, pathID, gjson.Result{})
}

// hookAnswer is a FHIR resource, because HAPI parses the answer, and takes anything else for a failed delivery.
func hookAnswer(severity, text string) any {
	return map[string]any{
		"resourceType": "OperationOutcome",
		"issue":        []map[string]string{{"severity": severity, "code": "informational", "diagnostics": text}},
	}
}

func (l *Listener) dispatch(_ http.ResponseWriter, _ *http.Request, body string) (any, error) {
	hint, err := newHint(gjson.Get(body, "resourceType").Str, gjson.Get(body, "id").Str, gjson.Result{})
	if err != nil {
		l.Count("dispatch", outcomeRejected)
		return nil, refusal{http.StatusBadRequest, `the body must be {"resourceType": ..., "id": ...}`}
	}
	outcomes, err := l.submit("dispatch", hint)
	return eventResult{Outcome: outcomes[0]}, err
}

func (l *Listener) projection(_ http.ResponseWriter, r *http.Request, _ string) (any, error) {
	notFound := refusal{http.StatusNotFound, "the view does not exist, or does not hold this resource"}
	if !fhir.ValidID(r.PathValue("id")) || !view.ValidName(r.PathValue("view")) {
		return nil, notFound
	}
	stored, err := l.Reader.Read(r.Context(), r.PathValue("view"), r.PathValue("id"))
	if stored == nil && err == nil {
		return nil, notFound
	}
	return stored, err
}
