package postgres

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/view"
)

// grantsOf returns the statements that grant what is granted now, on the columns that stay.
func grantsOf(ctx context.Context, tx pgx.Tx, o objects, staying []view.Column) ([]string, error) {
	columns := view.Bookkeeping()
	for _, c := range staying {
		columns = append(columns, c.Name)
	}
	onTable, errTable := collect(ctx, tx, pgx.RowTo[string], grantsSQL, o.Table(), columns)
	onProjection, errProjection := collect(ctx, tx, pgx.RowTo[string], grantsSQL, o.Projection(), columns)
	return append(onTable, onProjection...), cmp.Or(errTable, errProjection)
}

// grantsSQL writes the statements that give a new relation ($1 by name) the grants of the old, for the columns in $2.
const grantsSQL = `
	SELECT format('GRANT %s %s ON %s TO %s %s', privilege_type, columns, $1::text,
		CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
		CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
	FROM (
		SELECT relacl, NULL FROM pg_class WHERE oid = to_regclass($1)
		UNION ALL
		SELECT attacl, format('(%I)', attname) FROM pg_attribute
		WHERE attrelid = to_regclass($1) AND attname = ANY ($2)
	) acls (acl, columns), aclexplode(acl)`

// revokeAll takes back what default privileges have given others on a new relation.
func revokeAll(ctx context.Context, tx pgx.Tx, relations ...string) error {
	return runEach(ctx, tx, `
		SELECT DISTINCT format('REVOKE ALL ON %s FROM %s', oid::regclass,
			CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
		FROM pg_class, aclexplode(relacl)
		WHERE oid IN (SELECT to_regclass(unnest($1::text[]))) AND grantee <> relowner`, relations)
}
