package status

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

type records struct {
	views []report.View
	err   error
}

func (r records) CountedViews(context.Context) ([]report.View, error)      { return r.views, r.err }
func (records) RecentChanges(context.Context, int) ([]report.Audit, error) { return nil, nil }
func (records) History(context.Context, int) ([]report.Point, error)       { return nil, nil }

func (records) Spells(context.Context, time.Duration, int) ([]report.Spell, error) { return nil, nil }

func brief(s Status) string {
	var parts []string
	for _, p := range s.Problems {
		parts = append(parts, fmt.Sprint(p.Kind, " ", p.Subject))
	}
	return strings.Join(parts, ", ")
}

func TestWhatIsHealthy(t *testing.T) {
	stale := report.Job{LastSuccess: time.Now().Add(-2 * time.Hour)}
	failed := report.Job{Last: report.Run{Job: report.JobRenew, Error: "no"}}
	for name, c := range map[string]struct {
		recorded report.Job
		fresh    []report.Run
		pauses   report.Pauses
		records  records
		isServed bool
		want     string
	}{
		"a job that has never run":   {},
		"a recent success":           {recorded: report.Job{LastSuccess: time.Now()}},
		"an old one":                 {recorded: stale, want: "overdue renew"},
		"a failure":                  {recorded: failed, want: "failing renew"},
		"a failure that is now over": {recorded: failed, fresh: []report.Run{{Job: report.JobRenew}}},
		"a failure that only the service has": {
			recorded: failed, isServed: true,
			fresh: []report.Run{{Job: report.JobRenew}}, want: "failing renew",
		},
		"a database that is down": {records: records{err: errors.New("down")}, want: "failing database"},
		"an old one, under a pause": {
			recorded: stale, pauses: report.Pauses{report.JobRenew: {Name: report.JobRenew}}, want: "paused renew",
		},
		"a view that lags": {
			records: records{views: []report.View{{Name: "renew", Live: true, Loaded: true, LagSeconds: 61}}},
			want:    "lagging renew",
		},
	} {
		s := Source{
			Jobs: []Job{{Name: report.JobRenew, Key: "key", Limit: time.Hour}}, Records: c.records, MaxLag: time.Minute,
			Pauses: func() report.Pauses { return c.pauses }, IsServed: c.isServed,
			Recorded: func(context.Context) (map[string]report.Job, error) {
				return map[string]report.Job{"key": c.recorded}, nil
			},
		}.Read(t.Context(), c.fresh)
		if got := brief(s); got != c.want || s.Healthy != (c.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		// A view may have the name of a job, whose problems are not its own.
		if report.Troubled(s.Problems, s.Jobs[0].Subject()) && report.Troubled(s.Problems, report.OfView("renew")) {
			t.Errorf("%s: the problem is about both the job and the view", name)
		}
	}
}

func TestDescriptions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		now := time.Now()
		live := func(v report.View) string {
			v.Live, v.Loaded = true, true
			return DescribeView(v)
		}
		for _, c := range [][2]string{
			{DescribeView(report.View{}), "rebuilding beside the live one"},
			{DescribeView(report.View{Loaded: true}), "rebuilt, and waiting to be swapped in"},
			{DescribeView(report.View{Live: true}), "loading"},
			{live(report.View{Damage: "dropped"}), "damaged"},
			{live(report.View{Trial: true}), "not deployed: only a command updates it"},
			{
				live(report.View{LagSeconds: 2, Counted: now.Add(-time.Minute), Verified: now.Add(-time.Hour)}),
				"lag 2s, counted 1m0s ago, oldest part verified 1h0m ago",
			},
			{
				live(report.View{Failed: 1, Withheld: 2}),
				"lag 0s, 1 failed, 2 withheld from this role, not counted yet, not all verified yet",
			},
			{
				live(report.View{NoHistory: true, NoCounts: true}),
				"lag 0s, no _history, the server refuses counts: only verify proves it whole, not all verified yet",
			},
			{DescribeCoverage(report.Coverage{Unsupported: true}), "the server has no due-event operations"},
			{
				DescribeCoverage(report.Coverage{Active: 1, Covered: 1, NearestExpiry: now}),
				"1 active plan: 1 covered, 0 expiring, 0 uncovered, 0 doubled; nearest expiry 2000-01-01T00:00:00Z",
			},
			{DescribeQueue(report.Queue{}), "missing"},
			{
				DescribeQueue(report.Queue{
					Exists: true, Poison: true, Depth: 2, OldestSeconds: 5, Expires: now.Add(time.Hour),
				}),
				"2 messages, oldest 5s, first expires in 1h0m",
			},
			{Ago(time.Time{}), "never"},
		} {
			if c[0] != c[1] {
				t.Errorf("got %q, want %q", c[0], c[1])
			}
		}
	})
}

func TestOnlyAFreshBeatShowsThatThePathDelivers(t *testing.T) {
	states := map[time.Duration]report.PathState{time.Minute: report.PathDelivers, time.Hour: report.PathUnchecked}
	for age, want := range states {
		last := report.Run{Started: time.Now().Add(-age), Heartbeat: &report.Heartbeat{State: report.PathDelivers}}
		src := Source{
			Jobs:   []Job{{Name: report.JobHeartbeat, Key: "k", Fresh: 2 * time.Minute}},
			Pauses: func() report.Pauses { return nil },
			Recorded: func(context.Context) (map[string]report.Job, error) {
				return map[string]report.Job{"k": {Last: last}}, nil
			},
		}
		if got := src.Read(t.Context(), nil).Heartbeat; got.State != want {
			t.Errorf("after %s: %+v", age, got)
		}
	}
}

func TestNothingIsOKWithoutFreshEvidence(t *testing.T) {
	saw := func(ago time.Duration) report.Run {
		active := report.Subscription{Name: "a", Status: report.StatusActive, Delivering: true}
		return report.Run{
			Job: report.JobReconcile, Started: time.Now().Add(-ago), Subscriptions: []report.Subscription{active},
		}
	}
	beat := func(h report.Heartbeat) report.Run {
		run := saw(0)
		run.Heartbeat = &h
		return run
	}
	failed := report.Run{Job: report.JobReconcile, Started: time.Now(), Error: "503"}
	for name, c := range map[string]struct {
		last   report.Run
		fresh  []report.Run
		pauses report.Pauses
		views  []report.View
		// want is the verdict on everything, and then on each Subscription.
		want string
	}{
		"a recent run":           {last: saw(time.Second), want: "ok ok"},
		"no run yet":             {want: "unchecked"},
		"an old run":             {last: saw(time.Hour), want: "unchecked unchecked"},
		"an old and a fresh one": {last: saw(time.Hour), fresh: []report.Run{saw(0)}, want: "ok ok"},
		"a failed run":           {last: failed.After(saw(time.Second)), want: "problems unchecked"},
		"a failed fresh one":     {last: saw(time.Second), fresh: []report.Run{failed}, want: "problems unchecked"},
		"a view that is loading": {last: saw(0), views: []report.View{{Live: true}}, want: "unchecked ok"},
		"a lost beat":            {last: beat(report.Heartbeat{State: report.PathInDoubt}), want: "unchecked ok"},
		"no heartbeat":           {last: beat(report.Heartbeat{State: report.PathUnchecked}), want: "ok ok"},
		"no beat yet": {
			last: beat(report.Heartbeat{State: report.PathUnchecked, IsExpected: true}), want: "unchecked ok",
		},
		"a paused job": {
			last: saw(0), pauses: report.Pauses{report.JobReconcile: {Name: report.JobReconcile}},
			want: "problems unchecked",
		},
	} {
		s := Source{
			Jobs:    []Job{{Name: report.JobReconcile, Key: "k", Limit: 24 * time.Hour, Fresh: time.Minute}},
			Records: records{views: c.views}, Pauses: func() report.Pauses { return c.pauses },
			Recorded: func(context.Context) (map[string]report.Job, error) {
				return map[string]report.Job{"k": {Last: c.last}}, nil
			},
		}.Read(t.Context(), c.fresh)
		got := string(s.Verdict)
		for _, sub := range s.Subscriptions {
			got += " " + string(s.Of(sub.Subject(), sub.Evidence))
		}
		if got != c.want || s.Healthy != (s.Verdict == OK) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAJobThatHasNeverSucceededIsOverdueFromTheStart(t *testing.T) {
	src := Source{
		Jobs: []Job{{Name: report.JobSweep, Limit: time.Minute}}, Started: time.Now().Add(-time.Hour),
		Pauses:   func() report.Pauses { return nil },
		Recorded: func(context.Context) (map[string]report.Job, error) { return nil, nil },
	}
	if got := brief(src.Read(t.Context(), nil)); got != "overdue sweep" {
		t.Error(got)
	}
}

func TestARestHookIsUncheckedUnlessItHasAnOutcome(t *testing.T) {
	s := Status{
		Verdict:       OK,
		Subscriptions: []report.Subscription{{Name: "hook"}, {Name: "handled"}, {Name: "queued", Queue: "q"}},
		Outcomes:      []report.Outcome{{Name: "handled", WithinSeconds: 60}},
	}
	s.noteUnproven()
	if len(s.Unchecked) != 1 || !strings.HasPrefix(s.Unchecked[0], "the deliveries of hook:") ||
		s.Headline() != "no problems found in what is checked" {
		t.Error(s.Unchecked, s.Headline())
	}
}
