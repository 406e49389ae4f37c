package intake

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/projection"
)

const (
	maxBody   = 4 << 20
	maxEvents = 5000
	// maxInFlight bounds the bodies being worked on. Each counts as at least leastWeight, which bounds their number.
	maxInFlight = 16 << 20
	leastWeight = 16 << 10
	admitWait   = 4 * time.Second
)

// The outcomes that are counted besides the handler's own.
const (
	outcomeRejected = "Rejected"
	outcomeFailed   = "Failed"
	outcomePutBack  = "PutBack"
	outcomePoison   = "Poison"
)

// IsFailure reports whether a counted outcome is that of a hint that could not be read or stored.
func IsFailure(outcome string) bool { return outcome == outcomeFailed || outcome == outcomePutBack }

// Reader reads one resource back from a live view. It returns nil for one that is not there.
type Reader interface {
	Read(ctx context.Context, view, id string) (*projection.Stored, error)
}

// Listener serves the intake endpoints.
type Listener struct {
	Callers Callers
	Batcher *Batcher
	Reader  Reader
	// Ping asks for an early sweep.
	Ping func()
	// Count is told what became of each notification.
	Count func(route, outcome string)
	Log   *zap.Logger

	inFlight *semaphore.Weighted
}

// refusal is an answer other than 200.
type refusal struct {
	status int
	reason string
}

func (r refusal) Error() string { return r.reason }

// endpoint returns what to answer with. An error that is not a refusal is a 503, which asks the sender to try again.
type endpoint func(w http.ResponseWriter, r *http.Request, body string) (any, error)

// authorizer returns errDenied for a caller who may not call, and another error if it cannot tell.
type authorizer func(*http.Request) error

// Handler returns the routes.
func (l *Listener) Handler() http.Handler {
	l.inFlight = semaphore.NewWeighted(maxInFlight)
	mux := http.NewServeMux()
	route := func(pattern string, authorize authorizer, serve endpoint) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			answer, err := l.admit(w, r, authorize, serve)
			l.respond(w, pattern, answer, err)
		})
	}
	route("POST /events", l.Callers.authorizeCaller, l.events)
	route("OPTIONS /events", l.Callers.authorizeCaller, handshake)
	for _, method := range []string{"POST", "PUT", "DELETE"} {
		for _, path := range []string{"/hook", "/hook/{$}", "/hook/{type}", "/hook/{type}/{id}"} {
			route(method+" "+path, l.Callers.authorizeCaller, l.hook)
		}
	}
	route("POST /dispatch", l.Callers.authorizeDispatcher, l.dispatch)
	route("GET /projection/{view}/{id}", l.Callers.authorizeCaller, l.projection)
	return mux
}

// admit serves a request once its caller is known and there is room for its body.
func (l *Listener) admit(w http.ResponseWriter, r *http.Request, authorize authorizer, serve endpoint) (any, error) {
	err := authorize(r)
	if errors.Is(err, errDenied) {
		return nil, refusal{http.StatusUnauthorized, err.Error()}
	}
	if err != nil {
		return nil, err
	}
	tooLarge := refusal{http.StatusRequestEntityTooLarge, "the body is larger than the limit of 4 MiB"}
	if r.ContentLength > maxBody {
		return nil, tooLarge
	}
	weight := max(r.ContentLength, leastWeight)
	if r.ContentLength < 0 {
		weight = maxBody
	}
	ctx, cancel := context.WithTimeout(r.Context(), admitWait)
	defer cancel()
	if l.inFlight.Acquire(ctx, weight) != nil {
		return nil, errBusy
	}
	defer func() { l.inFlight.Release(weight) }()
	body, err := io.ReadAll(input.Text(http.MaxBytesReader(w, r.Body, maxBody)))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge
	}
	if input.IsNotText(err) {
		body = []byte("not text") // It is malformed like any other body that is not JSON.
	} else if err != nil {
		return nil, fmt.Errorf("read the body: %w", err)
	}
	if spare := weight - max(int64(len(body)), leastWeight); spare > 0 {
		l.inFlight.Release(spare)
		weight -= spare
	}
	return serve(w, r, string(body))
}

func (l *Listener) respond(w http.ResponseWriter, pattern string, answer any, err error) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	if err != nil {
		refused, ok := errors.AsType[refusal](err)
		if !ok {
			refused = refusal{http.StatusServiceUnavailable, "a service that the operator needs has failed: try again"}
			w.Header().Set("Retry-After", "10")
		}
		l.Log.Warn("a request was refused",
			zap.String("route", pattern), zap.Int("status", refused.status), zap.Error(err))
		w.WriteHeader(refused.status)
		answer = map[string]string{"error": refused.reason}
	}
	_ = json.NewEncoder(w).Encode(answer) // A caller that has gone will send it again.
}
