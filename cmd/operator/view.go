package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/fhirpath"
	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

func (a *app) viewCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "view FILE [NDJSON...]",
		Short: "Run a ViewDefinition over NDJSON, offline",
		Long: `Reads one resource a line, from the files or from stdin, and prints tab-separated rows, or one JSON array.
An absolute reference has a key only if it is under --fhir-url, which is not asked anything.
Exit 1: some resources could not be evaluated. Exit 2: the view or the input is not valid.`,
		Example: "  operator view tasks.yaml tasks.ndjson\n  jq -c '.entry[].resource' bundle.json | operator view tasks.yaml --output json",
		Args:    cobra.MinimumNArgs(1),
		RunE:    a.configured(func(_ context.Context, args []string) error { return a.view(args[0], args[1:]) }),
	}
}

// viewRun streams rows, so that its memory does not depend on the size of the input.
type viewRun struct {
	*app
	*view.View
	evaluator                    view.Evaluator
	out                          *bufio.Writer
	others, matched, failed, row int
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
	r := &viewRun{app: a, View: compiled, out: bufio.NewWriterSize(a.stdout, 64<<10)}
	r.evaluator.Bases = []string{a.cfg.FHIR.URL}
	if a.output == "json" {
		r.out.WriteByte('[')
	} else {
		for i, column := range r.Columns {
			r.cell(i, column.Name)
		}
	}
	if len(sources) == 0 {
		sources = []string{"-"}
	}
	for _, source := range sources {
		if err := r.readFile(source); err != nil {
			return errors.Join(err, r.out.Flush()) // An array that is left open cannot be taken for the whole.
		}
	}
	if a.output == "json" {
		r.out.WriteString("\n]\n")
	}
	if r.matched == 0 && r.others > 0 {
		a.note("None of the %s read is a %s.", report.Count(r.others, "resource"), r.Resource)
	}
	if err := r.out.Flush(); err != nil || r.failed == 0 {
		return err
	}
	return errFound
}

func (r *viewRun) readFile(path string) error {
	if path == "-" {
		return r.read("stdin", r.stdin)
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return r.read(path, f)
}

func (r *viewRun) read(name string, source io.Reader) error {
	lines := bufio.NewScanner(input.Text(source))
	lines.Buffer(make([]byte, 256<<10), fhir.MaxReply)
	// Text comes in small pieces, and ScanLines would search a long line from its start for each.
	searched := 0
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	})
	number := 0
	for lines.Scan() && lines.Err() == nil {
		line := bytes.TrimSpace(lines.Bytes())
		if number++; len(line) == 0 {
			continue
		}
		resource, err := r.evaluator.ParseBytes(line)
		resourceType := resource.GetStringBytes("resourceType")
		if len(resourceType) == 0 {
			return fmt.Errorf(
				"%s:%d: %w: NDJSON has one resource a line, as jq -c writes it",
				name,
				number,
				cmp.Or(err, errors.New("no resourceType")),
			)
		}
		if string(resourceType) != r.Resource {
			if !fhirpath.IsResource(string(resourceType)) {
				return fmt.Errorf(
					"%s:%d: the resourceType %.64q is not a FHIR R4 resource type",
					name,
					number,
					resourceType,
				)
			}
			r.others++
			continue
		}
		r.matched++
		rows, err := r.evaluator.Rows(r.View, resource)
		if err != nil {
			r.failed++
			r.note("%s:%d: %s/%.64s: %v", name, number, r.Resource, resource.GetStringBytes("id"), err)
		}
		for _, row := range rows {
			r.write(row.AppendJSON(nil))
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("%s:%d: the line is longer than the limit of 32 MiB", name, number+1)
	}
	if lines.Err() != nil {
		return fmt.Errorf("%s: at or after line %d: %w", name, number+1, input.Explain(lines.Err()))
	}
	return nil
}

func (r *viewRun) write(object []byte) {
	if r.row++; r.output == "json" {
		if r.row > 1 {
			r.out.WriteByte(',')
		}
		r.out.WriteString("\n")
		r.out.Write(object)
		return
	}
	i := 0
	for _, value := range gjson.ParseBytes(object).ForEach {
		if value.Type == gjson.String || value.Type == gjson.Null {
			value.Raw = value.Str
		}
		r.cell(i, report.Line(value.Raw))
		i++
	}
}

func (r *viewRun) cell(i int, text string) {
	r.out.WriteString(text)
	if i < len(r.Columns)-1 {
		r.out.WriteByte('\t')
	} else {
		r.out.WriteByte('\n')
	}
}
