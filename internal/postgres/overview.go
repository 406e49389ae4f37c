package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// overviewName is the SQL view in which readers find the size and the freshness of the views that they may read.
const overviewName = "operator_views"

const overviewSQL = `
	SELECT name, resource_type, operator.count_rows(rows_table) AS row_count, loaded,
		CASE WHEN loaded THEN checkpoint END AS complete_through, counted_at
	FROM operator.views
	WHERE state = 'live' AND (
		has_any_column_privilege(rows_table, 'SELECT') OR has_any_column_privilege(
			(SELECT p.oid FROM pg_class t JOIN pg_class p USING (relnamespace)
				WHERE t.oid = rows_table AND p.relname = t.relname || '_projection'),
			'SELECT'))`

// installOverview makes it in a schema that has nothing of that name.
func installOverview(ctx context.Context, tx pgx.Tx, schema string) error {
	if exists, err := hasOverview(ctx, tx, schema); err != nil || exists {
		return err
	}
	if err := lockDefinitionsOf(ctx, tx, overviewName); err != nil {
		return err
	}
	if exists, err := hasOverview(ctx, tx, schema); err != nil || exists {
		return err
	}
	name := quote(schema, overviewName)
	if err := runAll(ctx, tx, `CREATE VIEW `+name+` WITH (security_barrier) AS `+overviewSQL); err != nil {
		return err
	}
	if err := revokeAll(ctx, tx, name); err != nil {
		return err
	}
	return runAll(ctx, tx, `GRANT SELECT ON `+name+` TO PUBLIC`)
}

// hasOverview asks the catalog itself, since to_regclass could answer from before the wait for a lock.
func hasOverview(ctx context.Context, tx pgx.Tx, schema string) (exists bool, err error) {
	const sql = `SELECT EXISTS (SELECT FROM pg_class WHERE relnamespace = to_regnamespace($1) AND relname = $2)`
	err = tx.QueryRow(ctx, sql, quote(schema), overviewName).Scan(&exists)
	return exists, err
}
