package postgres_test

import (
	"errors"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/pgbed"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/sweeper"
)

// deployment is one of chosen manifests.
func deployment(owner string) manifests.Deployment {
	return manifests.Deployment{Owner: owner, Chosen: true, Files: manifests.Folder{}, Settings: map[string]string{}}
}

// deploy returns what is then on record, without how long each has been absent, which grows.
func deploy(b *pgbed.Bed, d manifests.Deployment) []manifests.Deployment {
	store := postgres.Deployments{DB: b.DB}
	rig.Must(b, store.Record(b.Context(), d, nil))
	found, err := store.Deployments(b.Context())
	rig.Must(b, err)
	for i := range found {
		found[i].Absent = 0
	}
	return found
}

func TestTheDefaultsNeverReplaceWhatWasChosen(t *testing.T) {
	b := pgbed.New(t)
	defaults := deployment("")
	defaults.Chosen = false
	b.Equal(deploy(b, defaults)[0].Chosen, false)
	chosen := deployment("")
	chosen.Actor = "first"
	recorded := deploy(b, chosen)
	b.Equal([]any{recorded[0].Chosen, recorded[0].Running}, []any{true, false})
	b.Equal(deploy(b, defaults), recorded)

	chosen.Actor = "another replica"
	b.Equal(deploy(b, chosen), recorded)
	chosen.Intake = "queue"
	b.Equal(deploy(b, chosen)[0].Actor, "another replica")
}

func TestADeploymentForAllReplacesOnlyTheOwnersThatHaveStopped(t *testing.T) {
	b := pgbed.New(t)
	deploy(b, deployment("running"))
	deploy(b, deployment("stopped"))
	lease(b, sweeper.Holder{ID: "replica"}, "reconcile/running")
	found := deploy(b, deployment(""))
	b.Equal([]any{len(found), found[1].Owner, found[1].Running}, []any{2, "running", true})
}

func TestEachOwnerIsAbsentFromWhenItsOwnLeaseEnded(t *testing.T) {
	b := pgbed.New(t)
	deploy(b, deployment("running"))
	deploy(b, deployment("stopped"))
	lease(b, sweeper.Holder{ID: "replica"}, "reconcile/running", "reconcile/stopped")
	b.SQL(`UPDATE operator.leases SET expires = now() - interval '1 hour' WHERE job = 'reconcile/stopped'`)
	found, err := postgres.Deployments{DB: b.DB}.Deployments(t.Context())
	rig.Must(t, err)
	b.Equal([]time.Duration{found[0].Absent, found[1].Absent.Truncate(time.Hour)}, []time.Duration{0, time.Hour})
}

func TestLookingAtAnEmptyDatabaseLeavesItEmpty(t *testing.T) {
	b := pgbed.New(t)
	deployed, errDeployed := postgres.Deployments{DB: b.DB}.Deployments(t.Context())
	managed, errManaged := postgres.Managed{DB: b.DB}.Managed(t.Context())
	views, errViews := postgres.Catalog{DB: b.DB}.LiveViews(t.Context())
	bound, grants, errInspect := b.DB.Inspect(t.Context())
	rig.Must(t, errors.Join(errDeployed, errManaged, errViews, errInspect))
	b.Equal(len(deployed)+len(managed)+len(views)+len(bound)+len(grants), 0)
	b.Equal(b.SQL(`SELECT to_regnamespace('operator')`), "")
}
