package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Claims is the duevents.Claims.
type Claims struct{ *DB }

// Claim implements duevents.Claims.
func (c Claims) Claim(ctx context.Context, plan string, within time.Duration) (bool, error) {
	claimed, err := query(ctx, c.DB, "claim the plan", pgx.RowTo[string], `
		INSERT INTO operator.claims AS c (plan) VALUES ($1)
		ON CONFLICT (plan) DO UPDATE SET claimed_at = now(), settled_at = NULL
		WHERE c.settled_at < now() - $2::interval
		RETURNING plan`, plan, within)
	return len(claimed) == 1, err
}

// Settle implements duevents.Claims. It also forgets the claims that were settled a week ago.
func (c Claims) Settle(ctx context.Context, plans []string) error {
	return c.exec(ctx, "settle claims", `
		WITH pruned AS (DELETE FROM operator.claims WHERE settled_at < now() - interval '7 days')
		UPDATE operator.claims SET settled_at = now() WHERE settled_at IS NULL AND plan = ANY ($1)`, plans)
}

// Unclaim implements duevents.Claims.
func (c Claims) Unclaim(ctx context.Context, plan string) error {
	return c.exec(ctx, "release the claim", `DELETE FROM operator.claims WHERE plan = $1`, plan)
}

// Claimed implements deliveries.Ledger.
func (d Deliveries) Claimed(ctx context.Context, plans []string) ([]string, error) {
	return query(ctx, d.DB, "read claims", pgx.RowTo[string],
		`SELECT plan FROM operator.claims WHERE plan = ANY ($1)`, plans)
}
