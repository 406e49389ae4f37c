package projection

import (
	"errors"
	"fmt"
	"slices"
)

// TargetError is the store's error for a definition that cannot be used while others can: it is locked, damaged or
// replaced.
type TargetError struct {
	// IDs are the definitions of the call that failed, of which at least one is to blame.
	IDs   []int
	Cause error
}

func (e TargetError) Error() string { return e.Cause.Error() }
func (e TargetError) Unwrap() error { return e.Cause }

// Isolating does work for the targets, and again for the others each time that one fails for a reason of its own. It
// returns every failure.
func Isolating(targets []Target, work func([]Target) error) error {
	var failures []error
	for len(targets) > 0 {
		err := work(targets)
		own, _ := errors.AsType[TargetError](err)
		blamed := slices.IndexFunc(targets, func(t Target) bool { return slices.Contains(own.IDs, t.ID) })
		if blamed < 0 {
			return errors.Join(append(failures, err)...)
		}
		failures = append(failures, fmt.Errorf("view %s: %w", targets[blamed].View.Name, own))
		targets = slices.Delete(slices.Clone(targets), blamed, blamed+1)
	}
	return errors.Join(failures...)
}

// isolate narrows down what the store refuses: by view, then by halves, and at last by recording the record as failed.
// It returns the parts to try instead, or none if there is nothing smaller to blame.
func isolate(batches []Batch, err error) []Batch {
	refusal, refusesValue := errors.AsType[ValueError](err)
	_, refusesTarget := errors.AsType[TargetError](err)
	if len(batches) > 1 && (refusesValue || refusesTarget) {
		return batches
	}
	if !refusesValue {
		return nil
	}
	target, records := batches[0].Target, batches[0].Records
	if half := len(records) / 2; half > 0 {
		return []Batch{{target, records[:half]}, {target, records[half:]}}
	}
	failed := records[0]
	if failed.Rows.isEmpty() {
		return nil
	}
	failed.Rows = Rows{}
	failed.Failure = refusal.Error()
	return []Batch{{target, []Record{failed}}}
}
