package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// A keepsake is a statement that gives a new relation or column what users had set on the one of that name before it.
// In the queries that write them, $1 is the relation's name.
const (
	grantee = `CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END`
	grantTo = `format('ON %s TO %s %s', $1::text, ` + grantee + `, CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)`

	optionKeepsakes = `
		SELECT format('ALTER VIEW %s SET (%s)', $1::text, unnest(reloptions)) FROM pg_class WHERE oid = to_regclass($1)`
	viewKeepsakes = optionKeepsakes + `
		UNION ALL
		SELECT format('GRANT %s ', privilege_type) || ` + grantTo + `
		FROM pg_class, aclexplode(relacl) WHERE oid = to_regclass($1)
		UNION ALL
		SELECT format('COMMENT ON VIEW %s IS %L', $1::text, obj_description(to_regclass($1), 'pg_class'))`
	// columnKeepsakes are for the columns in $2.
	columnKeepsakes = `
		WITH kept AS (SELECT * FROM pg_attribute WHERE attrelid = to_regclass($1) AND attname = ANY ($2))
		SELECT format('GRANT %s (%I) ', privilege_type, attname) || ` + grantTo + ` FROM kept, aclexplode(attacl)
		UNION ALL
		SELECT format('COMMENT ON COLUMN %s.%I IS %L', $1::text, attname, col_description(attrelid, attnum)) FROM kept`
)

// keeping runs work, and then the keepsakes that a query has written before it.
func keeping(ctx context.Context, tx pgx.Tx, work func() error, sql string, args ...any) error {
	keepsakes, err := collect(ctx, tx, pgx.RowTo[string], sql, args...)
	if err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	return runAll(ctx, tx, keepsakes...)
}

// revokeAll takes back what default privileges have given others on a new relation.
func revokeAll(ctx context.Context, tx pgx.Tx, relations ...string) error {
	return runEach(ctx, tx, `
		SELECT DISTINCT format('REVOKE ALL ON %s FROM %s', oid::regclass, `+grantee+`)
		FROM pg_class, aclexplode(relacl)
		WHERE oid IN (SELECT to_regclass(unnest($1::text[]))) AND grantee <> relowner`, relations)
}
