package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/reconcile"
)

func (a *app) releaseCommand() *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:     "release Subscription/ID",
		Short:   "Let go of a Subscription that the operator used to manage",
		Long:    "It goes on delivering, and is no longer reported as abandoned. To delete it instead, declare it absent.",
		Example: `  operator release Subscription/1042 --reason "the sidecar keeps it itself again"`,
		Args:    cobra.ExactArgs(1),
		RunE: a.configured(func(ctx context.Context, args []string) error {
			if strings.TrimSpace(reason) == "" {
				return errors.New("give --reason: the audit trail needs to say why")
			}
			id, err := idOf("Subscription", args[0])
			if err != nil {
				return err
			}
			return a.release(ctx, id, reason)
		}),
	}
	cmd.Flags().StringVar(&reason, "reason", "", "Why. It is required.")
	return cmd
}

// idOf reads Type/id, which must be of one type.
func idOf(resourceType, text string) (string, error) {
	ref, err := projection.ParseRef(text)
	if err != nil || ref.Type != resourceType {
		return "", fmt.Errorf("%q is not %s/id", text, resourceType)
	}
	return ref.ID, nil
}

func (a *app) release(ctx context.Context, id, reason string) error {
	if err := a.openDatabase(); err != nil {
		return err
	}
	client, err := a.client(writable)
	if err != nil {
		return err
	}
	wasRecorded := false
	if a.db != nil {
		if wasRecorded, err = (postgres.Sightings{DB: a.db}).Release(ctx, id); err != nil {
			return err
		}
	}
	run := a.reconciler(client).RunOnce(ctx, reconcile.Request{ID: id, Goal: reconcile.Release, Reason: reason})
	if wasRecorded && len(run.Changes) == 0 {
		change := report.Change{Action: report.Release, Subject: report.OfResource("Subscription/" + id)}
		client.Audit(reason, change, nil)
		run.Changes = append(run.Changes, change)
	}
	return a.finish(run, func(p *page) {
		if verdict(run) == nil && len(run.Changes) == 0 {
			p.line("Nothing says that the operator has managed Subscription/%s.", id)
		}
	})
}
