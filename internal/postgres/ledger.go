package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
)

// inSpan selects the stored versions that the server should count between two times.
func inSpan(id int, from, to string) string {
	return ` FROM ` + versionsTable(id) + ` WHERE NOT deleted AND last_updated >= ` + from + ` AND last_updated < ` + to
}

func edges(windows []feed.Window) (starts, ends []time.Time) {
	for _, w := range windows {
		starts = append(starts, w.From)
		ends = append(ends, w.To)
	}
	return starts, ends
}

// Count implements mirror.Ledger.
func (m Mirror) Count(ctx context.Context, id int, windows []feed.Window) ([]int, error) {
	starts, ends := edges(windows)
	return queryView(ctx, m.DB, id, "count stored versions", pgx.RowTo[int], `
		SELECT (SELECT count(*)`+inSpan(id, "since", "until")+`)
		FROM unnest($1::timestamptz[], $2::timestamptz[]) WITH ORDINALITY w (since, until, place)
		ORDER BY place`, starts, ends)
}

// Oldest implements mirror.Ledger.
func (m Mirror) Oldest(ctx context.Context, id int, w feed.Window, ranks ...int) ([]time.Time, error) {
	return m.timesAt(ctx, id, w, "ASC", ranks)
}

// Newest implements mirror.Ledger.
func (m Mirror) Newest(ctx context.Context, id int, w feed.Window, ranks ...int) ([]time.Time, error) {
	return m.timesAt(ctx, id, w, "DESC", ranks)
}

// timesAt picks from an array, which takes a third of the time that numbering the rows does.
func (m Mirror) timesAt(ctx context.Context, id int, w feed.Window, order string, ranks []int) ([]time.Time, error) {
	return queryView(ctx, m.DB, id, "read stored times", pgx.RowTo[time.Time], `
		SELECT date_trunc('milliseconds', times[rank]) FROM unnest($3::integer[]) rank, (
			SELECT ARRAY(SELECT last_updated`+inSpan(id, "$1", "$2")+` ORDER BY 1 `+order+` LIMIT $4) AS times
			OFFSET 0) ranked
		WHERE rank <= cardinality(times) ORDER BY rank`, w.From, w.To, ranks, slices.Max(ranks))
}

// Within implements mirror.Ledger.
func (m Mirror) Within(ctx context.Context, id int, w feed.Window) ([]mirror.Stored, error) {
	return queryView(ctx, m.DB, id, "list stored versions", pgx.RowToStructByPos[mirror.Stored],
		`SELECT resource_id, last_updated, hidden`+inSpan(id, "$1", "$2"), w.From, w.To)
}

// Differences implements mirror.Ledger.
func (m Mirror) Differences(ctx context.Context, id int) ([]mirror.Difference, error) {
	scan := func(row pgx.CollectableRow) (d mirror.Difference, err error) {
		w := &d.Window
		err = row.Scan(&w.From, &w.To, &d.Stored, &d.Surplus, &d.Withheld, &d.Held, &d.Unreadable, &d.Unnamed)
		return d, err
	}
	return query(ctx, m.DB, "read explained differences", scan, `
		SELECT since, until, stored, surplus, withheld, held, unreadable, unnamed FROM operator.differences
		WHERE view_id = $1 ORDER BY since`, id)
}

// Explain implements mirror.Ledger.
func (m Mirror) Explain(ctx context.Context, id int, windows []feed.Window, differences []mirror.Difference) error {
	starts, ends := edges(windows)
	return m.record(ctx, []int{id}, "store explained differences", func(batch *pgx.Batch) {
		batch.Queue(`SELECT FROM operator.views WHERE id = $1 FOR UPDATE`, id) // Sweeps that run at once take turns.
		batch.Queue(`
			DELETE FROM operator.differences d USING unnest($2::timestamptz[], $3::timestamptz[]) w (since, until)
			WHERE view_id = $1 AND d.since < w.until AND w.since < d.until`, id, starts, ends)
		for _, d := range differences {
			batch.Queue(`
				INSERT INTO operator.differences VALUES ($1, $2, $3, $4, $5, $6, $7, coalesce($8::text[], '{}'), $9)`,
				id, d.Window.From, d.Window.To, d.Stored, d.Surplus, d.Withheld, d.Held, d.Unreadable, d.Unnamed)
		}
	})
}
