package feed_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

// answering returns a client of a server that gives one answer to everything.
func answering(t *testing.T, body string) *fhir.Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/fhir+json")
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	return fhir.New(fhir.Options{URL: server.URL, HTTP: server.Client(), Concurrency: 1, Timeout: time.Minute})
}

func TestTheDialectFollowsTheSoftware(t *testing.T) {
	for software, want := range map[string]feed.Dialect{
		"HAPI FHIR Server":      feed.HAPI{},
		"":                      feed.HAPI{},
		"Microsoft FHIR Server": feed.Microsoft{},
		"Azure API for FHIR":    feed.Microsoft{},
		"Medplum":               nil,
		"Google Cloud":          nil,
	} {
		statement := fmt.Sprintf(`{"resourceType":"CapabilityStatement","software":{"name":%q}}`, software)
		name, err := feed.Detect(t.Context(), answering(t, statement))
		if want == nil {
			if err == nil || !strings.HasPrefix(err.Error(), software+" has neither integer versions") {
				t.Errorf("%s: got %q, %v", software, name, err)
			}
		} else if err != nil || feed.Named(name) != want {
			t.Errorf("%s: got %q, %v", software, name, err)
		}
	}
}

func TestTheClockIsTheServers(t *testing.T) {
	r := newReader(t, feed.HAPI{})
	r.Server.Now = func() time.Time { return start.Add(1500 * time.Microsecond) }
	if got, err := r.feed.Clock(t.Context()); err != nil || !got.Equal(start.Add(feed.Tick)) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestOneRefusalToCountIsNotBelieved(t *testing.T) {
	r := newReader(t, feed.HAPI{})
	r.fill(7, 1)
	r.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 403, Times: 1})
	firstFive := feed.Window{From: start, To: start.Add(5 * time.Minute)}
	if got, err := r.feed.Count(t.Context(), firstFive); err != nil || got != 5 {
		t.Errorf("got %d, %v", got, err)
	}
}

func TestRelistReadsAWholeWindow(t *testing.T) {
	inEachDialect(t, func(r *reader) {
		r.fill(25, 5)
		rig.Must(r, r.feed.Relist(r.Context(), r.span, 25, r.sink()))
		if len(r.entries) != 25 || len(r.reached) > 0 {
			r.Errorf("%d were read, and it reached %v", len(r.entries), r.reached)
		}
	})
}

// tooLarge is a dialect whose replies are too large for any page above a size.
type tooLarge struct {
	feed.HAPI
	above int
	tried []int
}

func (d *tooLarge) Relist(_ context.Context, s feed.Source, _ feed.Window, _ int, _ feed.Sink) error {
	d.tried = append(d.tried, s.PageSize)
	if s.PageSize > d.above {
		return fhir.ErrTooLarge
	}
	return nil
}

func TestPagesShrinkUntilTheyFit(t *testing.T) {
	for _, c := range []struct {
		above int
		tried []int
		err   error
	}{
		{200, []int{200}, nil},
		{20, []int{200, 50, 12}, nil},
		{1, []int{200, 50, 12, 3, 2}, fhir.ErrTooLarge},
	} {
		dialect := &tooLarge{above: c.above}
		f := feed.Feed{PageSize: 200, Dialect: dialect}
		err := f.Relist(t.Context(), feed.Window{}, 1, feed.Sink{})
		if !errors.Is(err, c.err) || !slices.Equal(dialect.tried, c.tried) {
			t.Errorf("above %d: tried %v, with %v", c.above, dialect.tried, err)
		}
	}
}

func TestAServerThatIgnoresAParameterIsNamedForIt(t *testing.T) {
	page := func(seconds ...int) string {
		var entries []string
		for _, n := range seconds {
			resource := rig.Edit(observation(n), "meta.versionId", "1")
			resource = rig.Edit(resource, "meta.lastUpdated", fhir.Instant(start.Add(time.Duration(n)*time.Second)))
			entries = append(entries, `{"resource":`+resource+`}`)
		}
		return `{"resourceType":"Bundle","type":"searchset","link":[{"relation":"next","url":"?more"}],` +
			`"entry":[` + strings.Join(entries, ",") + `]}`
	}
	for want, body := range map[string]string{
		"the server ignores _sort=_lastUpdated":      page(2, 1),
		"the server ignores _offset or _lastUpdated": page(1, 2),
	} {
		source := feed.Source{FHIR: answering(t, body), Type: "Observation", PageSize: 2}
		sink := feed.Sink{Page: func(context.Context, []fhir.Entry) error { return nil }}
		err := feed.HAPI{}.Search(t.Context(), source, feed.Window{From: start, To: start.Add(time.Hour)}, sink)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAWindowWithoutOthers(t *testing.T) {
	at := func(minute int) time.Time { return start.Add(time.Duration(minute) * time.Minute) }
	window := rapid.Custom(func(t *rapid.T) feed.Window {
		from := rapid.IntRange(0, 20).Draw(t, "from")
		return feed.Window{From: at(from), To: at(from + rapid.IntRange(1, 10).Draw(t, "width"))}
	})
	rapid.Check(t, func(t *rapid.T) {
		w, others := window.Draw(t, "window"), rapid.SliceOfN(window, 0, 5).Draw(t, "others")
		gaps := w.Without(others)
		for minute := range 31 {
			hasIt := func(w feed.Window) bool { return w.Contains(at(minute)) }
			if slices.ContainsFunc(gaps, hasIt) != (hasIt(w) && !slices.ContainsFunc(others, hasIt)) {
				t.Fatalf("minute %d is wrong in %v", minute, gaps)
			}
		}
	})
}

func TestAHistorysStretchesCoverItsSpanAndHaveTheServersCounts(t *testing.T) {
	for _, tie := range []int{1, 7, 300} {
		t.Run(strconv.Itoa(tie), func(t *testing.T) {
			r := newReader(t, feed.HAPI{})
			r.fill(300, tie)
			var stretches []feed.Stretch
			sink := r.sink()
			sink.Listed = func(more []feed.Stretch) {
				r.mu.Lock()
				defer r.mu.Unlock()
				stretches = append(stretches, more...)
			}
			rig.Must(t, r.feed.Changes(t.Context(), r.span, sink))
			var windows []feed.Window
			for _, s := range stretches {
				windows = append(windows, s.Window)
				if hasChanged, err := r.feed.HasChanged(t.Context(), s); hasChanged || err != nil {
					t.Errorf("%+v is miscounted: %v", s, err)
				}
			}
			if gaps := r.span.Without(windows); len(gaps) > 0 || feed.Joined(stretches).Versions != 300 {
				t.Errorf("%v leave out %v", stretches, gaps)
			}
		})
	}
}
