package fhir

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/gzhttp"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// MaxReply is the size of the largest reply, after decompression.
const MaxReply = 32 << 20

const defaultAttempts = 5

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

// Client is safe for concurrent use. Those derived from it share its options and its limit on concurrent requests.
type Client struct {
	*Options
	server   *server
	priority priority
	attempts int
}

// server is what a client, and those derived from it, have learned of the server.
type server struct {
	limiter *limiter
	// lastLongReply is the length of the latest reply that was not short.
	lastLongReply atomic.Int64
	// ahead is how far the server's clock was ahead of ours at the latest reply.
	ahead        atomic.Int64
	capabilities capabilityCache
	names        names
}

// New makes a client. It sends nothing.
func New(options Options) *Client {
	return &Client{
		Options:  &options,
		server:   &server{limiter: newLimiter(options.Concurrency)},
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
func (c *Client) Urgent() *Client {
	derived := *c
	derived.priority = urgent
	return &derived
}

// Once returns a client that does not retry, for callers that have a better way to try again.
func (c *Client) Once() *Client {
	derived := *c
	derived.attempts = 1
	return &derived
}

// Limit is how many requests may be under way just now.
func (c *Client) Limit() int { return c.server.limiter.current() }

// ServerNow is the time on the server's clock, to about a second. It is ours until the server has answered.
func (c *Client) ServerNow() time.Time { return time.Now().Add(time.Duration(c.server.ahead.Load())) }

// noteClock takes no difference for a skew that the whole seconds of a Date header could explain.
func (s *server) noteClock(rep reply) {
	ahead := time.Until(rep.clock())
	if ahead.Abs() < 2*time.Second {
		ahead = 0
	}
	s.ahead.Store(int64(ahead))
}
