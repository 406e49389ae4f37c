package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/duevents"
	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/view"
	"github.com/fhiroperator/fhir-operator/reconcile"
)

// operator is one process. Once its context has ended it has crashed, and nothing that it tries has any effect.
type operator struct {
	w          *world
	ctx        context.Context
	crash      context.CancelFunc
	busy       bool
	turns      turns
	views      []*view.View
	reconciler *reconcile.Reconciler
	renewer    *duevents.Renewer
	mirror     *mirror.Mirror
}

func (w *world) newOperator() *operator {
	o := &operator{w: w, views: pick(w, w.definitions...)}
	o.ctx, o.crash = context.WithCancel(w.Context())
	client := fhir.New(fhir.Options{
		URL:         w.URL,
		HTTP:        &http.Client{Transport: o},
		Concurrency: 2,
		Timeout:     time.Hour,
		Backoff:     time.Microsecond,
	})
	o.reconciler = &reconcile.Reconciler{FHIR: client, Deadline: time.Minute}
	o.renewer = &duevents.Renewer{
		FHIR:     client,
		Claims:   claims{postgres.Claims{DB: w.db}, o},
		Now:      w.clock,
		Window:   30 * 24 * time.Hour,
		Queue:    "fhir-events",
		Deadline: time.Minute,
		LastTick: func(t time.Time) time.Time { return t.Truncate(24 * time.Hour) },
		Names: duevents.ParameterNames{
			ChannelType: "channelType",
			Endpoint:    "endpoint",
			Payload:     "payload",
			End:         "end",
		},
	}
	o.mirror = &mirror.Mirror{
		Registry: &mirror.Registry{Catalog: postgres.Catalog{DB: w.db}},
		Store:    swaps{postgres.Mirror{DB: w.db}, o},
		Handler:  &projection.Handler{FHIR: client, Store: store{postgres.Projection{DB: w.db}, o}},
		Dialect:  feed.HAPI{}, Now: w.clock, Overlap: overlap, PageSize: 3, WindowSize: 4,
	}
	return o
}

func (o *operator) reconcile() report.Run {
	req := reconcile.Request{Declared: o.w.set.Subscriptions, All: o.w.set.Subscriptions}
	return drive(o, func() report.Run { return o.reconciler.RunOnce(o.ctx, req) })
}

func (o *operator) renew() report.Run {
	return drive(o, func() report.Run { return o.renewer.RunOnce(o.ctx, duevents.Request{Subscribe: true}) })
}

func (o *operator) sweep(req mirror.SweepRequest) report.Run {
	req.Declared.Views = o.views
	return drive(o, func() report.Run { return o.mirror.Sweep(o.ctx, req) })
}

func (o *operator) verify() report.Run {
	return drive(o, func() report.Run {
		return o.mirror.Verify(o.ctx, mirror.VerifyRequest{Declared: mirror.Declared{Views: o.views}})
	})
}

// handle keeps the targets that it has last seen, as a running replica does, until one turns out to be retired.
func (o *operator) handle(hints []projection.Hint) {
	err := drive(o, func() error {
		targets, err := o.mirror.Registry.Targets(o.ctx, mirror.Declared{Views: o.views}, "Observation")
		if err != nil {
			return err
		}
		return o.mirror.Handler.Handle(o.ctx, targets, hints)[0].Err
	})
	if errors.Is(err, projection.ErrRetired) {
		o.mirror.Registry.Forget()
	}
}

var permitted = regexp.MustCompile(`^/fhir/(Subscription(/.*)?|CarePlan/[^/]+/\$(subscribe|renew)-due-events)$`)

// RoundTrip spoils some requests, and checks what must hold of every write.
func (o *operator) RoundTrip(r *http.Request) (*http.Response, error) {
	w := o.w
	name := r.Method + " " + r.URL.String() + r.Header.Get("If-None-Exist")
	if err := o.step(r.Context(), name); err != nil {
		return nil, err
	}
	w.spoil(r)
	check := o.watch(r)
	resp, err := w.HTTP.Transport.RoundTrip(r)
	check(w.StandIn.TakeRequests()[0].Status)
	if ended := o.step(r.Context(), name); ended != nil {
		return nil, ended
	}
	return resp, err
}

// spoil may give the next request a fault.
func (w *world) spoil(r *http.Request) {
	isPage := strings.HasPrefix(r.URL.Path, "/fhir/Observation") && r.URL.Query().Has("_offset")
	switch {
	case w.calm:
	case w.chance(6):
		w.StandIn.Inject(firearrow.Fault{
			Times:  1,
			Status: pick(w, 429, 500, 503),
			Link:   pick(w, "", "http://127.0.0.1:1"+r.URL.RequestURI()),
			Kind: pick(w, firearrow.Status, firearrow.Delay, firearrow.SlowReply, firearrow.LostReply,
				firearrow.CutBody, firearrow.HTML, firearrow.Outcome, firearrow.NextLink),
		})
	case !isPage || !w.chance(10):
	case strings.HasSuffix(r.URL.Path, "_history"):
		w.StandIn.Inject(firearrow.Fault{Times: 1, Kind: pick(w, firearrow.Endless, firearrow.StopsEarly)})
	default:
		w.StandIn.Inject(firearrow.Fault{
			Times:    1,
			Kind:     pick(w, firearrow.Torn, firearrow.StopsEarly),
			Resource: w.observation(w.IntN(observations)),
		})
	}
}

// watch looks at the server before a request, and returns the check to make once its status is known.
func (o *operator) watch(r *http.Request) func(status int) {
	w := o.w
	if r.Method == http.MethodGet {
		return func(int) {}
	}
	if !permitted.MatchString(r.URL.Path) {
		w.Errorf("a clinical resource is written: %s %s", r.Method, r.URL.Path)
	}
	var body []byte
	if r.GetBody != nil {
		reader, _ := r.GetBody()
		body, _ = io.ReadAll(reader)
	}
	path := strings.TrimPrefix(r.URL.Path, "/fhir/")
	readStatus := func() string { return w.FHIR.Do("GET", path, "").Get("status").Str }
	before := readStatus()
	tagged := "Subscription?_tag=" + gjson.GetBytes(body, "meta.tag.0.code").Str
	return func(status int) {
		if after := readStatus(); before == "active" && after == "requested" {
			w.Errorf("%s was written back from active to requested", r.URL.Path)
		}
		if status == http.StatusCreated && len(w.FHIR.Search(tagged)) > 1 {
			w.Errorf("an operator made a second copy: %s", tagged)
		}
		for plan, count := range w.FHIR.DueEventCounts() {
			if count > 1 {
				w.Errorf("CarePlan/%s has %d Subscriptions", plan, count)
			}
		}
	}
}

type store struct {
	postgres.Projection
	o *operator
}

func (s store) Write(
	ctx context.Context, batches []projection.Batch, guard projection.Guard,
) ([]projection.WriteResult, error) {
	name := "write"
	for _, batch := range batches {
		for _, record := range batch.Records {
			name += fmt.Sprint(" ", record.ID, "/", record.Version)
		}
	}
	if err := s.o.step(ctx, name); err != nil {
		return nil, err
	}
	results, err := s.Projection.Write(ctx, batches, guard)
	if err != nil && !errors.Is(err, projection.ErrRetired) {
		s.o.w.Errorf("a write failed: %v", err)
	}
	s.o.w.checkStore()
	return results, cmp.Or(s.o.step(ctx, name), err)
}

type swaps struct {
	postgres.Mirror
	o *operator
}

// Swap checks that the table that it brings in lacks nothing that has been at rest since before its load.
func (s swaps) Swap(ctx context.Context, target projection.Target) ([]string, error) {
	w := s.o.w
	if err := s.o.step(ctx, "swap"); err != nil {
		return nil, err
	}
	before := w.countSettled()
	dependents, err := s.Mirror.Swap(ctx, target)
	if err != nil || len(dependents) > 0 {
		w.Errorf("a swap failed: %v %v", dependents, err)
	}
	w.seen.swaps.Add(1)
	w.checkSettled(before)
	return dependents, err
}

type claims struct {
	postgres.Claims
	o *operator
}

func (c claims) Settle(ctx context.Context, plans []string) error {
	if err := c.o.step(ctx, "claims"); err != nil {
		return err
	}
	return c.Claims.Settle(ctx, plans)
}

func (c claims) Unclaim(ctx context.Context, plan string) error {
	if err := c.o.step(ctx, "claims"); err != nil {
		return err
	}
	return c.Claims.Unclaim(ctx, plan)
}
