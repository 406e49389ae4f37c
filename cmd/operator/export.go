package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/reconcile"
)

func (a *app) exportCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:     "export",
		Short:   "Print the server's tagged Subscriptions as a manifest",
		Long:    "Secrets in channels are written as ${keep}, which stands for whatever the server has.",
		Example: "  operator export\n  operator export --dir declarations && operator diff --manifests declarations",
		Args:    cobra.NoArgs,
		RunE:    a.configured(func(ctx context.Context, _ []string) error { return a.export(ctx, dir) }),
	}
	cmd.Flags().StringVar(&dir, "dir", "",
		"Write a whole manifest folder here, with the current queues and views, and its kustomization. "+
			"It must be new or empty.")
	return cmd
}

func (a *app) export(ctx context.Context, dir string) error {
	runner, set, err := a.connect(ctx, report.ReadOnly, manifests.NoSecrets)
	if err != nil {
		return err
	}
	listing, err := reconcile.List(ctx, runner.FHIR, url.Values{})
	if err != nil {
		return err
	}
	if doubt := listing.Doubt(); doubt != nil {
		return fmt.Errorf("nothing is exported, since it would not be whole: %w", doubt)
	}
	manifest, notes := set.Export(listing.Items, a.cfg.Owner)
	for _, note := range notes {
		a.note("%s", note)
	}
	if dir != "" {
		return a.exportFolder(ctx, set, manifest, dir)
	}
	text, err := manifest.YAML()
	if err != nil {
		return err
	}
	return a.print(manifest, func(p *page) { p.Write(text) }) // The encoder escapes control characters.
}

// exportFolder takes the views from the database rather than from the embedded defaults, which would replace them.
func (a *app) exportFolder(ctx context.Context, set manifests.Set, manifest manifests.Manifest, dir string) error {
	if set.Default && a.db != nil {
		live, err := postgres.Catalog{DB: a.db}.LiveViews(ctx)
		if err != nil {
			return err
		}
		if len(live) > 0 {
			set = set.WithViews(live)
		}
	}
	files, err := set.Files(manifest)
	if err != nil {
		return err
	}
	files = append(files, files.Kustomization())
	if err := writeFolder(dir, files); err != nil {
		return err
	}
	a.note("The queues, the views and any handled_within are not read from the server, but are what the operator " +
		"would go by now. Remove those that you do not want.")
	var names []string
	for _, file := range files {
		names = append(names, file.Name)
	}
	return a.print(map[string]any{"dir": dir, "files": names}, func(p *page) {
		for _, name := range names {
			p.line("%s", filepath.Join(dir, name))
		}
	})
}

func writeFolder(dir string, files manifests.Folder) error {
	if existing, _ := os.ReadDir(dir); len(existing) > 0 {
		return fmt.Errorf("%s is not empty, and nothing is overwritten: give a new folder", dir)
	}
	err := os.MkdirAll(dir, 0o755)
	for _, file := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, file.Name), []byte(file.Text), 0o644))
	}
	return err
}
