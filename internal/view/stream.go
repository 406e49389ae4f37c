package view

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/fhiroperator/fhir-operator/internal/fhirpath"
)

// Stream evaluates one view over lines of NDJSON, whose resources may be of any type. It is not safe for concurrent
// use.
type Stream struct {
	// Matched counts the resources of the view's type, Failed those of them that could not be evaluated, and Others
	// the resources of any other type.
	Matched, Failed, Others int

	view      *View
	evaluator Evaluator
}

// NewStream starts a stream of resources that come from the server at base.
func NewStream(v *View, base string) *Stream {
	return &Stream{view: v, evaluator: Evaluator{Bases: []string{base}}}
}

// ResourceError says that one resource could not be evaluated. The lines after it can still be.
type ResourceError struct {
	Type, ID string
	Err      error
}

func (e *ResourceError) Error() string { return fmt.Sprintf("%s/%.64s: %v", e.Type, e.ID, e.Err) }

// Rows returns a line's rows, which stay valid until the next call. Any error but a *ResourceError says that the line
// is not a FHIR resource.
func (s *Stream) Rows(line []byte) ([]Row, error) {
	resource, err := s.evaluator.ParseBytes(line)
	resourceType := resource.GetStringBytes("resourceType")
	if len(resourceType) == 0 {
		cause := cmp.Or(err, errors.New("no resourceType"))
		return nil, fmt.Errorf("%w: NDJSON has one resource a line, as jq -c writes it", cause)
	}
	if string(resourceType) != s.view.Resource {
		if !fhirpath.IsResource(string(resourceType)) {
			return nil, fmt.Errorf("the resourceType %.64q is not a FHIR R4 resource type", resourceType)
		}
		s.Others++
		return nil, nil
	}
	s.Matched++
	rows, err := s.evaluator.Rows(s.view, resource)
	if err != nil {
		s.Failed++
		return nil, &ResourceError{Type: s.view.Resource, ID: string(resource.GetStringBytes("id")), Err: err}
	}
	return rows, nil
}
