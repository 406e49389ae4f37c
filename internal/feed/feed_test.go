package feed_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// reader is a feed with pages of 10 and windows of 40, and a record of what it has read.
type reader struct {
	*testing.T
	*rig.InMemory
	feed feed.Feed
	// span holds what fill stores, and nothing that is written later.
	span feed.Window

	mu         sync.Mutex
	entries    map[string]fhir.Entry
	unreadable map[string]bool
	reached    []time.Time
}

func newReader(t *testing.T, dialect feed.Dialect) *reader {
	t.Parallel()
	m := rig.NewInMemory(t)
	m.Server.Microsoft = dialect == feed.Microsoft{}
	source := feed.Source{FHIR: m.Client(), Type: "Observation", PageSize: 10, WindowSize: 40}
	return &reader{
		T: t, InMemory: m, feed: feed.Feed{Source: source, Dialect: dialect},
		span:    feed.Window{From: feed.Beginning(), To: start.AddDate(0, 1, 0)},
		entries: map[string]fhir.Entry{}, unreadable: map[string]bool{},
	}
}

func inEachDialect(t *testing.T, test func(r *reader)) {
	for _, dialect := range []feed.Dialect{feed.HAPI{}, feed.Microsoft{}} {
		t.Run(fmt.Sprintf("%T", dialect), func(t *testing.T) { test(newReader(t, dialect)) })
	}
}

func id(n int) string { return fmt.Sprintf("o%03d", n) }

func observation(n int) string { return rig.BP(id(n), "p1", "final", 120, 80) }

// fill stores n resources, of which each tie share a time. The times are a minute apart.
func (r *reader) fill(n, tie int) {
	for i := range n {
		r.Server.Load("Observation", id(i), observation(i), start.Add(time.Duration(i/tie)*time.Minute))
	}
}

func (r *reader) hide(numbers ...int) {
	for _, n := range numbers {
		r.FHIR.AddTag("Observation/"+id(n), "hidden")
	}
	r.StandIn.Switch(firearrow.Switches{HideTag: "hidden"})
}

func (r *reader) sink() feed.Sink {
	return feed.Sink{
		Page: func(_ context.Context, entries []fhir.Entry) error {
			r.mu.Lock()
			defer r.mu.Unlock()
			for _, entry := range entries {
				if entry.Version > r.entries[entry.ID].Version {
					r.entries[entry.ID] = entry
				}
			}
			return nil
		},
		Unreadable: func(id string) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.unreadable[id] = true
		},
		Reached: func(_ context.Context, t time.Time) error {
			r.reached = append(r.reached, t)
			return nil
		},
	}
}

func (r *reader) current() error { return r.feed.Current(r.Context(), r.span, r.sink()) }

func (r *reader) changes() error { return r.feed.Changes(r.Context(), r.span, r.sink()) }

// readsAll checks that a way of reading gives the first n resources but for some, and reaches the end.
func (r *reader) readsAll(read func() error, n int, but ...int) {
	r.Helper()
	clear(r.entries)
	rig.Must(r, read())
	var missing []int
	for i := range n {
		if _, found := r.entries[id(i)]; !found {
			missing = append(missing, i)
		}
	}
	if diff := cmp.Diff(but, missing); diff != "" {
		r.Fatalf("missing (-want +got):\n%s", diff)
	}
	if last := r.reached[len(r.reached)-1]; !last.Equal(r.span.To) {
		r.Fatalf("it reached only %v", last)
	}
}

func TestEverythingIsReadWhateverTheTies(t *testing.T) {
	for _, tie := range []int{1, 3, 10, 25, 300} {
		t.Run(strconv.Itoa(tie), func(t *testing.T) {
			inEachDialect(t, func(r *reader) {
				r.fill(300, tie)
				r.readsAll(r.current, 300)
				r.readsAll(r.changes, 300)
			})
		})
	}
}

func TestATornPageSkipsNothing(t *testing.T) {
	for _, tie := range []int{1, 30} {
		for _, place := range []int{0, 4, 9} {
			t.Run(fmt.Sprintf("tie %d place %d", tie, place), func(t *testing.T) {
				r := newReader(t, feed.HAPI{})
				r.fill(30, tie)
				written := observation(place)
				r.StandIn.Inject(firearrow.Fault{Kind: firearrow.Torn, Contains: "%2C_id", Times: 1, Resource: written})
				r.readsAll(r.current, 30)
				if r.entries[id(place)].Version != "2" {
					t.Error("the page was not torn")
				}
			})
		}
	}
}

func TestAPageTornByALateCommitIsReadAgain(t *testing.T) {
	r := newReader(t, feed.HAPI{})
	r.fill(30, 1)
	r.Server.Now = func() time.Time { return start.Add(time.Hour) }
	r.StandIn.Inject(firearrow.Fault{Kind: firearrow.Torn, Contains: "%2C_id", Times: 1, Resource: observation(4)})
	r.readsAll(r.current, 30)
}

func TestATornProbeDoesNotMakeOneWindowOfEverything(t *testing.T) {
	r := newReader(t, feed.HAPI{})
	r.fill(200, 1)
	r.StandIn.Inject(firearrow.Fault{Kind: firearrow.Torn, Contains: "_elements", Times: 1, Resource: observation(40)})
	for w, err := range r.feed.Dialect.Windows(t.Context(), r.feed.Source, r.span) {
		rig.Must(t, err)
		count, err := r.feed.Count(t.Context(), w)
		if err != nil || count > 41 {
			t.Errorf("%v holds %d: %v", w, count, err)
		}
	}
}

func TestResourcesThatLeaveATieSkipNoOther(t *testing.T) {
	r := newReader(t, feed.HAPI{})
	r.fill(100, 100)
	r.span = feed.Window{From: start, To: start.Add(feed.Tick)}
	left := 0
	r.StandIn.Inject(firearrow.Fault{Contains: "%2C_id", Times: 8, Then: func() {
		for ; left < len(r.entries)-2; left++ { // All but two of those that have been read are updated.
			r.FHIR.Put(observation(left))
		}
	}})
	r.readsAll(r.current, 100)
	if left < 20 {
		t.Errorf("only %d left the tie", left)
	}
}

func TestAHiddenEntryEndsNothing(t *testing.T) {
	for _, tie := range []int{1, 100} {
		for _, hidden := range [][]int{{0}, {9}, {98}, {99}, {20, 21, 22, 50}} {
			t.Run(fmt.Sprint(tie, hidden), func(t *testing.T) {
				r := newReader(t, feed.HAPI{})
				r.fill(100, tie)
				r.hide(hidden...)
				r.readsAll(r.current, 100, hidden...)
				r.readsAll(r.changes, 100, hidden...)
			})
		}
	}
}

func TestRelistGetsPastWholePagesThatAreHidden(t *testing.T) {
	r := newReader(t, feed.HAPI{})
	r.fill(60, 60)
	for n := 5; n < 40; n++ {
		r.hide(n)
	}
	rig.Must(t, r.feed.Relist(t.Context(), r.span, 60, r.sink()))
	if len(r.entries) != 25 {
		t.Errorf("%d were read", len(r.entries))
	}
}

func TestEmptyPagesThatLinkOnForEverEnd(t *testing.T) {
	inEachDialect(t, func(r *reader) {
		r.fill(5, 1)
		r.StandIn.Inject(firearrow.Fault{Kind: firearrow.Endless, Contains: "_history"})
		r.span = feed.Window{From: start, To: start.Add(time.Hour)}
		r.readsAll(r.changes, 5)
		if requests := len(r.StandIn.TakeRequests()); requests > 15 {
			r.Errorf("%d requests", requests)
		}
	})
}

func TestADamagedResourceIsNamedAndTheRestAreRead(t *testing.T) {
	many := []int{10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21}
	for _, tie := range []int{1, 100} {
		for _, damaged := range [][]int{{0}, {9}, {10}, {40}, {99}, many} {
			t.Run(fmt.Sprint(tie, damaged), func(t *testing.T) {
				r := newReader(t, feed.HAPI{})
				r.fill(100, tie)
				var want []string
				for _, n := range damaged {
					r.Server.Damage("Observation", id(n))
					want = append(want, id(n))
				}
				for _, read := range []func() error{r.current, r.changes} {
					clear(r.unreadable)
					r.readsAll(read, 100, damaged...)
					if diff := cmp.Diff(want, slices.Sorted(maps.Keys(r.unreadable))); diff != "" {
						t.Error(diff)
					}
				}
			})
		}
	}
}

func TestDamageThatTheServerDoesNotName(t *testing.T) {
	for _, damaged := range []int{0, 37, 99} {
		t.Run(strconv.Itoa(damaged), func(t *testing.T) {
			r := newReader(t, feed.Microsoft{})
			r.fill(100, 1)
			r.Server.Damage("Observation", id(damaged))
			r.readsAll(r.current, 100, damaged)
			r.readsAll(r.changes, 100, damaged)
			if !r.unreadable[""] {
				t.Error("it was not reported")
			}
		})
	}
}

func TestAServerThatFailsForEverythingIsNotDamage(t *testing.T) {
	for _, contains := range []string{"Observation", "_count=10"} {
		t.Run(contains, func(t *testing.T) {
			r := newReader(t, feed.Microsoft{})
			r.fill(20, 1)
			r.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 500, Contains: contains})
			if err := r.current(); fhir.Status(err) != 500 {
				t.Errorf("got %v", err)
			}
		})
	}
	t.Run("HAPI", func(t *testing.T) {
		r := newReader(t, feed.HAPI{})
		r.fill(20, 1)
		r.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 500, Contains: "_offset"})
		if err := r.current(); err == nil || len(r.reached) > 0 {
			t.Errorf("it reached %v, with %v", r.reached, err)
		}
	})
}

func TestABulkDeletesStubIsNotAResource(t *testing.T) {
	r := newReader(t, feed.Microsoft{})
	r.fill(3, 1)
	r.Server.BulkDelete("Observation", id(1))
	r.readsAll(r.changes, 3)
	if got := r.entries[id(1)]; got.State != fhir.Unclear || r.entries[id(0)].State != fhir.Present {
		t.Errorf("%+v", got)
	}
}

func TestManyDeletesNeedNoDeepOffset(t *testing.T) {
	r := newReader(t, feed.HAPI{})
	for i := range 900 {
		r.Server.Load("Observation", id(i), "", start.Add(time.Duration(i)*time.Second))
	}
	r.readsAll(r.changes, 900)
	deepest := 0
	for _, request := range r.StandIn.TakeRequests() {
		params, _ := url.ParseQuery(request.Query)
		offset, _ := strconv.Atoi(params.Get("_offset"))
		deepest = max(deepest, offset)
	}
	// Without any offset, the test would be looking at the wrong parameter.
	if deepest == 0 || deepest > 5*r.feed.WindowSize {
		t.Errorf("the deepest offset is %d", deepest)
	}
}

func TestProgressStopsAtTheFirstWindowThatFails(t *testing.T) {
	r := newReader(t, feed.HAPI{})
	r.fill(400, 1)
	failed := start.Add(120 * time.Minute)
	from := "ge" + url.QueryEscape(fhir.Instant(failed))
	r.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 403, Contains: "_count=10&_lastUpdated=" + from})
	if err := r.current(); err == nil || slices.ContainsFunc(r.reached, failed.Before) {
		t.Errorf("it reached %v, with %v", r.reached, err)
	}
}

func TestAFeedWhoseTimeIsUpSaysHowFarItCame(t *testing.T) {
	r := newReader(t, feed.HAPI{})
	r.fill(100, 1)
	r.feed.Until = start
	if err := r.current(); !errors.Is(err, feed.ErrUnfinished) || !r.reached[0].Equal(start.Add(40*time.Minute)) {
		t.Errorf("it reached %v, with %v", r.reached, err)
	}
}

func TestAPanicInAWindowIsAnError(t *testing.T) {
	r := newReader(t, feed.HAPI{})
	r.fill(100, 1)
	sink := feed.Sink{Page: func(context.Context, []fhir.Entry) error { panic("oops") }}
	if err := r.feed.Current(t.Context(), r.span, sink); err == nil || !strings.Contains(err.Error(), "oops") {
		t.Errorf("got %v", err)
	}
}

func TestRefusalsAreToldApart(t *testing.T) {
	r := newReader(t, feed.HAPI{})
	r.StandIn.Switch(firearrow.Switches{NoHistory: true, NoCounts: true})
	_, err := r.feed.Count(t.Context(), r.span)
	if !errors.Is(err, feed.ErrNoCounts) || !errors.Is(r.changes(), feed.ErrNoHistory) {
		t.Errorf("got %v", err)
	}
}
