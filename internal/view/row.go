package view

import (
	"bytes"

	"github.com/tidwall/gjson"
)

// Row is one row of a view.
type Row struct {
	// cells is the members of a JSON object, each with a comma before it, so that rows are joined by copying.
	cells []byte
}

// AppendJSON appends the row as an object, with a member for each column in their order.
func (r Row) AppendJSON(dst []byte) []byte {
	dst = append(dst, '{')
	dst = append(dst, bytes.TrimPrefix(r.cells, []byte(","))...)
	return append(dst, '}')
}

// AppendJSONWithID is AppendJSON with the member resource_id first.
func (r Row) AppendJSONWithID(dst []byte, id string) []byte {
	dst = append(dst, `{"resource_id":`...)
	dst = gjson.AppendJSONString(dst, id)
	dst = append(dst, r.cells...)
	return append(dst, '}')
}

// Size is enough room for AppendJSONWithID, without the id itself.
func (r Row) Size() int { return len(`{"resource_id":""}`) + len(r.cells) }
