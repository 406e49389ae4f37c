// Command operator keeps a FHIR server's Subscriptions as declared, renews CarePlans' due events, and keeps a
// PostgreSQL projection of the server right. Each command has a file that parses, wires and prints.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/config"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// errFound is exit code 1: the command ran and found something, which it has printed.
var errFound = errors.New("found something")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	// A sweep's live heap is a few megabytes, which would have the collector run every few pages. This is
	// never touched, so it takes no memory, and only spaces the collections out.
	ballast := make([]byte, 8<<20)
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, loadSettings: config.Load}
	err := a.rootCommand().ExecuteContext(ctx)
	a.close()
	runtime.KeepAlive(ballast)
	switch {
	case err == nil:
	case errors.Is(err, errFound):
		os.Exit(1)
	default:
		for line := range strings.Lines(err.Error()) {
			fmt.Fprintln(a.stderr, "operator:", strings.TrimSpace(report.Line(line)))
		}
		os.Exit(2)
	}
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "operator",
		Short: "Keep FHIR Subscriptions, due events and a PostgreSQL projection right",
		Long: `Keeps a FHIR server's managed Subscriptions as declared, renews each CarePlan's due events, and keeps
a PostgreSQL projection right when notifications are repeated, reordered or lost.

Exit 0: done, or nothing differs. 1: it found something. 2: it could not do its job.
A flag beats the environment (OPERATOR_FHIR_URL), which beats the file given by --config.`,
		Example:           "  operator status\n  operator diff --fhir-url https://fhir.example.org/fhir",
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return a.checkOutput(cmd) },
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w: see %s --help", err, cmd.CommandPath())
	})
	config.AddFlags(root.PersistentFlags())
	const formats = "text or json. diff also has markdown, and view csv and ndjson."
	root.PersistentFlags().StringVarP(&a.output, "output", "o", "text", formats)
	root.AddCommand(
		a.runCommand(), a.diffCommand(), a.reconcileCommand(), a.stopCommand(), a.releaseCommand(),
		a.renewCommand(), a.sweepCommand(), a.verifyCommand(), a.statusCommand(), a.doctorCommand(),
		a.validateCommand(), a.exportCommand(), a.viewCommand(), a.missedCommand(), a.historyCommand(),
		a.eraseCommand(), a.queuesCommand(), a.pauseCommand(), a.resumeCommand(), a.versionCommand(),
	)
	return root
}

// moreOutputs is the annotation in which a command lists its formats besides text and json.
const moreOutputs = "outputs"

func (a *app) checkOutput(cmd *cobra.Command) error {
	formats := append([]string{"text", "json"}, strings.Fields(cmd.Annotations[moreOutputs])...)
	if !slices.Contains(formats, a.output) {
		return fmt.Errorf("--output %q: use one of %s", a.output, strings.Join(formats, ", "))
	}
	return nil
}
