package fhir

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

func overloadStatus(status int) bool {
	return status == http.StatusTooManyRequests ||
		status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout
}

// unsent is the error of a request that never left the operator.
func unsent(req request, cause error) *Error {
	return &Error{request: req.line(), cause: cause, unsent: true}
}

// unanswered is the error of a request that got no whole reply.
func unanswered(req request, cause error) *Error {
	if urlErr, ok := errors.AsType[*url.Error](cause); ok {
		cause = urlErr.Err // Its own text has the query in it.
	}
	return &Error{request: req.line(), cause: cause, transient: !errors.Is(cause, ErrTooLarge)}
}

var errNotJSON = errors.New(
	"the reply is not whole JSON: check that fhir.url is the FHIR base, and any proxy on the way")

// judge returns nil for a reply that is a success, and of the kind that was asked for.
func judge(req request, rep reply, token string) *Error {
	resourceType := gjson.Get(rep.body, "resourceType").Str
	valid := input.ValidJSON(rep.body)
	var issues string
	var failed bool
	if valid && resourceType == "OperationOutcome" {
		diagnostics := req.diagnostics
		if rep.status == http.StatusUnauthorized {
			diagnostics = WithholdDiagnostics
		}
		issues, failed = renderOutcome(rep.body, diagnostics, token)
	}
	bodyMatters := rep.body != "" || req.expect != ""
	wrongType := req.expect != "" && resourceType != req.expect
	switch {
	case rep.status < 200 || rep.status >= 300:
		return refusal(req, rep, issues)
	case !valid && bodyMatters:
		return &Error{request: req.line(), cause: errNotJSON, transient: true}
	case failed || wrongType:
		expected := cmp.Or(req.expect, "success")
		cause := fmt.Errorf("the server answered %d, but not with a %s%s", rep.status, expected, issues)
		return &Error{request: req.line(), cause: cause, transient: true}
	}
	return nil
}

// refusal is the error of a reply whose status is not a success.
func refusal(req request, rep reply, issues string) *Error {
	status := strings.TrimSpace(fmt.Sprintf("%d %s", rep.status, http.StatusText(rep.status)))
	e := &Error{
		request:          req.line(),
		status:           rep.status,
		cause:            errors.New(status + cmp.Or(issues, advice(rep))),
		transient:        overloadStatus(rep.status) || rep.status == http.StatusRequestTimeout,
		unknownOperation: strings.Contains(req.path, "$") && strings.Contains(issues, "not-supported"),
	}
	if rep.status == http.StatusInternalServerError {
		if req.method == http.MethodGet {
			e.damaged = blamed(rep.body, req.resourceType())
		}
		e.transient = e.damaged == ""
	}
	return e
}

func advice(rep reply) string {
	switch {
	case rep.status == http.StatusUnauthorized:
		return ": check fhir.token, or fhir.auth and fhir.scope"
	case rep.status < 400:
		return ": redirects are not followed, so set fhir.url to the final address"
	}
	return ""
}

// blamed finds the resource in HAPI's words for a stored body that it cannot parse.
func blamed(outcome, resourceType string) string {
	match := unparsable.FindStringSubmatch(gjson.Get(outcome, "issue.0.diagnostics").Str)
	if match == nil || match[1] != resourceType || !ValidID(match[2]) {
		return ""
	}
	return strings.Clone(match[2])
}

var (
	unparsable = regexp.MustCompile(`Failed to parse database resource(?:: |\[)(\w+)/([\w.-]+)`)
	hapiCode   = regexp.MustCompile(`HAPI-\d{4}\b`)
	issueCode  = regexp.MustCompile(`^[a-z-]{1,20}$`)
)

// renderOutcome describes an OperationOutcome, and says whether it reports a failure. It never shows the token.
func renderOutcome(outcome string, diagnostics Diagnostics, token string) (text string, failed bool) {
	const shown, width = 3, 400
	for i, issue := range gjson.Get(outcome, "issue").Array() {
		severity := issue.Get("severity").Str
		failed = failed || severity == "error" || severity == "fatal"
		if i >= shown {
			continue
		}
		words := cmp.Or(issue.Get("diagnostics").Str, issue.Get("details.text").Str)
		if token != "" {
			words = strings.ReplaceAll(words, token, "***")
		}
		if diagnostics != QuoteDiagnostics {
			words = hapiCode.FindString(words)
		}
		code := issueCode.FindString(issue.Get("code").Str)
		text += ": " + strings.TrimSpace(fmt.Sprintf("[%s] %.*s", code, width, report.Line(words)))
	}
	return text, failed
}
