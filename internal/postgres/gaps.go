package postgres

import (
	"context"
	"maps"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/deliveries"
)

const insertGap = `
	INSERT INTO operator.gaps (code, system, name, cause, about, is_outage, since, until, certain, criteria, delivered)
	SELECT @code, @system, @name, @cause, @about, @outage, @since, @until, @certain, @criteria,
		coalesce(@delivered::text[], '{}') `

func gapArgs(g deliveries.Gap) pgx.NamedArgs {
	args := receiverArgs(g.Receiver)
	maps.Copy(args, pgx.NamedArgs{
		"cause": string(g.Cause), "about": g.About, "outage": g.Cause.IsOutage(), "since": g.Since,
		"until": nullable(g.Until), "certain": g.Certain, "criteria": g.Criteria, "delivered": g.Delivered,
	})
	return args
}

func (d Deliveries) gaps(ctx context.Context, condition string, args ...any) ([]deliveries.Gap, error) {
	return query(ctx, d.DB, "read gaps", func(row pgx.CollectableRow) (g deliveries.Gap, err error) {
		err = row.Scan(&g.ID, &g.Receiver.Tag.Code, &g.Receiver.Tag.System, &g.Receiver.Name, &g.Cause, &g.About,
			moment{&g.Since}, moment{&g.Until}, moment{&g.Closed}, &g.Certain, &g.Criteria, &g.Delivered)
		return g, err
	}, `
		SELECT id, code, system, name, cause, about, since, until, closed, certain, criteria, delivered
		FROM operator.gaps WHERE `+condition+` ORDER BY since, id`, args...)
}

// OpenGaps implements deliveries.GapStore.
func (d Deliveries) OpenGaps(ctx context.Context) ([]deliveries.Gap, error) {
	return d.gaps(ctx, `closed IS NULL`)
}

// GapsSince implements deliveries.GapStore.
func (d Deliveries) GapsSince(ctx context.Context, since time.Time) ([]deliveries.Gap, error) {
	return d.gaps(ctx, `closed IS NULL OR closed >= $1 OR until >= $1`, since)
}

// OutageGaps implements deliveries.GapStore.
func (d Deliveries) OutageGaps(ctx context.Context, cause deliveries.Cause) ([]deliveries.Gap, error) {
	return d.gaps(ctx, `closed IS NULL AND cause = $1 AND until IS NULL`, string(cause))
}

// BeginGaps implements deliveries.GapStore.
func (d Deliveries) BeginGaps(ctx context.Context, gaps []deliveries.Gap) error {
	batch := new(pgx.Batch)
	for _, gap := range gaps {
		batch.Queue(insertGap+`WHERE NOT EXISTS (
			SELECT FROM operator.gaps WHERE `+isAbout+` AND cause = @cause AND about = @about
				AND (until IS NULL OR since = @since AND until = @until))`, gapArgs(gap))
	}
	return d.sendAlone(ctx, "record gaps", tracksTable, batch)
}

// EndGaps implements deliveries.GapStore.
func (d Deliveries) EndGaps(ctx context.Context, cause deliveries.Cause, about string, at time.Time) error {
	batch := new(pgx.Batch)
	batch.Queue(`
		UPDATE operator.gaps SET until = greatest(since, $3)
		WHERE closed IS NULL AND cause = $1 AND about = $2 AND until IS NULL`, string(cause), about, at)
	return d.sendAlone(ctx, "end gaps", tracksTable, batch)
}

// CloseGaps implements deliveries.GapStore.
func (d Deliveries) CloseGaps(ctx context.Context, ids []int64) error {
	batch := new(pgx.Batch)
	batch.Queue(`UPDATE operator.gaps SET closed = now() WHERE id = ANY ($1) AND closed IS NULL`, ids)
	return d.sendAlone(ctx, "close gaps", tracksTable, batch)
}
