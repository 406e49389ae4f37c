package projection

import (
	"context"
	"errors"
	"testing"

	"github.com/fhiroperator/fhir-operator/internal/view"
)

func TestARefusalIsNarrowedDown(t *testing.T) {
	batch := func(target int, ids ...string) Batch {
		b := Batch{Target: Target{ID: target}}
		for _, id := range ids {
			b.Records = append(b.Records, Record{ID: id, Rows: Rows{[]byte(`{}`)}})
		}
		return b
	}
	value := ValueError{Reason: "too long"}
	locked := TargetError{Cause: errors.New("locked")}
	two := []Batch{batch(1, "a"), batch(2, "a")}
	failed := []Batch{{Target{ID: 1}, []Record{{ID: "a", Failure: "PostgreSQL refuses a value: too long"}}}}
	for name, c := range map[string]struct {
		batches []Batch
		err     error
		want    []Batch
	}{
		"no error":              {two, nil, nil},
		"an outage":             {two, context.Canceled, nil},
		"a value, by view":      {two, value, two},
		"a target, by view":     {two, locked, two},
		"a target, no further":  {[]Batch{batch(1, "a", "b")}, locked, nil},
		"a value, by halves":    {[]Batch{batch(1, "a", "b", "c")}, value, []Batch{batch(1, "a"), batch(1, "b", "c")}},
		"one record, as failed": {[]Batch{batch(1, "a")}, value, failed},
		"failed, no further":    {failed, value, nil},
	} {
		t.Run(name, func(t *testing.T) { equal(t, isolate(c.batches, c.err), c.want) })
	}
}

func TestIsolatingStopsAtAFailureThatIsNoTargetsOwn(t *testing.T) {
	var targets []Target
	for id, name := range []string{"first", "second", "third"} {
		targets = append(targets, Target{ID: id, View: &view.View{Name: name}})
	}
	var sizes []int
	err := Isolating(targets, func(left []Target) error {
		sizes = append(sizes, len(left))
		if len(left) == 3 {
			return TargetError{IDs: []int{left[1].ID}, Cause: ErrRetired}
		}
		return context.Canceled
	})
	equal(t, sizes, []int{3, 2})
	equal(t, errors.Is(err, ErrRetired), true)
	equal(t, err.Error(), "view second: "+ErrRetired.Error()+"\ncontext canceled")
}
