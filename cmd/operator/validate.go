package main

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/manifests"
)

func (a *app) validateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "validate",
		Short: "Lint the manifests and the settings, offline",
		Long: "Needs no server and no secret. Exit 1: a manifest has mistakes. " +
			"Exit 2: a file cannot be read, or a setting is wrong.",
		Example: "  operator validate --manifests deploy/declarations --config deploy/production/operator.yaml",
		Args:    cobra.NoArgs,
		RunE:    a.reviewing(a.validate),
	}
}

// validation is what validate has found.
type validation struct {
	Valid     bool         `json:"valid"`
	Mistakes  input.Errors `json:"mistakes"`
	Unchecked []string     `json:"unchecked,omitempty"`
	summary   string
}

func (a *app) validate(ctx context.Context, _ []string) error {
	v, err := a.validateManifests(ctx)
	if err != nil {
		return err
	}
	if err := a.cfg.CheckRun(); err != nil {
		a.note("To run, more is needed: %v", err)
	}
	if err := a.checkServices(); err != nil {
		return err
	}
	if absent := a.absentSettings(); len(absent) > 0 {
		v.Unchecked = append(v.Unchecked, "the files that are not on this machine, for "+strings.Join(absent, ", "))
	}
	v.Valid = len(v.Mistakes) == 0
	err = a.print(v, func(p *page) {
		for _, what := range v.Unchecked {
			p.line("? not checked: %s", what)
		}
		for _, mistake := range v.Mistakes {
			p.line("%v", mistake)
		}
		if v.Valid {
			p.line("Valid: %s.", v.summary)
		}
	})
	if !v.Valid {
		return errFound
	}
	return err
}

func (a *app) validateManifests(ctx context.Context) (validation, error) {
	v := validation{Mistakes: input.Errors{}}
	set, errSet := a.source(a.presentSecrets).Load(ctx)
	if errors.Is(errSet, fs.ErrNotExist) && a.cfg.IsAnotherMachines {
		v.Unchecked = []string{"the manifests: " + a.cfg.Manifests + " is not on this machine, so give --manifests"}
		v.summary = "the settings"
		return v, nil
	}
	for _, err := range []error{errSet, set.CheckKustomization(a.cfg.Manifests)} {
		mistakes, areMistakes := errors.AsType[input.Errors](err)
		if err != nil && !areMistakes {
			return v, err
		}
		v.Mistakes = append(v.Mistakes, mistakes...)
	}
	v.Mistakes = append(v.Mistakes, set.Flaws...)
	v.Unchecked = set.Unchecked()
	if set.Origin == manifests.FromDefaults {
		a.note("No folder was given, so these are the embedded defaults.")
	}
	v.summary = report.Count(len(set.Subscriptions), "Subscription") + ", " +
		report.Count(len(set.Queues), "queue") + ", " + report.Count(len(set.Views), "view")
	return v, nil
}

// checkServices parses what says where the database and the queues are. It connects to neither.
func (a *app) checkServices() error {
	a.dropAbsentQueues()
	if _, err := a.account(); err != nil || a.cfg.Absent["database.url"] != nil {
		return err
	}
	return a.openDatabase()
}
