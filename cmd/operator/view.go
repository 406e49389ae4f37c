package main

import (
	"bufio"
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

func (a *app) viewCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "view FILE [NDJSON...]",
		Short: "Run a ViewDefinition over NDJSON, offline",
		Long: "Reads one resource a line, from the files or from stdin, " +
			"and prints tab-separated rows, or one JSON array.\n" +
			"An absolute reference has a key only if it is under --fhir-url, which is not asked anything.\n" +
			"Exit 1: some resources could not be evaluated. Exit 2: the view or the input is not valid.",
		Example: "  operator view tasks.yaml tasks.ndjson\n" +
			"  jq -c '.entry[].resource' bundle.json | operator view tasks.yaml --output json",
		Args: cobra.MinimumNArgs(1),
		RunE: a.configured(func(_ context.Context, args []string) error { return a.view(args[0], args[1:]) }),
	}
}

func (a *app) view(path string, sources []string) error {
	text, err := input.ReadFile(path)
	if err != nil {
		return err
	}
	compiled, err := view.Compile(path, text)
	if err != nil {
		return err
	}
	if len(sources) == 0 {
		sources = []string{"-"}
	}

	stream := view.NewStream(compiled, a.cfg.FHIR.URL)
	out := bufio.NewWriterSize(a.stdout, 64<<10)
	var printer rowPrinter = &tabbedRows{out: out, columns: compiled.Columns}
	if a.output == "json" {
		printer = &jsonRows{out: out}
	}
	printer.begin()
	for _, source := range sources {
		if err := a.printRows(source, stream, printer); err != nil {
			return errors.Join(err, out.Flush()) // An array that is left open cannot be taken for the whole.
		}
	}
	printer.end()

	if stream.Matched == 0 && stream.Others > 0 {
		a.note("None of the %s read is a %s.", report.Count(stream.Others, "resource"), compiled.Resource)
	}
	if err := out.Flush(); err != nil {
		return err
	}
	if stream.Failed > 0 {
		return errFound
	}
	return nil
}

// printRows prints the rows of one file, or of stdin for "-".
func (a *app) printRows(path string, stream *view.Stream, printer rowPrinter) error {
	lines := input.NDJSON("stdin", a.stdin)
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		lines = input.NDJSON(path, f)
	}
	var object []byte
	for line, err := range lines {
		if err != nil {
			return err
		}
		rows, err := stream.Rows(line.Text)
		if _, onlyThisResource := errors.AsType[*view.ResourceError](err); onlyThisResource {
			a.note("%v", line.Wrap(err))
		} else if err != nil {
			return line.Wrap(err)
		}
		for _, row := range rows {
			object = row.AppendJSON(object[:0])
			printer.row(object)
		}
	}
	return nil
}

// rowPrinter prints rows as they come. Each is a JSON object, which is valid only during the call.
type rowPrinter interface {
	begin()
	row(object []byte)
	end()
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

// tabbedRows prints a heading, and then tab-separated rows in which a null is empty.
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
	for _, value := range gjson.ParseBytes(object).ForEach {
		text := value.Raw
		if value.Type == gjson.String || value.Type == gjson.Null {
			text = value.Str
		}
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
