package main

import (
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fhiroperator/fhir-operator/config"
	"github.com/fhiroperator/fhir-operator/manifests"
)

// reviewing makes a command that can take the Deployment's settings on a machine without the Deployment's secrets.
func (a *app) reviewing(run action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		a.loadSettings = config.Review
		return a.configured(run)(cmd, args)
	}
}

// presentSecrets is ownSecrets for a command that only compares.
func (a *app) presentSecrets(owner string) manifests.Sources {
	if a.ownSecrets(owner) == manifests.LeaveSources {
		return manifests.LeaveSources
	}
	return manifests.ReadPresentSources
}

// lacksIdentity is true where Azure has not set the variables of a workload identity.
func lacksIdentity(auth string) bool {
	return auth == config.AuthAzureWorkload && os.Getenv("AZURE_FEDERATED_TOKEN_FILE") == ""
}

// dropAbsentDatabase lets a review go on without it, if it lacks the means to reach it. It returns what is then not
// checked.
func (a *app) dropAbsentDatabase() (unchecked []string) {
	c := &a.cfg.Database
	if c.URL == nil || a.cfg.Absent["database.url"] == nil && !lacksIdentity(c.Auth) {
		return nil
	}
	c.URL = nil
	return []string{"the views: the database's credential is not on this machine"}
}

// dropAbsentQueues is the same for the storage account.
func (a *app) dropAbsentQueues() (unchecked []string) {
	c := &a.cfg.Queues
	if a.cfg.Absent["queues.connection_string"] == nil && (c.URL == "" || !lacksIdentity(c.Auth)) {
		return nil
	}
	c.ConnectionString = nil
	c.URL = ""
	return []string{"the queues: their credential is not on this machine"}
}

// absentSettings names those whose files are not on this machine.
func (a *app) absentSettings() []string { return slices.Sorted(maps.Keys(a.cfg.Absent)) }
