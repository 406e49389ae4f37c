package deliveries

import (
	"slices"
	"strconv"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// delivery is how much one copy of a Subscription delivers of what its receiver should get.
type delivery int

const (
	// nothingYet: the copy has not been created.
	nothingYet delivery = iota
	nothing
	// perhaps: it may deliver anything from nothing to all.
	perhaps
	// part: it delivers what its own criteria select.
	part
	// more: it delivers all, and others besides.
	more
	all
)

// standing is what one version of one copy does for its receiver.
type standing struct {
	delivers delivery
	cause    Cause
	// criteria are the version's own.
	criteria string
}

// phase is a copy's standing from a time until the next phase.
type phase struct {
	standing
	from        time.Time
	id, version string
}

// record is the server's record of one copy, oldest first.
type record struct {
	id       string
	versions []fhir.Entry
}

func (r record) wasDeleted() bool { return slices.ContainsFunc(r.versions, fhir.Entry.Gone) }

// timeline works out a receiver's gaps from the records of its copies. It does no I/O.
type timeline struct {
	track Track
	// judge is given only versions that are active.
	judge   func(subscriptions.Live) standing
	records []record
	// mayLackCopies says that there may have been others, which have been deleted since.
	mayLackCopies bool
	// hasTwin says that a Subscription which is not the receiver's may have delivered in its place.
	hasTwin bool
	now     time.Time
}

// firstVersion is written as requested, so a record that lacks only that one lacks nothing that has delivered.
const firstVersion = "1"

// follows is false if there may have been a version in between. Nothing shows that where versions are not numbers.
func follows(version, earlier string) bool {
	number, err := strconv.Atoi(version)
	earlierNumber, errEarlier := strconv.Atoi(earlier)
	return err != nil || errEarlier != nil || number <= earlierNumber+1
}

// phases returns those of one copy.
func (t timeline) phases(r record) []phase {
	phases := []phase{{id: r.id, version: firstVersion}}
	if working := t.track.Working; r.id == working.ID {
		phases[0].standing = standing{delivers: all, criteria: t.track.Criteria}
		phases[0].version = working.Version
	}
	var end time.Time
	for _, v := range r.versions {
		last := phases[len(phases)-1]
		next := phase{from: v.Updated, id: r.id, version: v.Version}
		earliestChange := latest(last.from, t.track.Through)
		switch {
		case v.Updated.IsZero():
			next.from = earliestChange
		case !follows(v.Version, last.version) && earliestChange.Before(v.Updated):
			phases = append(phases, phase{standing{delivers: perhaps, cause: Unknown}, earliestChange, r.id, ""})
		default:
			phases = withExpiry(phases, end, v.Updated)
		}
		live, _ := subscriptions.ParseLive(v.JSON) // One that is gone or odd has no status.
		next.standing = t.standingOf(v, live, phases[len(phases)-1])
		phases = append(phases, next)
		end = live.End
	}
	return withExpiry(phases, end, t.now)
}

// withExpiry adds a phase if the last one outlasted its end. A server may or may not go on delivering then.
func withExpiry(phases []phase, end, until time.Time) []phase {
	last := phases[len(phases)-1]
	if last.delivers < part || end.IsZero() || !end.Before(until) {
		return phases
	}
	last.standing = standing{delivers: perhaps, cause: Expired}
	last.from = latest(last.from, end)
	return append(phases, last)
}

func (t timeline) standingOf(v fhir.Entry, live subscriptions.Live, before phase) standing {
	isEnded := v.Gone() || live.Status == subscriptions.Off
	switch {
	case v.Gone() && v.Updated.IsZero():
		return standing{delivers: perhaps, cause: Deleted}
	case isEnded && before.cause == Expired:
		return standing{delivers: nothing, cause: Expired}
	case v.Gone():
		return standing{delivers: nothing, cause: Deleted}
	case live.Status == subscriptions.Off:
		return standing{delivers: nothing, cause: Off}
	case live.Status == subscriptions.Errored:
		return standing{delivers: nothing, cause: Errored}
	case live.Status == subscriptions.Requested && before.delivers <= nothing:
		return standing{delivers: nothing, cause: Requested}
	case live.Status == subscriptions.Requested: // HAPI goes on delivering, and Fire Arrow does not.
		return standing{delivers: perhaps, cause: Requested}
	case live.Status == subscriptions.Active:
		return t.judge(live)
	}
	return standing{delivers: perhaps, cause: Unknown}
}

// moment is the phase of each copy from a time until the next moment.
type moment struct {
	from   time.Time
	copies []phase
}

// moments begins at the track's working version.
func (t timeline) moments() []moment {
	start := t.track.Working.At
	times := []time.Time{start}
	byCopy := make([][]phase, len(t.records))
	for i, r := range t.records {
		byCopy[i] = t.phases(r)
		for _, p := range byCopy[i] {
			times = append(times, latest(p.from, start))
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	var moments []moment
	for _, at := range slices.CompactFunc(times, time.Time.Equal) {
		m := moment{from: at}
		for i := range byCopy {
			for len(byCopy[i]) > 1 && !byCopy[i][1].from.After(at) {
				byCopy[i] = byCopy[i][1:]
			}
			m.copies = append(m.copies, byCopy[i][0])
		}
		moments = append(moments, m)
	}
	return moments
}

// best is the copy that delivers most, and of those the one that changed last.
func (m moment) best() phase {
	best := phase{delivers: nothingYet}
	for _, p := range m.copies {
		if p.delivers > best.delivers || p.delivers == best.delivers && p.from.After(best.from) {
			best = p
		}
	}
	return best
}

func (t timeline) gapAt(m moment) Gap {
	best := m.best()
	gap := Gap{Receiver: t.track.Receiver, Cause: best.cause, Since: m.from, Criteria: t.track.Criteria}
	if best.delivers == nothingYet {
		gap.Cause = Unsubscribed
		return gap
	}
	gap.About = "Subscription/" + best.id
	gap.Certain = !t.mayLackCopies && !t.hasTwin
	for _, p := range m.copies {
		gap.Certain = gap.Certain && p.delivers != perhaps
		if p.delivers == part {
			gap.Delivered = append(gap.Delivered, p.criteria)
		}
	}
	return gap
}

// continues is true of a gap that loses just what the one before it did, or that only waits for its repair to work.
func (g Gap) continues(before Gap) bool {
	isAlike := g.Certain == before.Certain || g.Cause == Requested
	return before.lasts() && isAlike && g.Criteria == before.Criteria && slices.Equal(g.Delivered, before.Delivered)
}

// gaps also returns the track, moved on to the last version that delivered just what it should.
func (t timeline) gaps() ([]Gap, Track) {
	var gaps []Gap
	moments := t.moments()
	for i, m := range moments {
		best := m.best()
		gap := t.gapAt(m)
		if last := len(gaps) - 1; last >= 0 && gaps[last].lasts() {
			if best.delivers < more && gap.continues(gaps[last]) {
				continue
			}
			gaps[last].Until = m.from
		}
		t.track.Delivering = best.delivers == all
		switch best.delivers {
		case all:
			t.track.Working = Working{best.id, best.version, m.from}
			t.track.Criteria = best.criteria
			t.track.Through = t.now
			if i+1 < len(moments) {
				t.track.Through = moments[i+1].from
			}
		case more:
		default:
			gaps = append(gaps, gap)
		}
	}
	return gaps, t.track
}
