package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// Deployments is the manifests.Store.
type Deployments struct{ *DB }

// Deployments implements manifests.Store.
func (d Deployments) Deployments(ctx context.Context) ([]manifests.Deployment, error) {
	return peek(ctx, d.DB, "read what is deployed", pgx.RowToStructByPos[manifests.Deployment], `
		SELECT owner, chosen, files, intake, settings, actor, since,
			EXISTS (SELECT FROM operator.leases WHERE expires > now()),
			(SELECT greatest(now() - coalesce(max(expires), d.since), '0') FROM operator.leases
				WHERE owner = '' OR job = 'reconcile/' || owner)
		FROM operator.deployments d ORDER BY owner`)
}

// Record notes what is in force, unless that would put the embedded defaults in the place of what somebody chose. It
// drops the records that this one replaces, and brings the pauses, tracks and gaps of its Subscriptions up to date.
func (d Deployments) Record(
	ctx context.Context, deployment manifests.Deployment, declared []subscriptions.Declared,
) error {
	var names tagNames
	for _, subscription := range declared {
		names.add(subscription.Name, subscription.Tag)
	}
	batch := new(pgx.Batch)
	batch.Queue(`
		WITH recorded AS (
			INSERT INTO operator.deployments AS d VALUES ($1, $2, $3, $4, $5, $6, now())
			ON CONFLICT (owner) DO UPDATE
			SET chosen = excluded.chosen, files = excluded.files, intake = excluded.intake,
				settings = excluded.settings, actor = excluded.actor, since = excluded.since
			WHERE (d.chosen, d.files, d.intake, d.settings)
					<> (excluded.chosen, excluded.files, excluded.intake, excluded.settings)
				AND excluded.chosen >= d.chosen
		)
		DELETE FROM operator.deployments WHERE $1 = '' AND owner <> '' AND chosen <= $2
			AND NOT EXISTS (SELECT FROM operator.leases WHERE job = 'reconcile/' || owner AND expires > now())`,
		deployment.Owner, deployment.Chosen, deployment.Files, deployment.Intake, deployment.Settings, deployment.Actor)
	names.attach(batch, "pauses", "tracks", "gaps")
	batch.Queue(`UPDATE operator.pauses p SET name = d.name FROM `+declaredTags+`
		WHERE p.name <> d.name AND p.code = d.code AND (p.system = d.system OR '' IN (p.system, d.system))`,
		names.names, names.codes, names.systems)
	return d.sendAlone(ctx, "record what is deployed", tracksTable, batch)
}
