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
	"github.com/fhiroperator/fhir-operator/internal/fhirpath"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

var evaluators = sync.Pool{New: func() any { return new(view.Evaluator) }}

// evaluate turns entries into a batch for each target. It keeps the highest version of each id, and parses it once.
func (h *Handler) evaluate(ctx context.Context, targets []Target, entries []fhir.Entry) ([]Batch, error) {
	bases, err := h.FHIR.Bases(ctx, targets[0].View.Resource)
	if err != nil {
		return nil, err
	}
	type versioned struct {
		fhir.Entry
		version int64
	}
	latest := make([]versioned, len(entries))
	for i, entry := range entries {
		version, err := strconv.ParseInt(entry.Version, 10, 64)
		if entry.State != fhir.Absent && (err != nil || entry.Updated.IsZero()) {
			return nil, fmt.Errorf(
				"%s/%s has no integer meta.versionId, or no meta.lastUpdated: a server without them, such as Medplum's or Google's, cannot be projected",
				targets[0].View.Resource,
				entry.ID,
			)
		}
		latest[i] = versioned{entry, version}
	}
	// Every writer locks rows in this order, so none can deadlock.
	slices.SortFunc(
		latest,
		func(a, b versioned) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(b.version, a.version)) },
	)
	latest = slices.CompactFunc(latest, func(a, b versioned) bool { return a.ID == b.ID })

	evaluator := evaluators.Get().(*view.Evaluator)
	defer evaluators.Put(evaluator)
	evaluator.Bases = bases
	batches := make([]Batch, len(targets))
	for i, target := range targets {
		batches[i] = Batch{target, make([]Record, 0, len(latest))}
	}
	for _, entry := range latest {
		record := Record{ID: entry.ID, Version: entry.version, Updated: entry.Updated, Deleted: entry.Gone()}
		var resource *fastjson.Value
		if !record.Deleted {
			var err error
			if resource, err = evaluator.Parse(entry.JSON); err != nil {
				record.Failure = err.Error() // It has no rows, and so nothing of a Patient's to erase.
			} else {
				record.Retracted, record.Patients = retracted(resource), patients(resource, bases)
			}
		}
		for i, target := range targets {
			if resource != nil && !record.Retracted {
				record.Rows, record.Failure = rows(evaluator, target.View, entry.ID, resource)
			}
			batches[i].Records = append(batches[i].Records, record)
		}
	}
	return batches, nil
}

func rows(
	evaluator *view.Evaluator,
	v *view.View,
	id string,
	resource *fastjson.Value,
) (objects []byte, failure string) {
	rows, err := evaluator.Rows(v, resource)
	if err != nil {
		return nil, err.Error()
	}
	for _, row := range rows {
		objects = slices.Grow(objects, row.Size()+len(id)+len(","))
		objects = append(row.AppendJSONWithID(objects, id), ',')
	}
	return objects, ""
}

func retracted(resource *fastjson.Value) bool {
	const code = "entered-in-error"
	return string(resource.GetStringBytes("status")) == code ||
		string(resource.GetStringBytes("verificationStatus")) == code ||
		slices.ContainsFunc(resource.GetArray("verificationStatus", "coding"), func(coding *fastjson.Value) bool {
			return string(coding.GetStringBytes("code")) == code
		})
}

// patientElsewhere stands among a resource's Patients for those of other servers. It is no valid id, so no erasure
// matches it, and it still shows that the resource is someone's.
const patientElsewhere = "/"

// patients finds the Patient references anywhere in a resource, whatever a view's columns show of them.
func patients(resource *fastjson.Value, bases []string) []string {
	ids := appendPatients(nil, resource, bases)
	slices.Sort(ids)
	return slices.Compact(ids)
}

func appendPatients(ids []string, node *fastjson.Value, bases []string) []string {
	for _, item := range node.GetArray() {
		ids = appendPatients(ids, item, bases)
	}
	node.GetObject().Visit(func(key []byte, value *fastjson.Value) {
		if string(key) != "reference" || value.Type() != fastjson.TypeString {
			ids = appendPatients(ids, value, bases)
			return
		}
		switch reference, _ := fhirpath.ParseReference(value.GetStringBytes()); {
		case string(reference.Type) != "Patient":
		case !reference.IsLocal(bases):
			ids = append(ids, patientElsewhere)
		case fhir.ValidID(string(reference.ID)):
			ids = append(ids, string(reference.ID))
		}
	})
	return ids
}
