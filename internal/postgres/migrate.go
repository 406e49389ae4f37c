package postgres

import (
	"context"
	"embed"
	"fmt"

	"github.com/jackc/pgx/v5"
)

//go:embed migrations
var migrations embed.FS

// Migrate applies the migrations that are missing, all in one transaction. Replicas that start together take turns.
// The migration libraries lock a session, which PgBouncer in transaction mode does not keep.
func (db *DB) Migrate(ctx context.Context) error {
	if db.migrated.Load() {
		return nil
	}
	files, _ := migrations.ReadDir("migrations") // They are embedded.
	applied, err := schemaVersion(ctx, db.pool)
	if err != nil {
		return wrap("connect", err)
	}
	if applied < len(files) {
		err = db.alone(ctx, lockMigrations, func(tx pgx.Tx) error {
			// CREATE SCHEMA IF NOT EXISTS would need a privilege that a role with a ready-made schema can do without.
			_, err := tx.Exec(ctx, `DO $$ BEGIN IF to_regnamespace('operator') IS NULL THEN CREATE SCHEMA operator; END IF; END $$;
				CREATE TABLE IF NOT EXISTS operator.migrations (version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())`)
			if err == nil {
				applied, err = schemaVersion(ctx, tx)
			}
			for ; err == nil && applied < len(files); applied++ {
				script, _ := migrations.ReadFile("migrations/" + files[applied].Name())
				_, err = tx.Exec(ctx, fmt.Sprintf("%s; INSERT INTO operator.migrations (version) VALUES (%d)", script, applied+1))
			}
			return err
		})
	}
	if err == nil && applied > len(files) {
		err = fmt.Errorf("its schema is version %d, and this release knows only %d: run a newer release", applied, len(files))
	}
	db.migrated.Store(err == nil)
	return wrap("migrate", err)
}

func schemaVersion(ctx context.Context, q querier) (int, error) {
	exists, err := collect(ctx, q, pgx.RowTo[bool], `SELECT to_regclass('operator.migrations') IS NOT NULL`)
	if err != nil || !exists[0] {
		return 0, err
	}
	versions, err := collect(ctx, q, pgx.RowTo[int], `SELECT coalesce(max(version), 0) FROM operator.migrations`)
	if err != nil {
		return 0, err
	}
	return versions[0], nil
}

// Inspect checks the database without changing it. It returns the FHIR server that it is bound to, if any, and the
// statements that would give the operator's role what it lacks.
func (db *DB) Inspect(ctx context.Context) (bound string, grants []string, err error) {
	grants, err = collect(ctx, db.pool, pgx.RowTo[string], `
		SELECT format('GRANT CREATE ON DATABASE %I TO %I', current_database(), current_user)
		WHERE to_regnamespace('operator') IS NULL AND NOT has_database_privilege(current_database(), 'CREATE')
		UNION ALL
		SELECT format('CREATE SCHEMA %I AUTHORIZATION %I', $1::text, current_user) WHERE to_regnamespace(quote_ident($1)) IS NULL
		UNION ALL
		SELECT format('GRANT USAGE, CREATE ON SCHEMA %I TO %I', nspname, current_user) FROM pg_namespace
		WHERE nspname IN ('operator', $1) AND NOT (has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE'))`, db.schema)
	if err != nil || len(grants) > 0 {
		return "", grants, wrap("connect", err)
	}
	version, err := schemaVersion(ctx, db.pool)
	if err == nil && version > 0 {
		err = db.pool.QueryRow(ctx, `SELECT coalesce(max(url), '') FROM operator.server`).Scan(&bound)
	}
	return bound, nil, wrap("inspect", err)
}
