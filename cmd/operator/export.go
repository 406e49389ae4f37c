package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/reconcile"
	"github.com/fhiroperator/fhir-operator/subscriptions"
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
	cmd.Flags().StringVar(&dir, "dir", "", "Write a whole manifest folder here, with the current queues and views. It must be new or empty.")
	return cmd
}

func (a *app) export(ctx context.Context, dir string) error {
	client, set, err := a.connect(readOnly, manifests.NoSecrets)
	if err != nil {
		return err
	}
	lives, _, err := reconcile.List(ctx, client, url.Values{})
	if err != nil {
		return err
	}
	// Those that feed the operator's own queue follow from the settings.
	lives = slices.DeleteFunc(lives, func(l subscriptions.Live) bool {
		return a.cfg.Queues.Intake != "" && l.Channel.Queue() == a.cfg.Queues.Intake
	})
	manifest, notes := set.Export(lives, a.cfg.Owner)
	for _, note := range notes {
		a.note("%s", note)
	}
	if dir != "" {
		manifest.Queues = set.Queues
	}
	text, err := manifest.YAML()
	if err != nil {
		return err
	}
	if dir == "" {
		return a.print(manifest, func(p *page) { p.Write(text) }) // The encoder escapes control characters.
	}
	files := map[string][]byte{"subscriptions.yaml": text}
	for name, text := range set.ViewFiles {
		files["view-"+name+".yaml"] = text
	}
	if err := writeFolder(dir, files); err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(files))
	return a.print(map[string]any{"dir": dir, "files": names}, func(p *page) {
		for _, name := range names {
			p.line("%s", filepath.Join(dir, name))
		}
	})
}

func writeFolder(dir string, files map[string][]byte) error {
	if existing, _ := os.ReadDir(dir); len(existing) > 0 {
		return fmt.Errorf("%s is not empty, and nothing is overwritten: give a new folder", dir)
	}
	err := os.MkdirAll(dir, 0o755)
	for name, text := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), text, 0o644))
	}
	return err
}
