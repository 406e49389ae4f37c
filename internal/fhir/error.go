package fhir

import (
	"errors"
	"net/http"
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
	outage := e.transient && e.status != http.StatusInternalServerError
	return e.unsent || e.status == http.StatusUnauthorized || outage
}

// NotRun reports whether a write is known to have had no effect.
func NotRun(err error) bool {
	e := asError(err)
	refused := e.status >= 400 && e.status < 500 && e.status != http.StatusRequestTimeout
	return e.unsent || refused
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
