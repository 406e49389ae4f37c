package mirror

import (
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/feed"
)

// cut parts a span at some times, in order, but never within an explained window: that is counted as a whole.
func (bs books) cut(span feed.Window, times []time.Time) []feed.Window {
	var edges []time.Time
	for _, t := range times {
		if w, within := bs.explainedAround(t); within && !w.From.After(span.From) {
			t = w.To
		}
		t = bs.outside(t)
		if t.After(span.From) && t.Before(span.To) {
			edges = append(edges, t)
		}
	}
	slices.SortFunc(edges, time.Time.Compare)
	var parts []feed.Window
	from := span.From
	for _, edge := range append(slices.CompactFunc(edges, time.Time.Equal), span.To) {
		parts = append(parts, feed.Window{From: from, To: edge})
		from = edge
	}
	return parts
}

// enclose widens windows until they part no explained one, and returns them in order, joined where they overlap.
func (bs books) enclose(windows []feed.Window) []feed.Window {
	slices.SortFunc(windows, func(a, b feed.Window) int { return a.From.Compare(b.From) })
	var joined []feed.Window
	for _, w := range windows {
		w.From = bs.outside(w.From)
		for around, within := bs.explainedAround(w.To); within; around, within = bs.explainedAround(w.To) {
			w.To = around.To
		}
		last := len(joined) - 1
		switch {
		case last < 0 || !w.From.Before(joined[last].To):
			joined = append(joined, w)
		case w.To.After(joined[last].To):
			joined[last].To = w.To
		}
	}
	return joined
}

// outside returns the latest time, up to a given one, that is within no explained window.
func (bs books) outside(t time.Time) time.Time {
	for w, within := bs.explainedAround(t); within; w, within = bs.explainedAround(t) {
		t = w.From
	}
	return t
}

// explainedAround finds an explained window that a cut at a time would part.
func (bs books) explainedAround(t time.Time) (feed.Window, bool) {
	for _, b := range bs {
		after := b.firstFrom(t)
		if after > 0 && b.explained[after-1].Window.Contains(t) {
			return b.explained[after-1].Window, true
		}
	}
	return feed.Window{}, false
}

// aroundTies adds a cut behind each time that comes twice, or at the span's start, to set the tie there apart.
func aroundTies(span feed.Window, times []time.Time) []time.Time {
	cuts, previous := slices.Clone(times), span.From
	for _, t := range times {
		if t.Equal(previous) {
			cuts = append(cuts, t.Add(feed.Tick))
		}
		previous = t
	}
	return cuts
}
