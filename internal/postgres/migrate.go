package postgres

import (
	"context"
	"embed"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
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
	step := "connect"
	err := db.pool.use(ctx, func(conn *pgxpool.Conn) error {
		applied, err := schemaVersion(ctx, conn)
		if err != nil || applied == len(files) {
			return err
		}
		step = "migrate"
		return transact(ctx, conn, func(tx pgx.Tx) error { return migrate(ctx, tx, files) })
	})
	db.migrated.Store(err == nil)
	return wrap(step, err)
}

func migrate(ctx context.Context, tx pgx.Tx, files []fs.DirEntry) error {
	if err := lockExclusively(ctx, tx, lockMigrations); err != nil {
		return err
	}
	applied, err := schemaVersion(ctx, tx)
	if err != nil {
		return err
	}
	if applied > len(files) {
		const text = "its schema is version %d, and this release knows only %d: run a newer release"
		return fmt.Errorf(text, applied, len(files))
	}
	if err := becomeOwner(ctx, tx); err != nil {
		return err
	}
	// Replicas that are running queue behind a migration, so it must not wait long itself, as it would for a pg_dump.
	if err := waitForLocks(ctx, tx, briefWait); err != nil {
		return err
	}
	// CREATE SCHEMA IF NOT EXISTS would need a privilege that a role with a ready-made schema can do without.
	_, err = tx.Exec(ctx, `
		DO $$ BEGIN IF to_regnamespace('operator') IS NULL THEN CREATE SCHEMA operator; END IF; END $$;
		CREATE TABLE IF NOT EXISTS operator.migrations (
			version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())`)
	if err != nil {
		return err
	}
	for version := applied + 1; version <= len(files); version++ {
		script, _ := migrations.ReadFile("migrations/" + files[version-1].Name())
		sql := fmt.Sprintf("%s; INSERT INTO operator.migrations (version) VALUES (%d)", script, version)
		if _, err := tx.Exec(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}

func schemaVersion(ctx context.Context, q querier) (int, error) {
	// to_regclass could answer from a cache that dates from before the wait for the lock.
	exists, err := collect(ctx, q, pgx.RowTo[bool],
		`SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'operator' AND tablename = 'migrations')`)
	if err != nil || !exists[0] {
		return 0, err
	}
	versions, err := collect(ctx, q, pgx.RowTo[int], `SELECT coalesce(max(version), 0) FROM operator.migrations`)
	if err != nil {
		return 0, err
	}
	return versions[0], nil
}
