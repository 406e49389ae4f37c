package sim

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/duevents"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/reconcile"
)

// operator is one process. Once its context has ended it has crashed, and nothing that it tries has any effect.
type operator struct {
	w          *world
	ctx        context.Context
	crash      context.CancelFunc
	busy       bool
	reconciler *reconcile.Reconciler
	renewer    *duevents.Renewer
	mirror     *mirror.Mirror
}

func (w *world) newOperator() *operator {
	o := &operator{w: w}
	o.ctx, o.crash = context.WithCancel(w.Context())
	client := fhir.New(fhir.Options{URL: w.URL, HTTP: &http.Client{Transport: o}, Concurrency: 1, Timeout: time.Hour, Backoff: time.Microsecond})
	o.reconciler = &reconcile.Reconciler{FHIR: client, Deadline: time.Minute}
	o.renewer = &duevents.Renewer{
		FHIR: client, Claims: claims{postgres.Claims{DB: w.db}, o}, Now: w.clock, Window: 30 * 24 * time.Hour, Queue: "fhir-events", Deadline: time.Minute,
		LastTick: func(t time.Time) time.Time { return t.Truncate(24 * time.Hour) },
		Names:    duevents.ParameterNames{ChannelType: "channelType", Endpoint: "endpoint", Payload: "payload", End: "end"},
	}
	o.mirror = &mirror.Mirror{
		Registry: &mirror.Registry{Catalog: postgres.Catalog{DB: w.db}}, Store: postgres.Mirror{DB: w.db}, Overlap: overlap, PageSize: 4, Dialect: "hapi",
		Handler: &projection.Handler{FHIR: client, Store: store{postgres.Projection{DB: w.db}, o}},
	}
	return o
}

func (o *operator) reconcile() report.Run {
	return o.reconciler.RunOnce(o.ctx, reconcile.Request{Declared: o.w.set.Subscriptions, All: o.w.set.Subscriptions})
}

func (o *operator) sweep() report.Run {
	return o.mirror.Sweep(o.ctx, mirror.SweepRequest{Views: o.w.set.Views})
}

func (o *operator) verify() report.Run {
	return o.mirror.Verify(o.ctx, mirror.VerifyRequest{Views: o.w.set.Views})
}

// step is the gap between two things that an operator does, in which anything may happen.
func (o *operator) step() error {
	w := o.w
	if o.ctx.Err() != nil {
		return o.ctx.Err()
	}
	if w.calm || w.chance(60) {
		w.activateAll()
	}
	for !w.calm && w.depth < 3 && w.chance([]int{1: 25, 2: 5}[w.depth]) {
		w.act()
	}
	if !w.calm && w.chance(1) {
		o.crash()
	}
	return o.ctx.Err()
}

var permitted = regexp.MustCompile(`^/fhir/(Subscription(/.*)?|CarePlan/[^/]+/\$(subscribe|renew)-due-events)$`)

// RoundTrip spoils some requests, and checks what must hold of every write.
func (o *operator) RoundTrip(r *http.Request) (*http.Response, error) {
	w := o.w
	if err := o.step(); err != nil {
		return nil, err
	}
	if !w.calm && w.chance(8) {
		w.StandIn.Inject(firearrow.Fault{
			Times: 1, Status: pick(w, 429, 500, 503), Link: pick(w, "", "http://127.0.0.1:1"+r.URL.RequestURI()),
			Kind: pick(w, firearrow.Status, firearrow.Delay, firearrow.SlowReply, firearrow.LostReply, firearrow.CutBody, firearrow.HTML, firearrow.Outcome, firearrow.NextLink),
		})
	}
	check := o.watch(r)
	resp, err := w.HTTP.Transport.RoundTrip(r)
	check(w.StandIn.TakeRequests()[0].Status)
	if crashed := o.step(); crashed != nil {
		return nil, crashed
	}
	return resp, err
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
	before := w.FHIR.Do("GET", strings.TrimPrefix(r.URL.Path, "/fhir/"), "").Get("status").Str
	tagged := "Subscription?_tag=" + gjson.GetBytes(body, "meta.tag.0.code").Str
	return func(status int) {
		if after := w.FHIR.Do("GET", strings.TrimPrefix(r.URL.Path, "/fhir/"), "").Get("status").Str; before == "active" && after == "requested" {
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

func (s store) Write(ctx context.Context, batches []projection.Batch, repair bool) ([]projection.Verdicts, error) {
	if err := s.o.step(); err != nil {
		return nil, err
	}
	verdicts, err := s.Projection.Write(ctx, batches, repair)
	if err != nil {
		s.o.w.Errorf("a write failed: %v", err)
	}
	s.o.w.checkStore()
	return verdicts, s.o.step()
}

type claims struct {
	postgres.Claims
	o *operator
}

func (c claims) Settle(ctx context.Context, plans []string) error {
	if err := c.o.step(); err != nil {
		return err
	}
	return c.Claims.Settle(ctx, plans)
}

func (c claims) Unclaim(ctx context.Context, plan string) error {
	if err := c.o.step(); err != nil {
		return err
	}
	return c.Claims.Unclaim(ctx, plan)
}
