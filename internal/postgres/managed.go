package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/reconcile"
)

// Managed is the reconcile.Ledger.
type Managed struct{ *DB }

// RecordManaged implements reconcile.Ledger.
func (m Managed) RecordManaged(ctx context.Context, managed []reconcile.Managed) error {
	var names tagNames
	var ids, criteria []string
	for _, one := range managed {
		names.add(one.Name, one.Tag)
		ids = append(ids, one.ID)
		criteria = append(criteria, one.Criteria)
	}
	return m.exec(ctx, "record the managed Subscriptions", `
		INSERT INTO operator.managed AS m
		SELECT DISTINCT ON (id) * FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::text[]) n (id)
		ORDER BY id
		ON CONFLICT (subscription_id) DO UPDATE
		SET name = excluded.name, code = excluded.code, system = excluded.system, criteria = excluded.criteria
		WHERE m IS DISTINCT FROM excluded`, ids, names.names, names.codes, names.systems, criteria)
}

// Managed implements reconcile.Ledger. It changes nothing, not even an empty or older database.
func (m Managed) Managed(ctx context.Context) ([]reconcile.Managed, error) {
	scan := func(row pgx.CollectableRow) (one reconcile.Managed, err error) {
		err = row.Scan(&one.ID, &one.Name, &one.Tag.Code, &one.Tag.System, &one.Criteria)
		return one, err
	}
	const sql = `SELECT subscription_id, name, code, system, criteria FROM operator.managed`
	return peek(ctx, m.DB, "read the managed Subscriptions", scan, sql)
}

// Release forgets that a Subscription was managed, and says whether it was.
func (m Managed) Release(ctx context.Context, id string) (bool, error) {
	released, err := query(ctx, m.DB, "release the Subscription", pgx.RowTo[string],
		`DELETE FROM operator.managed WHERE subscription_id = $1 RETURNING name`, id)
	return len(released) > 0, err
}

// StandingStops implements reconcile.Ledger.
func (m Managed) StandingStops(ctx context.Context) ([]report.Audit, error) {
	return peek(ctx, m.DB, "read the stops", pgx.RowToStructByPos[report.Audit], `
		SELECT at, actor, reason, change, error FROM operator.audit a
		WHERE `+isNoRenewal+` AND `+isStandingStop+` ORDER BY id DESC`)
}
