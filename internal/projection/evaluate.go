package projection

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/valyala/fastjson"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

var evaluators = sync.Pool{New: func() any { return new(view.Evaluator) }}

// batches turns entries into a batch for each target.
func (h *Handler) batches(ctx context.Context, targets []Target, entries []fhir.Entry) ([]Batch, error) {
	bases, err := h.FHIR.Bases(ctx, resourceTypeOf(targets))
	if err != nil {
		return nil, err
	}
	return evaluate(targets, entries, bases)
}

// evaluate keeps the highest version of each id, and parses it once for all targets. Bases are the server's own URLs.
func evaluate(targets []Target, entries []fhir.Entry, bases []string) ([]Batch, error) {
	latest, err := latestVersions(resourceTypeOf(targets), entries)
	if err != nil {
		return nil, err
	}
	evaluator := evaluators.Get().(*view.Evaluator)
	defer evaluators.Put(evaluator)
	evaluator.Bases = bases

	batches := make([]Batch, len(targets))
	for i, target := range targets {
		batches[i] = Batch{Target: target, Records: make([]Record, 0, len(latest))}
	}
	for _, v := range latest {
		record, resource := describe(evaluator, v)
		for i, target := range targets {
			if resource != nil {
				record.Rows, record.Failure = rowsOf(evaluator, target.View, record.ID, resource)
			}
			batches[i].Records = append(batches[i].Records, record)
		}
	}
	return batches, nil
}

// versioned is an entry with its version as a number.
type versioned struct {
	entry   fhir.Entry
	version int64
}

// latestVersions returns the highest version of each id, sorted by id. Every writer locks rows in that order, so none
// can deadlock.
func latestVersions(resourceType string, entries []fhir.Entry) ([]versioned, error) {
	const unsupported = "%s/%s has no integer meta.versionId, or no meta.lastUpdated: " +
		"a server without them, such as Medplum's or Google's, cannot be projected"
	latest := make([]versioned, len(entries))
	for i, entry := range entries {
		version, err := strconv.ParseInt(entry.Version, 10, 64)
		lacksMeta := err != nil || entry.Updated.IsZero()
		if lacksMeta && entry.State != fhir.Absent {
			return nil, fmt.Errorf(unsupported, resourceType, entry.ID)
		}
		latest[i] = versioned{entry, version}
	}
	slices.SortFunc(latest, func(a, b versioned) int {
		return cmp.Or(cmp.Compare(a.entry.ID, b.entry.ID), cmp.Compare(b.version, a.version))
	})
	return slices.CompactFunc(latest, func(a, b versioned) bool { return a.entry.ID == b.entry.ID }), nil
}

// describe returns what all views record alike, and the parsed resource if they are to have rows for it.
func describe(evaluator *view.Evaluator, v versioned) (Record, *fastjson.Value) {
	record := Record{ID: v.entry.ID, Version: v.version, Updated: v.entry.Updated}
	if v.entry.Gone() {
		record.Deleted = true
		record.Unversioned = v.version == 0
		return record, nil
	}
	resource, err := evaluator.Parse(v.entry.JSON)
	if err != nil {
		record.Failure = err.Error() // It has no rows, and so nothing of a Patient's to erase.
		return record, nil
	}
	record.Patients = patients(resource, evaluator.Bases)
	if isRetracted(resource) {
		record.Retracted = true
		return record, nil
	}
	return record, resource
}

func isRetracted(resource *fastjson.Value) bool {
	const code = "entered-in-error"
	return string(resource.GetStringBytes("status")) == code ||
		string(resource.GetStringBytes("verificationStatus")) == code ||
		slices.ContainsFunc(resource.GetArray("verificationStatus", "coding"), func(coding *fastjson.Value) bool {
			return string(coding.GetStringBytes("code")) == code
		})
}

func rowsOf(evaluator *view.Evaluator, v *view.View, id string, resource *fastjson.Value) (_ Rows, failure string) {
	rows, err := evaluator.Rows(v, resource)
	if err != nil {
		return Rows{}, err.Error()
	}
	return encodeRows(id, rows), ""
}
