package postgres

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// AppendAudit implements audit.Store.
func (c Control) AppendAudit(ctx context.Context, records []report.Audit) error {
	batch := new(pgx.Batch)
	queueAudit(batch, records...)
	return c.send(ctx, "append to the audit trail", batch)
}

func queueAudit(batch *pgx.Batch, records ...report.Audit) {
	encoded, _ := json.Marshal(records) // They hold only text, numbers and the present time.
	// PostgreSQL has no text for a NUL, and one record that held it would block the trail.
	batch.Queue(`
		INSERT INTO operator.audit (at, actor, reason, change, error, plans)
		SELECT time, actor, reason, change, coalesce(error, ''), plans
		FROM json_to_recordset($1)
			AS r (time timestamptz, actor text, reason text, change json, error text, plans text[])`,
		strings.ReplaceAll(string(encoded), `\u0000`, `\ufffd`))
}

// isNoRenewal leaves out the records that would crowd out the rest. Two indexes have just this condition.
const isNoRenewal = `change->>'action' <> 'renew'`

func (db *DB) audit(ctx context.Context, selection string, args ...any) ([]report.Audit, error) {
	return query(ctx, db, "read the audit trail", pgx.RowToStructByPos[report.Audit],
		`SELECT at, actor, reason, change, error FROM operator.audit WHERE `+selection, args...)
}

// RecentChanges returns the latest audit records, newest first, without renewals.
func (c Control) RecentChanges(ctx context.Context, limit int) ([]report.Audit, error) {
	return c.audit(ctx, isNoRenewal+` ORDER BY id DESC LIMIT $1`, limit)
}

// ChangesSince implements status.Archive.
func (c Control) ChangesSince(ctx context.Context, since time.Time, plan string) ([]report.Audit, error) {
	if !strings.HasPrefix(plan, "CarePlan/") {
		return c.audit(ctx, isNoRenewal+` AND at >= $1 ORDER BY at, id`, since)
	}
	const concernsIt = isNoRenewal + ` OR change->>'subject' = $2 OR $2 = ANY (plans)`
	records, err := c.audit(ctx, `(`+concernsIt+`) AND at >= $1 ORDER BY at, id`, since, plan)
	for i, record := range records {
		if record.Change.Action == report.Renew { // That of a whole run stands for the plan's own.
			records[i].Change.Subject = report.OfResource(plan)
			records[i].Change.Notes = nil
		}
	}
	return records, err
}

// Stops implements deliveries.Ledger.
func (d Deliveries) Stops(ctx context.Context, since time.Time) ([]report.Audit, error) {
	return d.audit(ctx, isNoRenewal+` AND change->>'action' = 'stop' AND error = '' AND at >= $1`, since)
}
