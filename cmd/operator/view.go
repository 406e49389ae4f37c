package main

import (
	"bufio"
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

func (a *app) viewCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "view FILE [DATA...]",
		Short: "Run a ViewDefinition over resources in files, offline",
		Long: `Reads resources from the files or from stdin: NDJSON, one resource or a Bundle, gzipped or not.
Prints tab-separated rows, or with --output: csv for a spreadsheet, ndjson, or json for one array.
An absolute reference has a key only if it is under --fhir-url, which is not asked anything.
Exit 1: some resources would have no rows in the table. Exit 2: the view or the input is not valid.`,
		Example: "  operator view tasks.yaml tasks.ndjson.gz\n" +
			"  operator view tasks.yaml bundle.json --output csv >tasks.csv",
		Annotations: map[string]string{moreOutputs: "csv ndjson"},
		Args:        cobra.MinimumNArgs(1),
		RunE:        a.configured(func(_ context.Context, args []string) error { return a.view(args[0], args[1:]) }),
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
	for _, flaw := range compiled.Flaws {
		a.note("%v", flaw)
	}
	if len(sources) == 0 {
		sources = []string{"-"}
	}

	stream := view.NewStream(compiled, a.cfg.FHIR.URL)
	out := bufio.NewWriterSize(a.stdout, 64<<10)
	printer := a.rowPrinter(out, compiled.Columns)
	printer.begin()
	for _, source := range sources {
		if err := a.printRows(source, stream, printer); err != nil {
			return errors.Join(err, out.Flush()) // An array that is left open cannot be taken for the whole.
		}
	}
	printer.end()

	if stream.Matched+stream.Others == 0 {
		a.note("The input has no resources.")
	} else if stream.Matched == 0 {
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
	values := input.JSONValues("stdin", a.stdin)
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		values = input.JSONValues(path, f)
	}
	var object []byte
	for value, err := range values {
		if err != nil {
			return err
		}
		for rows, err := range stream.Rows(value.Text) {
			if _, onlyThisResource := errors.AsType[*view.ResourceError](err); onlyThisResource {
				a.note("%v", value.Wrap(err))
			} else if err != nil {
				return value.Wrap(err)
			}
			for _, row := range rows {
				object = row.AppendJSON(object[:0])
				printer.row(object)
			}
		}
	}
	return nil
}
