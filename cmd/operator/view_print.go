package main

import (
	"bufio"
	"encoding/csv"
	"iter"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

// rowPrinter prints rows as they come. Each is a JSON object, which is valid only during the call.
type rowPrinter interface {
	begin()
	row(object []byte)
	end()
}

func (a *app) rowPrinter(out *bufio.Writer, columns []view.Column) rowPrinter {
	switch a.output {
	case "json":
		return &jsonRows{out: out}
	case "ndjson":
		return ndjsonRows{out: out}
	case "csv":
		return &csvRows{out: out, csv: csv.NewWriter(out), columns: columns, toTerminal: isTerminal(a.stdout)}
	}
	return &tabbedRows{out: out, columns: columns}
}

// cells yields each of a row's values with its text, which for a null is empty.
func cells(object []byte) iter.Seq2[gjson.Result, string] {
	return func(yield func(gjson.Result, string) bool) {
		for _, value := range gjson.ParseBytes(object).ForEach {
			text := value.Raw
			if value.Type == gjson.String || value.Type == gjson.Null {
				text = value.Str
			}
			if !yield(value, text) {
				return
			}
		}
	}
}

// jsonRows prints one array, with a row on each line.
type jsonRows struct {
	out     *bufio.Writer
	printed int
}

func (p *jsonRows) begin() { p.out.WriteByte('[') }

func (p *jsonRows) row(object []byte) {
	if p.printed > 0 {
		p.out.WriteByte(',')
	}
	p.out.WriteByte('\n')
	p.out.Write(object)
	p.printed++
}

func (p *jsonRows) end() { p.out.WriteString("\n]\n") }

// ndjsonRows prints a row on each line.
type ndjsonRows struct{ out *bufio.Writer }

func (ndjsonRows) begin() {}

func (p ndjsonRows) row(object []byte) {
	p.out.Write(object)
	p.out.WriteByte('\n')
}

func (ndjsonRows) end() {}

// tabbedRows prints a heading, and then tab-separated rows.
type tabbedRows struct {
	out     *bufio.Writer
	columns []view.Column
}

func (p *tabbedRows) begin() {
	for i, column := range p.columns {
		p.cell(i, column.Name)
	}
}

func (p *tabbedRows) row(object []byte) {
	i := 0
	for _, text := range cells(object) {
		p.cell(i, report.Line(text))
		i++
	}
}

func (*tabbedRows) end() {}

func (p *tabbedRows) cell(i int, text string) {
	p.out.WriteString(text)
	if i < len(p.columns)-1 {
		p.out.WriteByte('\t')
	} else {
		p.out.WriteByte('\n')
	}
}

// csvRows prints a heading, and then rows in which no text is a formula.
type csvRows struct {
	// out is also the buffer of csv, so its owner's Flush reports every error.
	out        *bufio.Writer
	csv        *csv.Writer
	columns    []view.Column
	toTerminal bool
	record     []string
}

func (p *csvRows) begin() {
	for _, column := range p.columns {
		p.record = append(p.record, column.Name)
	}
	p.write()
}

func (p *csvRows) row(object []byte) {
	for value, text := range cells(object) {
		isNumber := value.Type == gjson.Number || p.columns[len(p.record)].SQLType.IsNumber()
		if !isNumber && isFormula(text) {
			text = "'" + text
		}
		if p.toTerminal {
			text = report.Line(text)
		}
		p.record = append(p.record, text)
	}
	p.write()
}

func (*csvRows) end() {}

func (p *csvRows) write() {
	if len(p.record) == 1 && p.record[0] == "" {
		p.out.WriteString("\"\"\n") // A reader would pass over an empty line.
	} else {
		_ = p.csv.Write(p.record)
	}
	p.record = p.record[:0]
}

// isFormula reports whether some spreadsheet would run the text. Some drop space first, or take wide signs.
func isFormula(text string) bool {
	text = strings.TrimLeftFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) })
	return strings.IndexAny(text, "=+-@＝＋－＠") == 0
}
