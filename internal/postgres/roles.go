package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// ownerSQL is the role that owns all that the operator makes, whoever runs it: the one that owns what is there. At the
// very first run that is the owner of a ready-made schema, or for a superuser, of the database.
const ownerSQL = `coalesce(
	(SELECT relowner FROM pg_class WHERE relnamespace = to_regnamespace('operator') AND relname = 'migrations'),
	(SELECT nspowner FROM pg_namespace WHERE nspname = 'operator' AND pg_has_role(nspowner, 'USAGE')),
	(SELECT datdba FROM pg_database WHERE datname = current_database() AND current_setting('is_superuser')::boolean),
	(SELECT oid FROM pg_roles WHERE rolname = current_user))`

// becomeOwner runs the rest of a transaction as that role.
func becomeOwner(ctx context.Context, tx pgx.Tx) error {
	var owner string
	if err := tx.QueryRow(ctx, `SELECT pg_get_userbyid(`+ownerSQL+`)`).Scan(&owner); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, `SELECT set_config('role', $1, true) WHERE $1 <> current_user`, owner)
	if sqlState(err) == insufficientRights {
		const text = "the operator's tables belong to the role %s, " +
			"and only it or a member of it may make or change them"
		return fmt.Errorf(text, owner)
	}
	return err
}

// missingRightsSQL writes the statements that give the current role what it lacks. $1 is the schema for views.
const missingRightsSQL = `
	SELECT format('GRANT CREATE ON DATABASE %I TO %I', current_database(), current_user)
	WHERE to_regnamespace('operator') IS NULL AND NOT has_database_privilege(current_database(), 'CREATE')
	UNION ALL
	SELECT format('CREATE SCHEMA %I AUTHORIZATION %I', $1::text, current_user)
	WHERE to_regnamespace(quote_ident($1)) IS NULL
	UNION ALL
	SELECT format('GRANT USAGE, CREATE ON SCHEMA %I TO %I', nspname, current_user) FROM pg_namespace
	WHERE nspname IN ('operator', $1)
		AND NOT (has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE'))
	UNION ALL
	SELECT format('SELECT operator.hand_over(%L)', quote_ident(current_user)) WHERE EXISTS (
		SELECT FROM pg_class WHERE relnamespace = to_regnamespace('operator') AND NOT pg_has_role(relowner, 'USAGE'))`

// Inspect checks the database without changing it. It returns the FHIR server that it is bound to, if any, and the
// statements that would give the operator's role what it lacks.
func (db *DB) Inspect(ctx context.Context) (bound string, grants []string, err error) {
	err = db.pool.use(ctx, func(conn *pgxpool.Conn) error {
		grants, err = collect(ctx, conn, pgx.RowTo[string], missingRightsSQL, db.schema)
		if err != nil || len(grants) > 0 {
			return err
		}
		version, err := schemaVersion(ctx, conn)
		if err != nil || version == 0 {
			return err
		}
		return conn.QueryRow(ctx, `SELECT coalesce(max(url), '') FROM operator.server`).Scan(&bound)
	})
	return bound, grants, wrap("inspect", err)
}
