package fhir

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/klauspost/compress/gzhttp"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// MaxReply is the size of the largest reply, after decompression.
const MaxReply = 32 << 20

const (
	defaultAttempts = 5
	// retryBudget is how long after its first attempt a request may still be sent again.
	retryBudget = 90 * time.Second
)

// ErrTooLarge is the cause of an error for a reply past MaxReply.
var ErrTooLarge = errors.New("the reply is larger than the limit of 32 MiB")

// Options configure a Client.
type Options struct {
	// URL is the server's base, without a trailing slash.
	URL         string
	Credential  Credential
	Concurrency int
	Timeout     time.Duration
	ReadOnly    bool
	// HTTP sends the requests.
	HTTP *http.Client
	// Backoff is the wait before the first retry. It doubles from there.
	Backoff time.Duration
	// Audit, if set, is told of every write, whether or not it succeeded.
	Audit func(reason string, change report.Change, err error)
	// Observe, if set, is told the status of every attempt. Zero is no reply.
	Observe func(method string, status int, took time.Duration)
}

// Client is safe for concurrent use. Those derived from it share its limit on concurrent requests.
type Client struct {
	*shared
	urgent   bool
	attempts int
}

type shared struct {
	Options
	limiter      *limiter
	lastLong     atomic.Int64
	capabilities capabilityCache
	names        names
}

// New makes a client. It sends nothing.
func New(options Options) *Client {
	return &Client{
		shared:   &shared{Options: options, limiter: newLimiter(options.Concurrency)},
		attempts: defaultAttempts,
	}
}

// NewHTTP makes an HTTP client that asks for gzip and follows no redirect. Nil roots are the system's.
func NewHTTP(roots *x509.CertPool) *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 64
	transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	return &http.Client{
		Transport:     gzhttp.Transport(transport, gzhttp.TransportEnableZstd(false)),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Urgent returns a client whose requests go ahead of the others.
func (c *Client) Urgent() *Client { return &Client{c.shared, true, c.attempts} }

// Once returns a client that does not retry, for callers that have a better way to try again.
func (c *Client) Once() *Client { return &Client{c.shared, c.urgent, 1} }

// Limit is how many requests may be under way just now.
func (c *Client) Limit() int { return c.limiter.current() }

type request struct {
	method string
	// path is relative to the base. Errors show it, and never the query.
	path   string
	query  url.Values
	header http.Header
	body   string
	// expect is the resourceType of a good reply. Empty accepts any, or none.
	expect string
	// unrepeatable marks a write that would do its work twice if sent twice.
	unrepeatable bool
	diagnostics  Diagnostics
}

func (r request) resourceType() string {
	resourceType, _, _ := strings.Cut(r.path, "/")
	return resourceType
}

type reply struct {
	status int
	header http.Header
	body   string
}

// clock is the server's time, to the second, or ours if it does not say.
func (r reply) clock() time.Time {
	if t, err := http.ParseTime(r.header.Get("Date")); err == nil {
		return t
	}
	return time.Now()
}

// do sends a request until it succeeds or may not be repeated. An error may come with the reply that caused it.
func (c *Client) do(ctx context.Context, req request) (reply, error) {
	if err := c.permit(req); err != nil {
		return reply{}, err
	}
	waits := backoff.ExponentialBackOff{
		InitialInterval:     c.Backoff,
		RandomizationFactor: 0.5,
		Multiplier:          2,
		MaxInterval:         10 * time.Second,
	}
	waits.Reset()
	started, refreshed := time.Now(), false
	for attempt := 1; ; attempt++ {
		rep, failure := c.attempt(ctx, req)
		if failure == nil {
			return rep, nil
		}
		if rep.status == http.StatusUnauthorized && c.Credential != nil && !refreshed {
			c.Credential.Forget()
			refreshed = true
			continue
		}
		wait := waits.NextBackOff() + retryAfter(rep)
		repeatable := failure.transient && (!req.unrepeatable || rep.status == http.StatusTooManyRequests)
		if !repeatable || attempt >= c.attempts || time.Since(started)+wait > retryBudget {
			return rep, failure
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return rep, failure
		}
	}
}

func (c *Client) attempt(ctx context.Context, req request) (reply, *Error) {
	failure := &Error{request: strings.TrimSpace(req.method + " " + req.path)}
	var token string
	if c.Credential != nil {
		if token, failure.cause = c.token(ctx); failure.cause != nil {
			failure.unsent = true
			return reply{}, failure
		}
	}
	slot, err := c.limiter.acquire(ctx, lane{req.resourceType(), c.urgent})
	if err != nil {
		failure.cause, failure.unsent = err, true
		return reply{}, failure
	}
	started := time.Now()
	rep, err := c.exchange(ctx, req, token)
	took := time.Since(started)
	c.limiter.release(slot, sample{
		class: classOf(req, len(rep.body)), took: took,
		overloaded: overloadStatus(rep.status) || errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil,
	})
	if c.Observe != nil {
		c.Observe(req.method, rep.status, took)
	}
	if failure.judge(req, rep, err, token) {
		return rep, nil
	}
	return rep, failure
}

func (c *Client) token(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	token, err := c.Credential.Token(ctx)
	if err != nil {
		return "", fmt.Errorf("get a token: %w", err)
	}
	return token, nil
}

func (c *Client) exchange(ctx context.Context, req request, token string) (reply, error) {
	if req.method != http.MethodGet {
		// A write that has begun runs to its end, so that a shutdown does not leave its outcome unknown.
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	target := strings.TrimSuffix(c.URL+"/"+req.path, "/")
	if len(req.query) > 0 {
		target += "?" + req.query.Encode()
	}
	r, err := http.NewRequestWithContext(ctx, req.method, target, strings.NewReader(req.body))
	if err != nil {
		return reply{}, err
	}
	r.Header.Set("Accept", "application/fhir+json")
	r.Header.Set("User-Agent", "fhir-operator")
	// HAPI answers a repeated search from a cache for a minute, even when it found nothing.
	r.Header.Set("Cache-Control", "no-cache")
	maps.Copy(r.Header, req.header)
	if req.body != "" {
		r.Header.Set("Content-Type", "application/fhir+json")
	}
	if token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := c.HTTP.Do(r)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	body, err := c.readBody(resp.Body)
	if err != nil {
		return reply{}, err
	}
	return reply{resp.StatusCode, resp.Header, strings.TrimPrefix(body, "\ufeff")}, nil
}

// readBody expects a long reply to be about as long as the last, so that a sweep allocates each page once.
func (c *Client) readBody(r io.Reader) (string, error) {
	const short = 16 << 10
	var body strings.Builder
	_, err := io.CopyBuffer(&body, io.LimitReader(r, short), make([]byte, 1<<10))
	if err != nil || body.Len() < short {
		return body.String(), err
	}
	body.Grow(int(c.lastLong.Load() * 9 / 8))
	if _, err = io.Copy(&body, io.LimitReader(r, MaxReply+1-short)); body.Len() > MaxReply {
		return "", ErrTooLarge
	}
	c.lastLong.Store(int64(body.Len()))
	return body.String(), err
}
