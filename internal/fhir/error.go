package fhir

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Diagnostics says what an error shows of the server's own words, which can echo a request and what it found.
type Diagnostics int

// The choices.
const (
	// WithholdDiagnostics shows only their codes.
	WithholdDiagnostics Diagnostics = iota
	// QuoteDiagnostics is for a request that involves no clinical content and no secret.
	QuoteDiagnostics
)

// Error is a request that did not succeed.
type Error struct {
	request string
	// status is the server's refusal. It is zero when there was no reply, or one that made no sense.
	status    int
	cause     error
	transient bool
	unsent    bool
	// unknownOperation says that the server does not have the operation that was called.
	unknownOperation bool
	// damaged is the id of the resource that the server blames for a 500.
	damaged string
}

func (e *Error) Error() string { return e.request + ": " + e.cause.Error() }
func (e *Error) Unwrap() error { return e.cause }

func asError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{}
}

// Status returns the HTTP status with which the server refused a request, or zero.
func Status(err error) int { return asError(err).status }

// Rejected reports whether the server answered that the request itself is wrong or not allowed.
func Rejected(err error) bool {
	e := asError(err)
	return e.status >= 400 && e.status != http.StatusUnauthorized && !e.transient && e.damaged == ""
}

// Unavailable reports whether a request failed for a reason that has nothing to do with what it asked for: the server
// is down or overloaded, or does not accept the operator's credential.
func Unavailable(err error) bool {
	e := asError(err)
	return e.unsent || e.status == http.StatusUnauthorized || e.transient && e.status != http.StatusInternalServerError
}

// NotRun reports whether a write is known to have had no effect.
func NotRun(err error) bool {
	e := asError(err)
	return e.unsent || e.status >= 400 && e.status < 500 && e.status != http.StatusRequestTimeout
}

// Conflict reports whether another writer came first, which means: read again.
func Conflict(err error) bool {
	return Status(err) == http.StatusConflict || Status(err) == http.StatusPreconditionFailed
}

// Gone reports whether the server says that the target does not exist. A 403 never does.
func Gone(err error) bool {
	return Status(err) == http.StatusNotFound || Status(err) == http.StatusGone
}

// ServerError reports whether the server answered that it failed itself.
func ServerError(err error) bool { return Status(err) == http.StatusInternalServerError }

// Damaged returns the id of the stored resource that the server says it cannot load, or "".
func Damaged(err error) string { return asError(err).damaged }

// UnknownOperation reports whether the server lacks the operation that was called.
func UnknownOperation(err error) bool { return asError(err).unknownOperation }

func overloadStatus(status int) bool {
	return status == http.StatusTooManyRequests ||
		status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout
}

// judge reports whether an exchange succeeded, and otherwise fills in why not.
func (e *Error) judge(req request, rep reply, err error, token string) bool {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err // Its own text has the query in it.
	}
	if err != nil {
		e.cause, e.transient = err, !errors.Is(err, ErrTooLarge)
		return false
	}
	succeeded := rep.status >= 200 && rep.status < 300
	resourceType := gjson.Get(rep.body, "resourceType").Str
	valid := input.ValidJSON(rep.body)
	var issues string
	var failed bool
	if valid && resourceType == "OperationOutcome" {
		issues, failed = renderOutcome(
			rep.body,
			req.diagnostics == QuoteDiagnostics && rep.status != http.StatusUnauthorized,
			token,
		)
	}
	switch {
	case !succeeded:
		e.status = rep.status
		e.transient = overloadStatus(rep.status) || rep.status == http.StatusInternalServerError ||
			rep.status == http.StatusRequestTimeout
		if req.method == http.MethodGet && rep.status == http.StatusInternalServerError {
			e.damaged = blamed(rep.body, req.resourceType())
			e.transient = e.damaged == ""
		}
		e.unknownOperation = strings.Contains(req.path, "$") && strings.Contains(issues, "not-supported")
		e.cause = errors.New(
			strings.TrimSpace(
				fmt.Sprintf("%d %s", rep.status, http.StatusText(rep.status)),
			) + cmp.Or(
				issues,
				advice(rep),
			),
		)
	case !valid && (rep.body != "" || req.expect != ""):
		e.cause, e.transient = errors.New(
			"the reply is not whole JSON: check that fhir.url is the FHIR base, and any proxy on the way",
		), true
	case failed || req.expect != "" && resourceType != req.expect:
		e.cause, e.transient = fmt.Errorf(
			"the server answered %d, but not with a %s%s",
			rep.status,
			cmp.Or(req.expect, "success"),
			issues,
		), true
	default:
		return true
	}
	return false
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

// renderOutcome describes an OperationOutcome, and says whether it reports a failure. Without quote, only codes
// are shown, because diagnostics echo values.
func renderOutcome(outcome string, quote bool, token string) (text string, failed bool) {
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
		if !quote {
			words = hapiCode.FindString(words)
		}
		text += ": " + strings.TrimSpace(
			fmt.Sprintf("[%s] %.*s", issueCode.FindString(issue.Get("code").Str), width, report.Line(words)),
		)
	}
	return text, failed
}

// retryAfter is how long the server asked to be left alone.
func retryAfter(rep reply) time.Duration {
	value := rep.header.Get("Retry-After")
	if ms, err := strconv.ParseUint(rep.header.Get("X-Ms-Retry-After-Ms"), 10, 32); err == nil {
		return time.Duration(ms) * time.Millisecond
	}
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return max(0, at.Sub(rep.clock()))
	}
	return 0
}
