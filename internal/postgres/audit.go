package postgres

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// AppendAudit implements audit.Store.
func (c Control) AppendAudit(ctx context.Context, records []report.Audit) error {
	encoded, err := json.Marshal(records)
	if err != nil {
		return err
	}
	// PostgreSQL has no text for a NUL, and one record that held it would block the trail.
	return c.exec(ctx, "append to the audit trail", `
		INSERT INTO operator.audit (at, actor, reason, change, error)
		SELECT time, actor, reason, change, coalesce(error, '')
		FROM json_to_recordset($1) AS r (time timestamptz, actor text, reason text, change json, error text)`,
		strings.ReplaceAll(string(encoded), `\u0000`, `\ufffd`))
}

// RecentChanges returns the latest audit records, newest first, without the renewals that would crowd out the rest.
func (c Control) RecentChanges(ctx context.Context, limit int) ([]report.Audit, error) {
	return query(ctx, c.DB, "read the audit trail", pgx.RowToStructByPos[report.Audit], `
		SELECT at, actor, reason, change, error FROM operator.audit
		WHERE change->>'action' <> 'renew' ORDER BY id DESC LIMIT $1`, limit)
}
