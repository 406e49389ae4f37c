package rig

import (
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/memfhir"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

// InMemory is the stand-in in front of the in-memory server.
type InMemory struct {
	Server  *memfhir.Server
	StandIn *firearrow.Server
	// FHIR goes straight to the server, past the stand-in's switches and faults.
	FHIR FHIR
	// URL is the stand-in's, once Listen has been called.
	URL string
	// HTTP reaches the stand-in under any URL, without a socket.
	HTTP *http.Client
}

// NewInMemory makes an empty one.
func NewInMemory(t T) *InMemory {
	m := &InMemory{Server: memfhir.New(), URL: "http://standin.invalid/fhir"}
	m.FHIR = FHIR{T: t, URL: memfhir.Base, HTTP: &http.Client{Transport: direct{m.Server}}}
	m.StandIn = &firearrow.Server{Upstream: m.FHIR.URL, Transport: m.FHIR.HTTP.Transport, Now: time.Now}
	m.HTTP = &http.Client{Transport: direct{m.StandIn}}
	m.StandIn.Reset(firearrow.Switches{})
	return m
}

// Listen serves the stand-in on a loopback port.
func (m *InMemory) Listen() *InMemory {
	server := httptest.NewServer(m.StandIn)
	m.FHIR.T.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	m.URL = server.URL + "/fhir"
	return m
}

// DeliverTo has the server's messages put on queues.
func (m *InMemory) DeliverTo(enqueue func(queue, text string) error) {
	m.StandIn.Enqueue = enqueue
	m.Server.Deliver = func(id, endpoint string, envelope []byte) { _ = m.StandIn.Deliver(id, endpoint, envelope) }
}

// Client is the operator's own client, with waits cut short.
func (m *InMemory) Client() *fhir.Client {
	return fhir.New(fhir.Options{
		URL:         m.URL,
		HTTP:        m.HTTP,
		Concurrency: 4,
		Timeout:     time.Minute,
		Backoff:     time.Millisecond,
	})
}

// direct is a transport that calls a handler.
type direct struct{ http.Handler }

func (d direct) RoundTrip(r *http.Request) (resp *http.Response, err error) {
	defer func() {
		//nolint:errorlint // It is a panic's value, compared as net/http does.
		if cause := recover(); cause == http.ErrAbortHandler {
			err = io.ErrUnexpectedEOF
		} else if cause != nil {
			panic(cause)
		}
	}()
	r = r.Clone(r.Context())
	r.Body = cmp.Or(r.Body, io.ReadCloser(http.NoBody))
	recorder := httptest.NewRecorder()
	d.ServeHTTP(recorder, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return recorder.Result(), nil
}
