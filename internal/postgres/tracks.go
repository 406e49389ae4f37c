package postgres

import (
	"context"
	"maps"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/deliveries"
)

// Deliveries is the deliveries.Ledger.
type Deliveries struct{ *DB }

// Reach implements deliveries.Ledger.
func (d Deliveries) Reach(ctx context.Context) error { return d.exec(ctx, "connect", `SELECT`) }

// tracksTable is locked to write a track or a gap. No key can keep a tag's rows single, since a tag
// without a system is the same as its code under any.
const tracksTable = "operator.tracks"

func receiverArgs(r deliveries.Receiver) pgx.NamedArgs {
	return pgx.NamedArgs{"code": r.Tag.Code, "system": r.Tag.System, "name": r.Name}
}

const selectTracks = `
	SELECT code, system, name, since, looked, subscription_id, version, working_at, through, delivering,
		criteria, queue, redeclared, copies, sight
	FROM operator.tracks `

func scanTrack(row pgx.CollectableRow) (t deliveries.Track, err error) {
	err = row.Scan(&t.Receiver.Tag.Code, &t.Receiver.Tag.System, &t.Receiver.Name, &t.Since, &t.Looked,
		&t.Working.ID, &t.Working.Version, &t.Working.At, &t.Through, &t.Delivering,
		&t.Criteria, &t.Queue, moment{&t.Redeclared}, &t.Copies, &t.Sight)
	return t, err
}

// Tracks implements deliveries.TrackStore.
func (d Deliveries) Tracks(ctx context.Context) ([]deliveries.Track, error) {
	return query(ctx, d.DB, "read the tracks", scanTrack, selectTracks+`WHERE name NOT LIKE 'CarePlan/%'`)
}

// PlanTracks implements deliveries.TrackStore.
func (d Deliveries) PlanTracks(ctx context.Context, names []string) ([]deliveries.Track, error) {
	return query(ctx, d.DB, "read the tracks", scanTrack, selectTracks+`WHERE name = ANY ($1)`, names)
}

// TroubledPlanTracks implements deliveries.TrackStore.
func (d Deliveries) TroubledPlanTracks(ctx context.Context) ([]deliveries.Track, error) {
	const sql = selectTracks + `WHERE NOT delivering AND name LIKE 'CarePlan/%'`
	return query(ctx, d.DB, "read the tracks", scanTrack, sql)
}

// isLatestLook holds for a tracing whose track has not been saved from a later look.
const isLatestLook = `NOT EXISTS (SELECT FROM operator.tracks WHERE ` + isAbout + ` AND looked > @looked)`

// SaveTracings implements deliveries.TrackStore.
func (d Deliveries) SaveTracings(ctx context.Context, tracings []deliveries.Tracing) error {
	if len(tracings) == 0 {
		return nil
	}
	var names tagNames
	for _, tracing := range tracings {
		if r := tracing.Track.Receiver; r.Tag.Code != "" {
			names.add(r.Name, r.Tag)
		}
	}
	batch := new(pgx.Batch)
	names.attach(batch, "tracks", "gaps")
	for _, tracing := range tracings {
		queueTracing(batch, tracing)
	}
	return d.sendAlone(ctx, "record gaps", tracksTable, batch)
}

func queueTracing(batch *pgx.Batch, tracing deliveries.Tracing) {
	args := trackArgs(tracing.Track)
	args["from"] = tracing.From
	switch tracing.Step {
	case deliveries.Ended:
		batch.Queue(`
			UPDATE operator.gaps SET until = greatest(since, @looked)
			WHERE `+isAbout+` AND until IS NULL`, args)
		batch.Queue(`DELETE FROM operator.tracks WHERE `+isAbout, args)
		return
	case deliveries.Retraced:
		batch.Queue(`
			DELETE FROM operator.gaps
			WHERE `+isAbout+` AND NOT is_outage AND since >= @from AND `+isLatestLook, args)
		for _, gap := range tracing.Gaps {
			gapArgs := gapArgs(gap)
			gapArgs["looked"] = tracing.Track.Looked
			batch.Queue(insertGap+`WHERE `+isLatestLook, gapArgs)
		}
	case deliveries.Advanced:
	}
	batch.Queue(`DELETE FROM operator.tracks WHERE `+isAbout+` AND looked <= @looked`, args)
	batch.Queue(`
		INSERT INTO operator.tracks (code, system, name, since, looked, subscription_id, version, working_at, through,
			delivering, criteria, queue, redeclared, copies, sight)
		SELECT @code, @system, @name, @since, @looked, @id, @version, @at, @through,
			@delivering, @criteria, @queue, @redeclared, coalesce(@copies::text[], '{}'), @sight
		WHERE `+isLatestLook, args)
}

func trackArgs(t deliveries.Track) pgx.NamedArgs {
	args := receiverArgs(t.Receiver)
	maps.Copy(args, pgx.NamedArgs{
		"since": t.Since, "looked": t.Looked, "id": t.Working.ID, "version": t.Working.Version, "at": t.Working.At,
		"through": t.Through, "delivering": t.Delivering, "criteria": t.Criteria, "queue": t.Queue,
		"redeclared": nullable(t.Redeclared), "copies": t.Copies, "sight": t.Sight,
	})
	return args
}

// QueueSightings implements deliveries.Ledger.
func (d Deliveries) QueueSightings(ctx context.Context) ([]deliveries.QueueSighting, error) {
	return query(ctx, d.DB, "read the queues", pgx.RowToStructByPos[deliveries.QueueSighting],
		`SELECT name, identity, seen, holds_since FROM operator.queues`)
}

// SaveQueueSightings implements deliveries.Ledger.
func (d Deliveries) SaveQueueSightings(ctx context.Context, sightings []deliveries.QueueSighting) error {
	batch := new(pgx.Batch)
	for _, s := range sightings {
		batch.Queue(`
			INSERT INTO operator.queues VALUES ($1, $2, $3, $4) ON CONFLICT (name) DO UPDATE
			SET identity = excluded.identity, seen = excluded.seen, holds_since = excluded.holds_since`,
			s.Name, s.Identity, s.Seen, s.HoldsSince)
	}
	return d.sendAlone(ctx, "record the queues", "operator.queues", batch)
}
