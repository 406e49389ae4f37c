package deliveries

import (
	"context"
	"strings"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// change is the audit record of what was done to some versions. It counts Patients, and does not name them.
func change(action report.Action, to Receiver, versions []Version) report.Change {
	c := report.Change{Action: action, Subject: to.subject()}
	patients := 0
	for _, v := range versions {
		if strings.HasPrefix(v.Resource, "Patient/") {
			patients++
		} else {
			c.Notes = append(c.Notes, v.Resource)
		}
	}
	if patients > 0 {
		c.Notes = append(c.Notes, report.Count(patients, "Patient"))
	}
	return c
}

// byReceiver keeps the order of the items.
func byReceiver(items []Item) (groups [][]Item) {
	places := map[string]int{}
	for _, item := range items {
		place, hasOne := places[item.Receiver.Name]
		if !hasOne {
			place = len(groups)
			places[item.Receiver.Name] = place
			groups = append(groups, nil)
		}
		groups[place] = append(groups[place], item)
	}
	return groups
}

func versionsOf(items []Item) []Version {
	versions := make([]Version, len(items))
	for i, item := range items {
		versions[i] = item.Version
	}
	return versions
}

func resourcesOf(versions []Version) []string {
	refs := make([]string, len(versions))
	for i, v := range versions {
		refs[i] = v.Resource
	}
	return refs
}

// closeSettled closes the gaps in which a command has left nothing to deal with.
func (t *Tracker) closeSettled(ctx context.Context, q Question, a Answer) error {
	if q.Trial { // Its criteria may not select all that those in force do.
		return nil
	}
	var settled []int64
	for _, f := range a.files {
		settled = append(settled, f.settled()...)
	}
	return t.Ledger.CloseGaps(ctx, settled)
}

// mark notes on the answer's own sheet what has been done to some versions.
func (a *Answer) mark(to Receiver, versions []Version, done Mark) {
	for _, v := range versions {
		done.Version = v
		for _, f := range a.files {
			f.sheet.addMark(to, done)
		}
	}
}
