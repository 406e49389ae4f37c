package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// isStandingStop is true of an audit record a that is of a stop that nobody has undone. That was done by hand if
// its problem has come and gone.
const isStandingStop = `(a.change->>'action' = 'stop' AND a.error = '' AND NOT EXISTS (
	SELECT FROM operator.audit
	WHERE ` + isNoRenewal + ` AND id > a.id AND error = '' AND change->>'action' IN ('reactivate', 'delete')
		AND change->>'resource' = a.change->>'resource'
) AND NOT EXISTS (
	SELECT FROM operator.problems
	WHERE kind = 'off' AND subject = a.change->>'subject' AND since >= a.at AND until >= a.at
))`

// Prune deletes the records of what ended longer ago than a time, and returns how many those were. It spares
// resends, standing stops, and all from an hour before the oldest open gap, since any of that may explain it.
func (c Control) Prune(ctx context.Context, olderThan time.Duration) (deleted int, err error) {
	const cutoff = `least(now() - $1::interval,
		(SELECT min(since) - interval '1 hour' FROM operator.gaps WHERE closed IS NULL))`
	for _, sql := range []string{
		`DELETE FROM operator.audit a WHERE at < ` + cutoff + ` AND change->>'action' <> 'resend' AND NOT ` +
			isStandingStop,
		`DELETE FROM operator.gaps WHERE closed < ` + cutoff + ` AND until < ` + cutoff,
		`DELETE FROM operator.problems WHERE until < ` + cutoff,
	} {
		err := c.use(ctx, "delete old records", func(conn *pgxpool.Conn) error {
			result, err := conn.Exec(ctx, sql, olderThan)
			deleted += int(result.RowsAffected())
			return err
		})
		if err != nil {
			return deleted, err
		}
	}
	return deleted, nil
}
