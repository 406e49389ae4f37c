package stack

import (
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
)

// Stack is everything that the operator talks to.
type Stack struct {
	// Postgres is the operator's. HAPI has a cluster of its own, so that either can be stopped alone.
	Postgres, HAPIPostgres *Postgres
	HAPI                   *Service
	Azurite                *Azurite
	StandIn                *firearrow.Server
	// URL is the FHIR base behind the stand-in, and HAPIURL is HAPI's own.
	URL, HAPIURL string

	proxy *http.Server
}

// Tuning is the option that says how far Java compiles HAPI.
type Tuning string

// The tunings.
const (
	// QuickToStart spares the optimizing compiler, which takes more of a small machine than a short run gets back.
	QuickToStart Tuning = "-XX:TieredStopAtLevel=1"
	// FastWhenWarm is Java's default, and the one to measure.
	FastWhenWarm Tuning = "-XX:TieredStopAtLevel=4"
)

// Start returns when everything answers.
func Start(tuning Tuning) (*Stack, error) {
	s := new(Stack)
	root, err := Root()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	var starts errgroup.Group
	starts.Go(func() error { return s.startHAPI(root, "http://"+listener.Addr().String()+"/messages", tuning) })
	starts.Go(func() (err error) {
		s.Postgres, err = StartPostgres(false)
		if err != nil {
			return err
		}
		s.Azurite, err = StartAzurite()
		return err
	})
	if err := starts.Wait(); err != nil {
		s.Close()
		return nil, errors.Join(err, listener.Close())
	}
	s.StandIn = &firearrow.Server{
		Upstream:  s.HAPIURL,
		Transport: &http.Transport{MaxIdleConnsPerHost: 64},
		Token:     "fa_" + rand.Text(),
		Enqueue:   s.Azurite.Enqueue,
		Now:       time.Now,
	}
	s.StandIn.Reset(firearrow.Switches{})
	s.URL = "http://" + listener.Addr().String() + "/fhir"
	s.proxy = &http.Server{Handler: s.StandIn, ReadHeaderTimeout: time.Minute}
	go func() { _ = s.proxy.Serve(listener) }()
	return s, nil
}

func (s *Stack) startHAPI(root, receiver string, tuning Tuning) (err error) {
	s.HAPIPostgres, err = StartPostgres(false)
	if err != nil {
		return err
	}
	if err := s.HAPIPostgres.Exec("postgres", "CREATE DATABASE hapi"); err != nil {
		return err
	}
	s.HAPI, err = newService("hapi", asCaller)
	if err != nil {
		return err
	}
	target := filepath.Join(root, "dev", "hapi", "target")
	s.HAPIURL = "http://" + address(s.HAPI.Port) + "/fhir"
	s.HAPI.command = []string{
		"java",
		"-Xmx2g",
		"-XX:+UseParallelGC",
		string(tuning),
		"-cp", target + "/classes:" + target + "/lib/*",
		"devstack.Hapi",
		"--server.port=" + strconv.Itoa(s.HAPI.Port),
		"--outbox-poll-ms=200",
		"--jdbc-url=jdbc:postgresql://" + address(s.HAPIPostgres.Port) + "/hapi?user=postgres",
		"--message-receiver=" + receiver,
	}
	s.HAPI.ready = func() error {
		resp, err := http.Get(s.HAPIURL + "/metadata")
		if err == nil && resp.Body.Close() == nil && resp.StatusCode != http.StatusOK {
			err = errors.New(resp.Status)
		}
		return err
	}
	return s.HAPI.Start()
}

// Env returns the operator's settings for the stack and one of its databases.
func (s *Stack) Env(database string) []string {
	return []string{
		"OPERATOR_FHIR_URL=" + s.URL,
		"OPERATOR_FHIR_TOKEN=" + s.StandIn.Token,
		"OPERATOR_DATABASE_URL=" + s.Postgres.URL(database),
		"OPERATOR_QUEUES_CONNECTION_STRING=" + s.Azurite.ConnectionString,
	}
}

// Close ends everything and removes its data.
func (s *Stack) Close() {
	if s.proxy != nil {
		_ = s.proxy.Close()
	}
	s.HAPI.Close()
	if s.Azurite != nil {
		s.Azurite.Close()
	}
	for _, p := range []*Postgres{s.Postgres, s.HAPIPostgres} {
		if p != nil {
			p.Close()
		}
	}
}
