package mirror

import (
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/expect"
	"github.com/fhiroperator/fhir-operator/internal/feed"
)

// at is a time in ticks.
func at(tick int) time.Time { return feed.Beginning().Add(time.Duration(tick) * feed.Tick) }

func times(ticks ...int) (all []time.Time) {
	for _, tick := range ticks {
		all = append(all, at(tick))
	}
	return all
}

func window(from, to int) feed.Window { return feed.Window{From: at(from), To: at(to)} }

// between returns the windows from each edge to the next.
func between(edges ...int) (windows []feed.Window) {
	for i := 1; i < len(edges); i++ {
		windows = append(windows, window(edges[i-1], edges[i]))
	}
	return windows
}

// explaining returns a book for each window.
func explaining(windows ...feed.Window) (bs books) {
	for _, w := range windows {
		bs = append(bs, &book{explained: []Difference{{Window: w}}})
	}
	return bs
}

func TestASpanIsNeverCutWithinAnExplainedWindow(t *testing.T) {
	for name, c := range map[string]struct {
		books      books
		cuts, want []int
	}{
		"no cuts":                        {nil, nil, []int{10, 90}},
		"in order, and once":             {nil, []int{70, 30, 70}, []int{10, 30, 70, 90}},
		"only inside":                    {nil, []int{5, 10, 90, 95}, []int{10, 90}},
		"before an explained window":     {explaining(window(40, 60)), []int{50}, []int{10, 40, 90}},
		"at its edges":                   {explaining(window(40, 60)), []int{40, 60}, []int{10, 40, 60, 90}},
		"behind one at the start":        {explaining(window(10, 60)), []int{50}, []int{10, 60, 90}},
		"before two books' that overlap": {explaining(window(40, 60), window(30, 45)), []int{50}, []int{10, 30, 90}},
	} {
		t.Run(name, func(t *testing.T) {
			expect.Equal(t, c.books.cut(window(10, 90), times(c.cuts...)), between(c.want...))
		})
	}
}

func TestWindowsAreWidenedToWhatIsExplainedAndJoined(t *testing.T) {
	bs := explaining(window(40, 60), window(55, 70))
	expect.Equal(t, bs.enclose([]feed.Window{window(20, 30), window(10, 20)}), between(10, 20, 30))
	expect.Equal(t, bs.enclose([]feed.Window{window(10, 30), window(15, 20), window(25, 35)}), between(10, 35))
	expect.Equal(t, bs.enclose([]feed.Window{window(45, 46), window(65, 66)}), between(40, 70))
}

func TestATieIsSetApart(t *testing.T) {
	expect.Equal(t, aroundTies(window(10, 90), times(20, 30)), times(20, 30))
	expect.Equal(t, aroundTies(window(10, 90), times(10, 30, 30)), times(10, 30, 30, 11, 31))
}

func TestASpanWithLittleStoredIsCutByTime(t *testing.T) {
	cuts, err := new(census).cutsOf(t.Context(), reading{span: window(0, 80), server: 100, storedBefore: []int{50}})
	expect.Equal(t, err, nil)
	expect.Equal(t, cuts, times(0, 10, 20, 30, 40, 50, 60, 70))
}
