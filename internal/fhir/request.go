package fhir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v6"
)

// retryBudget is how long after its first attempt a request may still be sent again.
const retryBudget = 90 * time.Second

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

// line is how errors name the request.
func (r request) line() string { return strings.TrimSpace(r.method + " " + r.path) }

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
	started := time.Now()
	refreshed := false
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

// attempt sends a request once, within the limit on concurrent requests.
func (c *Client) attempt(ctx context.Context, req request) (reply, *Error) {
	token, err := c.token(ctx)
	if err != nil {
		return reply{}, unsent(req, err)
	}
	slot, err := c.server.limiter.acquire(ctx, lane{req.resourceType(), c.priority})
	if err != nil {
		return reply{}, unsent(req, err)
	}
	started := time.Now()
	rep, err := c.exchange(ctx, req, token)
	took := time.Since(started)
	timedOut := errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil
	c.server.limiter.release(slot, sample{
		class:      classOf(req, len(rep.body)),
		took:       took,
		overloaded: overloadStatus(rep.status) || timedOut,
	})
	if c.Observe != nil {
		c.Observe(req.method, rep.status, took)
	}
	if err != nil {
		return rep, unanswered(req, err)
	}
	return rep, judge(req, rep, token)
}

// token is empty for a client that has no credential.
func (c *Client) token(ctx context.Context) (string, error) {
	if c.Credential == nil {
		return "", nil
	}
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
	c.server.noteClock(reply{header: resp.Header})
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
	body.Grow(int(c.server.lastLongReply.Load() * 9 / 8))
	_, err = io.Copy(&body, io.LimitReader(r, MaxReply+1-short))
	if body.Len() > MaxReply {
		return "", ErrTooLarge
	}
	c.server.lastLongReply.Store(int64(body.Len()))
	return body.String(), err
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
