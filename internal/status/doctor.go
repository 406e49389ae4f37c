package status

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/duevents"
	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/queues"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/reconcile"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

const maxSkew = 30 * time.Second

// Result is how a check ended.
type Result string

// The results.
const (
	Pass Result = "ok"
	// Warn is something that the operator works without, or that cannot be told from outside.
	Warn Result = "warn"
	Fail Result = "fail"
	Skip Result = "skip"
)

// Check is one assumption, tested.
type Check struct {
	Name   string `json:"name"`
	Result Result `json:"result"`
	Detail string `json:"detail"`
	// Fix names the setting or the permission to change.
	Fix string `json:"fix,omitempty"`
}

// Database is what doctor asks of the database.
type Database interface {
	Inspect(ctx context.Context) (bound string, grants []string, err error)
}

// Doctor tests what the operator assumes of its surroundings, and changes nothing.
type Doctor struct {
	FHIR     *fhir.Client
	Renewer  *duevents.Renewer
	Declared []subscriptions.Declared
	// Watch holds the live Subscriptions against Known.
	Watch *reconcile.Watch
	Known reconcile.WatchRequest
	// Types are those that have a view.
	Types []string
	// Database and Queues are nil when they are not configured.
	Database Database
	Queues   *queues.Account
	Topology queues.Topology
	// Overdue counts what would be unhandled now. NoHeartbeat says why there can be none, or is empty.
	Overdue     func(context.Context) []report.Outcome
	NoHeartbeat func(context.Context) string

	checks []Check
}

func (d *Doctor) add(name string, result Result, fix, format string, args ...any) {
	d.checks = append(d.checks, Check{name, result, fmt.Sprintf(format, args...), fix})
}

// Run returns every check. Reached is false if the FHIR server could not be asked at all.
func (d *Doctor) Run(ctx context.Context) (checks []Check, reached bool) {
	reached = d.server(ctx)
	if reached {
		d.identity(ctx)
		watched := d.Watch.RunOnce(ctx, d.Known)
		d.criteria(ctx)
		d.liveSubscriptions(watched)
		d.dueEvents(ctx)
		d.outcomes(ctx)
		d.heartbeat(ctx)
		for _, resourceType := range d.Types {
			d.projectable(ctx, resourceType)
			d.history(ctx, resourceType)
			d.counts(ctx, resourceType)
		}
	}
	d.database(ctx)
	d.queues(ctx)
	return d.checks, reached
}

func (d *Doctor) server(ctx context.Context) bool {
	before := time.Now()
	anyOne := fhir.Query{Type: "Subscription", Params: url.Values{"_count": {"1"}}, Diagnostics: fhir.QuoteDiagnostics}
	page, err := d.FHIR.First(ctx, anyOne)
	after := time.Now()
	if err != nil && fhir.Status(err) != http.StatusForbidden {
		d.add("server", Fail, "check fhir.url, fhir.ca_file and the credential", "%v", err)
		return false
	}
	switch capabilities, err := d.FHIR.Capabilities(ctx); {
	case err != nil || capabilities.FHIRVersion == "":
		d.add(
			"server",
			Warn,
			"let this role read /metadata, or set fhir.dialect",
			"it does not publish its capabilities",
		)
	case !strings.HasPrefix(capabilities.FHIRVersion, "4.0"):
		d.add("server", Fail, "point fhir.url at an R4 server", "it speaks FHIR %s", capabilities.FHIRVersion)
	default:
		d.add("server", Pass, "", "%s, FHIR %s", capabilities.Software, capabilities.FHIRVersion)
	}
	if err != nil {
		d.add("subscriptions", Fail, "let this role search, create, update and delete every Subscription", "%v", err)
	} else if skew := max(page.Clock.Sub(after), before.Sub(page.Clock)); skew > maxSkew {
		d.add(
			"clock",
			Fail,
			"synchronise both clocks: renewal and lag are judged on the operator's",
			"the server's differs from ours by %s",
			report.Span(skew),
		)
	} else {
		d.add("clock", Pass, "", "the server's is within %s of ours", maxSkew)
	}
	return true
}

func (d *Doctor) identity(ctx context.Context) {
	switch me, err := d.FHIR.Me(ctx); {
	case err == nil:
		d.add("identity", Pass, "", "the server knows the operator as %s", me)
	case fhir.Status(err) == http.StatusBadRequest || fhir.Gone(err):
		d.add("identity", Skip, "", "the server has no $me, so it is not Fire Arrow")
	default:
		d.add("identity", Warn, "map the operator's credential to an identity on the server", "%v", err)
	}
}

// criteria tries each search once, and none that the watch has had an answer to.
func (d *Doctor) criteria(ctx context.Context) {
	answers := map[string]error{}
	for _, declared := range d.Declared {
		if declared.Absent {
			continue
		}
		name, flaws := "criteria "+declared.Name, declared.Flaws()
		if _, isTried := answers[declared.Criteria]; !isTried && !d.Watch.HasAnswered(declared.Criteria) {
			_, answers[declared.Criteria] = reconcile.Try(ctx, d.FHIR, declared.Criteria)
		}
		switch err := answers[declared.Criteria]; {
		case err != nil:
			d.add(
				name,
				Fail,
				"correct the criteria, or let this role search "+subscriptions.TypeOf(declared.Criteria),
				"%v",
				err,
			)
		case len(flaws) > 0:
			d.add(
				name,
				Fail,
				"correct the criteria, or set trust_criteria if this server is known to match them",
				"%s",
				flaws[0],
			)
		default:
			d.add(name, Pass, "", "the server accepts them as a search")
		}
	}
}

func (d *Doctor) liveSubscriptions(run report.Run) {
	for _, p := range run.Problems {
		switch p.Kind {
		case report.Abandoned:
			d.add("abandoned", Fail, p.Next, "%s: %s", p.Subject, p.Detail)
		case report.Incomplete:
			d.add(
				"live criteria",
				Fail,
				"let this role see every Subscription, and mend any that the server cannot load",
				"%s",
				p.Detail,
			)
		default:
			d.add("live criteria", Fail, "have its owner correct it, or run "+p.Next, "%s: %s", p.Subject, p.Detail)
		}
	}
	if run.Error != "" {
		d.add("live criteria", Fail, "let this role search every Subscription", "%s", run.Error)
	} else if !run.Found(report.BadCriteria) && !run.Found(report.Incomplete) {
		d.add(
			"live criteria",
			Pass,
			"",
			"no live Subscription has criteria that the server refuses, or that make its matcher fail",
		)
	}
	if run.Others == nil {
		return
	}
	for _, other := range run.Others.Subscriptions {
		d.add("not declared", Warn, "if the operator should keep it, declare it: see operator export", "%s", other)
	}
	if run.Others.OfPlans > 0 {
		d.add("not declared", Pass, "", "%s of single CarePlans", report.Count(run.Others.OfPlans, "Subscription"))
	}
}

func (d *Doctor) dueEvents(ctx context.Context) {
	capabilities, _ := d.FHIR.Capabilities(ctx) // The first check has reported any failure.
	for _, operation := range []string{fhir.OpSubscribe, fhir.OpRenew} {
		_, listed := capabilities.Operations[operation]
		inputs, _ := d.FHIR.OperationInputs(ctx, operation)
		switch _, err := d.Renewer.Parameters(ctx, operation, time.Now()); {
		case !listed:
			d.add(
				"$"+operation,
				Warn,
				"enable CarePlan scheduling in Fire Arrow, and let this role call the operation",
				"the server does not list it",
			)
		case err != nil:
			d.add("$"+operation, Fail, "set renew.parameters to the server's names", "%v", err)
		case inputs == nil:
			d.add(
				"$"+operation,
				Warn,
				"let this role read OperationDefinition",
				"its parameter names cannot be checked, so only the read-back would show a wrong one",
			)
		default:
			d.add("$"+operation, Pass, "", "it has the parameters that the operator sends")
		}
	}
	const widen = "let this role search every CarePlan and every Subscription"
	switch seen, err := d.Renewer.Visibility(ctx); {
	case err != nil:
		d.add("visibility", Fail, widen, "%v", err)
	case seen.Doubt != nil:
		d.add("visibility", Fail, widen+", and mend any that the server cannot load", "%v", seen.Doubt)
	case len(seen.Untraceable) > 0:
		d.add("visibility", Fail, "delete it, move it to another queue, or name one CarePlan in its criteria",
			"%s sends Tasks to %s and names no single plan", seen.Untraceable[0], d.Renewer.Queue)
	case seen.Tagged > 0 && seen.WithSubscription == 0:
		d.add(
			"visibility",
			Fail,
			widen+"; if it can already, they have expired",
			"no Subscription is shown for any of %s with the scheduling tag",
			report.Count(seen.Tagged, "plan"),
		)
	case seen.Plans == 0:
		d.add("visibility", Warn, "if there should be some, "+widen, "this role sees no active CarePlan")
	default:
		d.add(
			"visibility",
			Pass,
			"",
			"this role sees %s, %d with a Subscription: compare that with what the applications have",
			report.Count(seen.Plans, "active plan"),
			seen.WithSubscription,
		)
	}
}

func (d *Doctor) projectable(ctx context.Context, resourceType string) {
	page, err := d.FHIR.First(ctx, fhir.Query{Type: resourceType, Params: url.Values{"_count": {"1"}}, Unstored: true})
	name := "search " + resourceType
	if err != nil {
		d.add(name, Fail, "let this role search and read every "+resourceType, "%v", err)
	} else if len(page.Entries) == 0 {
		d.add(name, Warn, "if there should be some, let this role search every "+resourceType, "this role sees none")
	} else if _, err := strconv.ParseInt(page.Entries[0].Version, 10, 64); err != nil {
		d.add(name, Fail, "remove the views: this server cannot be projected", "its versions are not integers")
	} else {
		d.add(name, Pass, "", "it is allowed, and versions are integers")
	}
}

func (d *Doctor) history(ctx context.Context, resourceType string) {
	recent := url.Values{"_count": {"1"}, "_since": {fhir.Instant(time.Now().Add(-time.Hour))}}
	if _, err := d.FHIR.First(ctx, fhir.Query{Type: resourceType, History: true, Params: recent}); err != nil {
		d.add(
			"history "+resourceType,
			Warn,
			"let this role read "+resourceType+"/_history: without it, deletes are found by count, which costs more",
			"%v",
			err,
		)
	} else {
		d.add("history "+resourceType, Pass, "", "it is allowed")
	}
}

func (d *Doctor) counts(ctx context.Context, resourceType string) {
	now := time.Now().Truncate(feed.Tick)
	source := feed.Source{FHIR: d.FHIR, Type: resourceType}
	if _, err := source.Count(ctx, feed.Window{From: now.Add(-time.Hour), To: now}); err != nil {
		d.add(
			"count "+resourceType,
			Warn,
			"let this role search with _summary=count: without it, only verify proves a view whole",
			"%v",
			err,
		)
	} else {
		d.add("count "+resourceType, Pass, "", "it is allowed")
	}
}

func (d *Doctor) database(ctx context.Context) {
	if d.Database == nil {
		d.add("database", Skip, "", "database.url is not set, so projections, pauses and records are off")
		return
	}
	switch bound, grants, err := d.Database.Inspect(ctx); {
	case err != nil:
		d.add("database", Fail, "check database.url, and that PostgreSQL is up", "%v", err)
	case len(grants) > 0:
		d.add("database", Fail, "if this is the service's role, have an administrator run: "+strings.Join(grants, "; "),
			"this role cannot create or change the operator's tables")
	case bound != "" && bound != d.FHIR.URL:
		d.add(
			"database",
			Fail,
			"correct fhir.url or database.url; if the server has moved, run operator verify --rebind",
			"it is bound to %s",
			bound,
		)
	default:
		d.add("database", Pass, "", "it can be reached and written, and the role may create tables")
	}
}

func (d *Doctor) queues(ctx context.Context) {
	if d.Queues == nil {
		d.add("queues", Skip, "", "no storage account is set, so queue features are off")
		return
	}
	switch run := d.Queues.RunOnce(ctx, d.Topology, true); {
	case run.Error != "":
		d.add(
			"queues",
			Fail,
			"check queues.connection_string or queues.url, and grant Storage Queue Data Contributor",
			"%s",
			run.Error,
		)
	case len(run.Changes) > 0:
		d.add("queues", Warn, "operator queues ensure", "%d of %d are missing", len(run.Changes), len(run.Queues))
	default:
		d.add("queues", Pass, "", "all %d exist", len(run.Queues))
	}
}
