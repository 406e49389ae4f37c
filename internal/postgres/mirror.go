package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
)

// Mirror is the mirror.Store.
type Mirror struct {
	*DB
	// Server is the URL of the FHIR server that is being read.
	Server string
}

// Dialect implements mirror.Store.
func (m Mirror) Dialect(ctx context.Context, detect func() (string, error)) (string, error) {
	const read = `SELECT dialect FROM operator.server WHERE dialect IS NOT NULL`
	stored, err := query(ctx, m.DB, "read the dialect", pgx.RowTo[string], read)
	if err != nil {
		return "", err
	}
	if len(stored) > 0 {
		return stored[0], nil
	}
	dialect, err := detect()
	if err != nil {
		return "", err
	}
	const store = `UPDATE operator.server SET dialect = $1 WHERE url = $2`
	return dialect, m.exec(ctx, "store the dialect", store, dialect, m.Server)
}

// record sends statements about what was read from the server, unless the database is no longer bound to that one.
func (m Mirror) record(ctx context.Context, ids []int, step string, queue func(*pgx.Batch)) error {
	batch := new(pgx.Batch)
	batch.Queue(`SELECT FROM operator.server FOR SHARE`) // A rebinding waits for this transaction, or this one for it.
	batch.Queue(`SELECT operator.require_server($1)`, m.Server)
	queue(batch)
	return m.useViews(ctx, ids, step, func(conn *pgxpool.Conn) error { return conn.SendBatch(ctx, batch).Close() })
}

// Begin implements mirror.Store.
func (m Mirror) Begin(ctx context.Context, id int, clock mirror.Clock) (p mirror.Progress, err error) {
	err = m.record(ctx, []int{id}, "store the checkpoint", func(batch *pgx.Batch) {
		batch.Queue(viewSettings)
		batch.Queue(`
			UPDATE operator.views SET clock_lead = $3,
			checkpoint = CASE
				WHEN checkpoint IS NULL
					THEN least($2, (SELECT min(last_updated) FROM `+versionsTable(id)+` WHERE NOT deleted))
				WHEN clock_lead - $3 > $4 THEN least($2, checkpoint - (clock_lead - $3))
				WHEN checkpoint > $2::timestamptz + $5::interval THEN $2::timestamptz - $5::interval
				ELSE checkpoint END
			WHERE id = $1 RETURNING checkpoint, overlap, loaded_spans, loaded, history_from, counted_at, next_part`,
			id, clock.Now, clock.Lead, mirror.ClockJitter, mirror.ClockLookback,
		).QueryRow(func(row pgx.Row) error {
			var spans pgtype.Multirange[pgtype.Range[time.Time]]
			err := row.Scan(&p.Checkpoint, &p.Overlap, &spans, &p.Loaded,
				moment{&p.HistoryFrom}, moment{&p.Counted}, moment{&p.NextPart})
			for _, span := range spans {
				p.LoadedSpans = append(p.LoadedSpans, feed.Window{From: span.Lower, To: span.Upper})
			}
			return err
		})
	})
	return p, err
}

// update sets columns of some definitions, which is also a keepalive. The first argument is $2.
func (m Mirror) update(ctx context.Context, ids []int, assignments string, args ...any) error {
	return m.record(ctx, nil, "store the progress", func(batch *pgx.Batch) {
		sql := `UPDATE operator.views SET claimed_at = now(), ` + assignments + ` WHERE ` + inOrder
		batch.Queue(sql, append([]any{ids}, args...)...)
	})
}

// NoteLoaded implements mirror.Store.
func (m Mirror) NoteLoaded(ctx context.Context, ids []int, w feed.Window) error {
	return m.update(ctx, ids, `loaded_spans = loaded_spans + tstzmultirange(tstzrange($2, $3))`, w.From, w.To)
}

// AdvanceCheckpoint implements mirror.Store.
func (m Mirror) AdvanceCheckpoint(ctx context.Context, ids []int, checkpoint time.Time) error {
	return m.update(ctx, ids, `checkpoint = greatest(checkpoint, $2)`, checkpoint)
}

// NoteHistoryRefused implements mirror.Store.
func (m Mirror) NoteHistoryRefused(ctx context.Context, ids []int) error {
	return m.update(ctx, ids, `history_from = coalesce(history_from, checkpoint), overlap = NULL`)
}

// NoteHistoryRead implements mirror.Store.
func (m Mirror) NoteHistoryRead(ctx context.Context, ids []int, overlap []feed.Stretch) error {
	return m.update(ctx, ids, `history_from = NULL, overlap = $2`, overlap)
}

// NoteCount implements mirror.Store.
func (m Mirror) NoteCount(ctx context.Context, ids []int, c mirror.Counted) error {
	return m.update(ctx, ids, `loaded = true, no_counts = $2, counted_at = coalesce($3, counted_at), next_part = $4`,
		c.Refused, nullable(c.At), nullable(c.NextPart))
}
