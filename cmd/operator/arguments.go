package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/projection"
)

// idOf reads Type/id, which must be of one type.
func idOf(resourceType, text string) (string, error) {
	ref, err := projection.ParseRef(text)
	if err != nil || ref.Type != resourceType {
		return "", fmt.Errorf("%q is not %s/id", text, resourceType)
	}
	return ref.ID, nil
}

// momentFlag takes a time with its zone, a day in UTC, or how long ago.
type momentFlag struct{ at *time.Time }

func (momentFlag) Type() string   { return "time" }
func (momentFlag) String() string { return "" }

func (f momentFlag) Set(text string) error {
	if ago, err := input.Duration(text); err == nil {
		*f.at = time.Now().Add(-ago)
		return nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil {
			*f.at = at
			return nil
		}
	}
	return errors.New("write a time with its zone (2027-01-02T03:00:00Z), a day (2027-01-02), or how long ago (2h)")
}
