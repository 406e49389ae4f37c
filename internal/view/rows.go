package view

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/valyala/fastjson"

	"github.com/fhiroperator/fhir-operator/internal/fhirpath"
)

// Limits of what one resource may yield.
const (
	maxRows        = 100_000
	maxRowBytes    = 32 << 20
	maxRepeatDepth = 300
	// maxValues bounds the parser's memory, which is about 100 bytes a value. They are counted by their commas.
	maxValues = 500_000
)

var (
	errTooManyRows   = fmt.Errorf("the resource yields more than the limit of %d rows or 32 MiB", maxRows)
	errTooManyValues = fmt.Errorf("the resource has more than the limit of %d values", maxValues)
)

// Evaluator turns resources into rows, reusing its memory. It is not safe for concurrent use.
type Evaluator struct {
	// Bases are the URLs of the server that the resources come from. A reference under any other has no key.
	Bases []string

	parser fastjson.Parser
	env    fhirpath.Env
	// cells backs every partial row of the current resource.
	cells []byte
}

// Parse reads a resource, which stays valid until the next Parse.
func (e *Evaluator) Parse(resource string) (*fastjson.Value, error) {
	if len(resource) > maxValues && strings.Count(resource, ",") > maxValues {
		return nil, errTooManyValues
	}
	return parsed(e.parser.Parse(resource))
}

// ParseBytes is Parse for bytes.
func (e *Evaluator) ParseBytes(resource []byte) (*fastjson.Value, error) {
	if len(resource) > maxValues {
		return e.Parse(string(resource))
	}
	return parsed(e.parser.ParseBytes(resource))
}

func parsed(node *fastjson.Value, err error) (*fastjson.Value, error) {
	if err != nil || node.Type() != fastjson.TypeObject {
		// The parser's own error quotes the text.
		return nil, fmt.Errorf("not one JSON object, nested at most %d levels deep", fastjson.MaxDepth)
	}
	return node, nil
}

// Rows evaluates a view over a resource of its type. The rows stay valid until the next call.
func (e *Evaluator) Rows(v *View, resource *fastjson.Value) ([]Row, error) {
	e.cells = e.cells[:0]
	e.env.Bases = e.Bases
	focus := e.env.Reset(fhirpath.Resource(resource))
	for _, test := range v.where {
		result, err := test.Evaluate(&e.env, focus)
		if err != nil {
			return nil, fmt.Errorf("where: %w", err)
		}
		if len(result) == 0 {
			return nil, nil
		}
		passed, isBoolean := result[0].Bool()
		if !isBoolean || len(result) > 1 {
			return nil, errors.New("where: the path does not give one boolean")
		}
		if !passed {
			return nil, nil
		}
	}
	return e.selection(v.root, focus)
}

func (e *Evaluator) selection(s *selection, focus []fhirpath.Value) ([]Row, error) {
	if s.iteration == once {
		return e.product(s, focus)
	}
	items, err := e.unnest(s, focus, nil, 0)
	if err != nil {
		return nil, err
	}
	if len(items) == 0 && s.iteration == forEachOrNull {
		return []Row{e.nulls(s)}, nil
	}
	defer func(outer int) { e.env.RowIndex = outer }(e.env.RowIndex)
	var rows []Row
	for i := range items {
		e.env.RowIndex = i
		more, err := e.product(s, items[i:i+1])
		if err != nil {
			return nil, err
		}
		rows = append(rows, more...)
		if len(rows) > maxRows {
			return nil, errTooManyRows
		}
	}
	return rows, nil
}

// unnest appends the items that a selection iterates over. A repeat goes depth first.
func (e *Evaluator) unnest(s *selection, focus, items []fhirpath.Value, depth int) ([]fhirpath.Value, error) {
	if depth > maxRepeatDepth {
		return nil, errors.New("repeat: the paths never come to an end")
	}
	for _, path := range s.paths {
		found, err := path.Evaluate(&e.env, focus)
		if err != nil {
			return nil, fmt.Errorf("forEach or repeat: %w", err)
		}
		if s.iteration != repeat {
			return found, nil
		}
		for item := range slices.Chunk(found, 1) {
			if len(items) >= maxRows {
				return nil, errTooManyRows
			}
			items = append(items, item[0])
			items, err = e.unnest(s, item, items, depth+1)
			if err != nil {
				return nil, err
			}
		}
	}
	return items, nil
}

func (e *Evaluator) nulls(s *selection) Row {
	start := len(e.cells)
	for _, col := range s.output {
		cell := "null"
		if col.isRowIndex {
			cell = "0"
		}
		e.cells = append(e.cells, col.key...)
		e.cells = append(e.cells, cell...)
	}
	return Row{e.cells[start:]}
}

// product evaluates a selection for one item.
func (e *Evaluator) product(s *selection, focus []fhirpath.Value) ([]Row, error) {
	start := len(e.cells)
	for i := range s.columns {
		if err := e.cell(&s.columns[i], focus); err != nil {
			return nil, fmt.Errorf("column %s: %w", s.columns[i].Name, err)
		}
	}
	rows := []Row{{e.cells[start:]}}
	for _, nested := range s.selects {
		more, err := e.selection(nested, focus)
		if err != nil {
			return nil, err
		}
		rows, err = e.cross(rows, more)
		if err != nil {
			return nil, err
		}
	}
	if len(s.union) == 0 {
		return rows, nil
	}
	var united []Row
	for _, branch := range s.union {
		more, err := e.selection(branch, focus)
		if err != nil {
			return nil, err
		}
		united = append(united, more...)
	}
	return e.cross(rows, united)
}

func (e *Evaluator) cross(left, right []Row) ([]Row, error) {
	if len(left)*len(right) > maxRows {
		return nil, errTooManyRows
	}
	if len(left) == 1 && len(left[0].cells) == 0 {
		return right, nil
	}
	rows := make([]Row, 0, len(left)*len(right))
	for _, l := range left {
		for _, r := range right {
			start := len(e.cells)
			e.cells = append(e.cells, l.cells...)
			e.cells = append(e.cells, r.cells...)
			if len(e.cells) > maxRowBytes {
				return nil, errTooManyRows
			}
			rows = append(rows, Row{e.cells[start:]})
		}
	}
	return rows, nil
}

func (e *Evaluator) cell(col *column, focus []fhirpath.Value) error {
	values, err := col.path.Evaluate(&e.env, focus)
	if err != nil {
		return err
	}
	e.cells = append(e.cells, col.key...)
	switch {
	case col.collection:
		e.cells = append(e.cells, '[')
		for _, v := range values {
			if err := e.value(col, v); err != nil {
				return err
			}
			e.cells = append(e.cells, ',')
		}
		e.cells = append(bytes.TrimSuffix(e.cells, []byte(",")), ']')
		return nil
	case len(values) == 0:
		e.cells = append(e.cells, "null"...)
		return nil
	case len(values) > 1:
		return fmt.Errorf("the path gives %d values: add first(), or set collection to true", len(values))
	}
	return e.value(col, values[0])
}

func (e *Evaluator) value(col *column, v fhirpath.Value) (err error) {
	if col.typ != nil {
		if err := v.Conforms(col.typ); err != nil {
			return err
		}
	}
	v, fits := col.SQLType.fit(v, col.zone)
	if !fits {
		return fmt.Errorf("the value does not fit the type %s", col.SQLType)
	}
	start := len(e.cells)
	e.cells, err = v.AppendJSON(e.cells)
	if err != nil {
		return err
	}
	if len(e.cells) > maxRowBytes {
		return errTooManyRows
	}
	return checkEscapes(e.cells[start:])
}
