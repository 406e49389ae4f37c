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
