package view

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/internal/fhirpath"
	"github.com/fhiroperator/fhir-operator/internal/input"
)

// maxWrappings is how many Bundles and arrays may be around a resource. A batch of searches has two.
const maxWrappings = 4

// Stream evaluates one view over resources of any type. It is not safe for concurrent use.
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

// ResourceError says that one resource could not be evaluated. Those after it can still be.
type ResourceError struct {
	Type, ID string
	Err      error
}

func (e *ResourceError) Error() string { return fmt.Sprintf("%s/%.64s: %v", e.Type, e.ID, e.Err) }

// Rows yields the rows of each resource in a JSON value, which is a resource, a Bundle or an array. They are valid
// until the next are yielded. Any error but a *ResourceError says that the value is not FHIR.
func (s *Stream) Rows(value []byte) iter.Seq2[[]Row, error] {
	return func(yield func([]Row, error) bool) { s.unwrap(value, 0, yield) }
}

// unwrap reports whether more is wanted. A Bundle is not parsed whole, so it may be larger than a resource.
func (s *Stream) unwrap(value []byte, depth int, yield func([]Row, error) bool) bool {
	var path string
	switch {
	case len(value) > 0 && value[0] == '[':
		path = "@this"
	case s.view.Resource != "Bundle" && gjson.GetBytes(value, "resourceType").Str == "Bundle":
		path = "entry.#.resource"
	default:
		return yield(s.rowsOf(value))
	}
	text := string(value)
	if depth == maxWrappings {
		return yield(nil, fmt.Errorf("the Bundles or arrays are nested more than the limit of %d deep", maxWrappings))
	}
	if !input.ValidJSON(text) {
		return yield(nil, syntaxError(value))
	}
	for _, item := range gjson.Get(text, path).Array() {
		if !s.unwrap([]byte(item.Raw), depth+1, yield) {
			return false
		}
	}
	return true
}

func (s *Stream) rowsOf(text []byte) ([]Row, error) {
	resource, err := s.evaluator.ParseBytes(text)
	resourceType := resource.GetStringBytes("resourceType")
	if len(resourceType) == 0 {
		cause := cmp.Or(syntaxError(text), err, errors.New("no resourceType"))
		return nil, fmt.Errorf("%w: give FHIR resources or Bundles, as JSON", cause)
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

// syntaxError is nil for valid JSON. It quotes at most one character.
func syntaxError(text []byte) error {
	if err := json.Unmarshal(text, new(json.RawMessage)); err != nil {
		return fmt.Errorf("the JSON that starts here is not valid: %w", err)
	}
	return nil
}
