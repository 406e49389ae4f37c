package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"

	"github.com/fhiroperator/fhir-operator/dev/rig"
)

// usage is what a client has cost a server. Its bytes are those of the replies' bodies, as they were sent.
type usage struct{ requests, bytes, entries int }

func (u usage) plus(other usage, times float64) usage {
	add := func(a, b int) int { return a + int(float64(b)*times) }
	return usage{add(u.requests, other.requests), add(u.bytes, other.bytes), add(u.entries, other.entries)}
}

func (u usage) String() string {
	return fmt.Sprintf("%d requests, %.2f MB", u.requests, float64(u.bytes)/1e6)
}

// meter stands before a FHIR server, and counts. It takes processor time, so nothing through it is a rate.
type meter struct {
	URL string

	mu   sync.Mutex
	used usage
}

func newMeter(t rig.T, server string) *meter {
	target, err := url.Parse(server)
	rig.Must(t, err)
	m := new(meter)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: target.Scheme, Host: target.Host})
	proxy.ModifyResponse = m.count
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	listener := httptest.NewServer(proxy)
	t.Cleanup(listener.Close)
	m.URL = listener.URL + target.Path
	return m
}

func (m *meter) count(resp *http.Response) error {
	sent, err := io.ReadAll(resp.Body)
	if err != nil {
		return err
	}
	resp.Body = io.NopCloser(bytes.NewReader(sent))
	text := sent
	if unzipped, err := gzip.NewReader(bytes.NewReader(sent)); err == nil {
		text, _ = io.ReadAll(unzipped) // The operator reports one that is broken.
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.used = m.used.plus(usage{1, len(sent), bytes.Count(text, []byte(`"lastUpdated"`)) - clockOf(text)}, 1)
	return nil
}

// clockOf counts the time that a Bundle has of its own.
func clockOf(text []byte) int {
	if bytes.Contains(text[:min(len(text), 40)], []byte(`"Bundle"`)) {
		return 1
	}
	return 0
}

// during returns what some work costs.
func (m *meter) during(work func()) usage {
	read := func() usage {
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.used
	}
	before := read()
	work()
	return read().plus(before, -1)
}
